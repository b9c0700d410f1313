"""Send a statement that may be Databricks SQL."""

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.errors import json_path_on_variant, may_be_about_a_json_path
from dbt.adapters.lakeflow.spark.transport import Result, Transport
from dbt.adapters.lakeflow.sql.dialect.databricks import in_spark_dialect
from dbt.adapters.lakeflow.sql.dialect.json_paths import Path, with_json_functions
from dbt.adapters.lakeflow.sql.tokens import is_script


def execute_translated(transport: Transport, sql: str) -> Result:
    """Translate a statement into Spark's dialect, and run it.

    Only Spark knows whether a colon path is on text or on a variant. It says so before it runs anything.
    """
    sql = in_spark_dialect(sql)
    try:
        return transport.execute(sql)
    except SparkError as error:
        # Of a script, the earlier statements have run.
        if not may_be_about_a_json_path(error) or is_script(sql):
            raise
        refusal = error
    on_variants: list[Path] = []
    while True:
        translated, paths = with_json_functions(sql, on_variants)
        if not paths:
            raise refusal
        try:
            return transport.execute(translated)
        except SparkError as error:
            if not (blamed := _blamed(error, paths)):
                raise
            on_variants += blamed


def _blamed(error: SparkError, paths: list[Path]) -> list[Path]:
    if (found := json_path_on_variant(error)) is None:
        return []
    operand, json_path = found
    suspects = [path for path in paths if path.json_path == json_path]
    named = [path for path in suspects if path.operand.lower().rpartition(".")[2].strip("`") == operand.lower()]
    return named or [path for path in suspects if "(" in path.operand] or suspects
