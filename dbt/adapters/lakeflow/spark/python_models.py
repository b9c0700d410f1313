"""Run a Python model in this process. Its DataFrame becomes a temporary view, and from there on it is SQL."""

import traceback
import uuid
from collections.abc import Callable
from typing import Any

from dbt.adapters.lakeflow.errors import ConfigError, DataError, LakeflowError
from dbt.adapters.lakeflow.spark.errors import spark_error


def run_python_model(session: Any, code: str, file: str, query_of: Callable[[str], str]) -> str:
    """Run a Python model, and return a query for its rows. `query_of` gives the SQL for a ref or a source."""
    scope: dict[str, Any] = {"__name__": "model", "spark": session}
    view = f"__lakeflow_python_{uuid.uuid4().hex}"
    try:
        exec(compile(code, file, "exec"), scope)
        result = scope["model"](scope["dbtObj"](lambda relation: session.sql(query_of(relation))), session)
        _name_in_session(session, _as_dataframe(session, result), view)
    except LakeflowError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f"Line {lines[0]} of {file}" if lines else file
        raise DataError(f"{place} raised {type(error).__name__}: {spark_error(str(error)).cause}") from None
    return f"SELECT * FROM {view}"


def _name_in_session(session: Any, frame: Any, view: str) -> None:
    if frame.sparkSession is session:
        frame.createOrReplaceTempView(view)
        return
    # pandas on Spark, and `getOrCreate`, may take another thread's session. Only a global view reaches from there.
    frame.createOrReplaceGlobalTempView(view)
    try:
        session.table(f"global_temp.{view}").createOrReplaceTempView(view)
    finally:
        session.catalog.dropGlobalTempView(view)


def _as_dataframe(session: Any, result: Any) -> Any:
    # A DataFrame of Spark Connect has every attribute, as a column.
    kind = type(result)
    if hasattr(kind, "iloc"):
        return result.to_spark() if hasattr(kind, "to_spark") else session.createDataFrame(result)
    if hasattr(kind, "createOrReplaceTempView"):
        return result
    raise ConfigError(f"model() returned {kind.__name__}.", "Return a Spark or pandas DataFrame.")
