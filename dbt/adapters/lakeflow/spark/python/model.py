"""Run a Python model in this process: find its SQL, and compute the steps in that."""

import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from dbt.adapters.lakeflow.config.python import PythonCode
from dbt.adapters.lakeflow.errors import ConfigError, ConnectionLost, DataError, LakeflowError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import spark_error
from dbt.adapters.lakeflow.spark.python.call import Blamed, Call, StepComputed, without_origins
from dbt.adapters.lakeflow.spark.python.inputs import Inputs, Unread
from dbt.adapters.lakeflow.spark.python.stream import HandedOver, Stream
from dbt.adapters.lakeflow.sql.extensions.forms import FILE_METADATA, FileCall, find_forms
from dbt.adapters.lakeflow.sql.extensions.python_steps import WHOLE, Step, last_step, whole_query
from dbt.adapters.lakeflow.sql.names import Column, by_name, nulls_query
from dbt.adapters.lakeflow.sql.quoting import subquery


@dataclass
class PythonModel:
    code: PythonCode
    spark: Spark
    # Returns plain SQL for a query that may read files, a topic or a stream.
    plain_sql: Callable[[str], str]
    # Raises if a query over such SQL would lose a value of a file.
    refuse_losses: Callable[[str], None]
    warnings: list[str] = field(default_factory=list)
    # Returns a query in the columns that a stream's query will have, or nearly so.
    sample_of: Callable[[str], str] | None = None
    # By the source and the options of a stream, a query for its rows in this update, once those have been read.
    batches: Mapping[object, str] = field(default_factory=dict)
    # Those of its table. An empty pandas DataFrame has no values to show their types.
    stored_columns: Callable[[], Sequence[Column]] = tuple
    _steps: list[tuple[int, tuple[str, ...]]] = field(default_factory=list)
    _schemas: dict[str, StructType] = field(default_factory=dict)
    _views: dict[Step, str] = field(default_factory=dict)
    # The SQL of the files and topics that the function has read whole. Unlike its refs, dbt does not know them.
    _outside: list[str] = field(default_factory=list)

    def query(self) -> str | None:
        """Return the SQL of a model that reads streams, or None if it reads none."""
        with self.spark.python_session() as session, self._naming_lines():
            call = Call(session, self.code.file, self.code.hash)
            result = self._call(session, {}, call)
            if not isinstance(result, Stream):
                return None
            sql, self._steps = call.input_of(result), call.steps
            return sql

    def with_steps_computed(self, sql: str) -> str:
        """Put a temporary view in the place of each step."""
        while found := last_step(sql):
            step, start, stop = found
            sql = f"{sql[:start]}SELECT * FROM {self.view_of(step)}{sql[stop:]}"
        return sql

    def view_of(self, step: Step) -> str:
        """Return the name of a temporary view with a step's rows, which is computed once in a session."""
        if step not in self._views or not self.spark.has_python_view(self._views[step]):
            view = f"__lakeflow_python_{uuid.uuid4().hex}"
            (self._compute_whole if step.number == WHOLE else self._compute_part)(step, view)
            self.spark.add_python_view(view, self.code.file)
            self._views[step] = view
        return self._views[step]

    def _compute_whole(self, step: Step, view: str) -> None:
        queries = dict(zip((*self.code.relations, *self._outside), step.tables, strict=False))
        with self.spark.python_session() as session, self._naming_lines():
            result = self._call(session, queries, None)
            _name_in_session(session, _as_dataframe(session, result, self.stored_columns), view)
        if not queries.keys() >= set(self._outside):
            # With the files among the step's tables, the function can be tried on other values in their place.
            tables = [subquery(self._query_for(name, queries)) for name in (*self.code.relations, *self._outside)]
            self.refuse_losses(whole_query(self.code.hash, tables, is_volatile=False))

    def _compute_part(self, step: Step, view: str) -> None:
        node, tables = self._steps[step.number]
        with self.spark.python_session() as session, self._naming_lines():
            call = Call(session, self.code.file, self.code.hash, target=(step.number, node, step.rows))
            try:
                call.input_of(self._call(session, dict(zip(tables, step.tables, strict=True)), call))
            except StepComputed as computed:
                computed.frame.createOrReplaceTempView(view)

    def _query_for(self, relation: str, queries: Mapping[str, str]) -> str:
        return queries.get(relation) or self.plain_sql(f"SELECT * FROM {relation}")

    def _call(self, session: Any, queries: Mapping[str, str], call: Call | None) -> Any:
        """Call the function. `queries` has those that stand for some of its refs and sources."""
        scope: dict[str, Any] = {"__name__": "model", "spark": session}

        def read(relation: str) -> Any:
            if call:
                call.tables.append(relation)
            elif relation not in (*self.code.relations, *self._outside):
                self._outside.append(relation)
            return session.sql(self._query_for(relation, queries))

        def stream(form: str, flow: str | None) -> Stream:
            if call is None:
                raise ConfigError(
                    "Only a streaming_table or apply_changes can read a stream.",
                    "Remove dbt.stream(), or set `materialized` in dbt.config(). A folder's is ignored for Python.",
                )
            return self._source(call, form, flow)

        exec(compile(self.code.text, self.code.file, "exec"), scope)
        return scope["model"](Inputs(scope["dbtObj"], read, stream).dbt, session)

    def _source(self, call: Call, form: str, flow: str | None) -> Stream:
        assert self.sample_of is not None
        (found,) = find_forms(f"SELECT * FROM {form}")
        has_metadata = isinstance(found.source, FileCall) and FILE_METADATA in self.code.text
        # A table was loaded as a DataFrame before it was streamed.
        if loaded := next((name for name in call.tables if form.startswith(f"stream({name})")), None):
            call.tables.remove(loaded)
        sql = f"SELECT *{f', {FILE_METADATA}' if has_metadata else ''} FROM {form}"
        rows = self.batches.get((found.source, found.options)) or self.sample_of(sql)
        if rows not in self._schemas:
            self._schemas[rows] = without_origins(call.session.sql(rows).schema)
        stream = Stream(call, *call.node(f"/* flow: {flow} */ {sql}" if flow else sql, self._schemas[rows]))
        stream._hides_metadata, stream._is_untouched = has_metadata, not has_metadata
        return stream

    @contextmanager
    def _naming_lines(self) -> Iterator[None]:
        """Put the line of the model's file before an error's cause."""
        try:
            yield
        except Blamed as blamed:
            raise self._at_line(blamed.error, blamed.line) from None
        # dbt would wait for ever for a thread that has exited.
        except (Exception, SystemExit) as error:
            if isinstance(error, LakeflowError) and not isinstance(error, ConfigError):
                raise
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.code.file]
            raise self._at_line(error, next((n for n in reversed(lines) if self.code.is_users(n)), None)) from None

    def _at_line(self, error: BaseException, line: int | None) -> LakeflowError:
        place = f"Line {line} of {self.code.file}" if line else self.code.file
        # This is what Spark Connect makes of a stream in the place of a DataFrame.
        error = HandedOver() if type(error).__name__ == "SessionNotSameException" else error
        if isinstance(error, ConfigError):
            return ConfigError(f"{place}: {error.cause}", error.remedy)
        found = spark_error(str(error))
        if isinstance(found, ConnectionLost):
            return found
        fact = f"{place} raised {type(error).__name__}"
        return DataError(f"{fact}: {found.cause}", summary=f"{fact}.")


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


def _as_dataframe(session: Any, result: Any, stored_columns: Callable[[], Sequence[Column]]) -> Any:
    # A DataFrame of Spark Connect has every attribute, as a column.
    kind = type(result)
    if kind is Unread:
        return result.frame
    if hasattr(kind, "to_spark"):
        return result.to_spark()
    if hasattr(kind, "iloc"):
        # toPandas() over Connect leaves metrics there, and Arrow warns that it cannot send them.
        result = result.copy(deep=False)
        result.attrs = {}
        if len(result):
            return session.createDataFrame(result)
        stored = by_name(stored_columns())
        schema = from_arrow_schema(pyarrow.Schema.from_pandas(result, preserve_index=False))
        given = [(each.name, each.dataType.simpleString()) for each in schema.fields]
        types = [(n, stored[n.lower()].tree if n.lower() in stored else t.replace("void", "string")) for n, t in given]
        return session.sql(f"{nulls_query((name, str(type_)) for name, type_ in types)} WHERE false")
    if hasattr(kind, "createOrReplaceTempView"):
        return result
    raise ConfigError(f"model() returned {kind.__name__}.", "Return a Spark or pandas DataFrame.")
