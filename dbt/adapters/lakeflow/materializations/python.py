"""Turn a Python model into one whose SQL has its streams, its operators and its steps."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.config.python import PythonCode
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, DataError
from dbt.adapters.lakeflow.sources.base import ReadContext
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.sources.files.source import FolderSource
from dbt.adapters.lakeflow.sources.registry import source_of
from dbt.adapters.lakeflow.sources.rescues import Rescue, refuse_lost_values
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.dialect.paths import with_mapped_paths
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.extensions.samples import with_limits_inside
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.update.run import Run

if TYPE_CHECKING:
    from dbt.adapters.lakeflow.spark.python.model import PythonModel


def start_python(spark: Spark, code: PythonCode, resolver: PathResolver) -> "PythonModel":
    """Have the connection compute the steps of this code in the statements that follow."""
    # pyspark is slow to import, and Thrift needs none.
    from dbt.adapters.lakeflow.spark.python.model import PythonModel

    rescues = list[Rescue]()

    @cache
    def plain_sql(query: str) -> str:
        return batch_sql(spark, with_mapped_paths(query, resolver.mapped), resolver, python.warnings, rescues=rescues)

    python = spark.python = PythonModel(code, spark, plain_sql, partial(refuse_lost_values, spark, rescues))
    return python


def with_python_running(spark: Spark, model: ModelSpec, run: Run) -> ModelSpec:
    """Start a model's Python code, and return the model with its SQL. Only one that may read streams is called now."""
    assert model.python is not None

    def stored_columns() -> list[Column]:
        found = Table(spark, model.table).describe()
        return found.columns if found else []

    python = start_python(spark, model.python, run.resolver)
    python.stored_columns = stored_columns
    if model.kind == "materialized_view":
        return model
    checkpoint = None if model.full_refresh else run.log.stored_table(spark, model.table).last_checkpoint
    samples = _Samples(spark, model, run, checkpoint.state if checkpoint else None)
    python.sample_of = cache(samples.quick)
    try:
        sql = python.query()
    except (ConfigError, DataError):
        if not samples.may_lack_columns:
            raise
        python.sample_of = cache(samples.whole)
        sql = python.query()
    if sql is None and model.changes and model.changes.from_snapshot:
        return model
    if sql is None:
        raise ConfigError(
            "model() must return a stream, as this is no materialized_view.",
            "Begin with dbt.stream(dbt.ref(...)) or dbt.stream(dbt.read_files(...)).",
        )
    # The files that it reads whole are in its SQL now, and warn there.
    python.warnings.clear()
    return replace(model, sql=with_limits_inside(sql, model.sample_flag == "--empty") if model.sample_flag else sql)


class _Samples:
    """Gives queries in the columns of streams, from which a model's function is followed before anything is read."""

    def __init__(self, spark: Spark, model: ModelSpec, run: Run, state: ModelState | None) -> None:
        self._spark, self._model, self._resolver, self._state = spark, model, run.resolver, state
        self.may_lack_columns = False

    def quick(self, query: str) -> str:
        """Of a folder, it takes the columns that the model has seen so far, or those of the oldest files."""
        (form,) = find_forms(query)
        source = source_of(form.source, self._resolver, form.options, self._model)
        if not isinstance(source, FolderSource):
            return batch_sql(self._spark, query, self._resolver, [])
        self.may_lack_columns = True
        for stream in self._state.flows.streams if self._state else ():
            position = self._state and self._state.positions.get(stream.key)
            if stream.input == source.name and isinstance(position, FolderPosition) and position.columns:
                return source.read_none(self._reading(query), stream, position).query
        return source.read_sample(self._reading(query))

    def whole(self, query: str) -> str:
        (form,) = find_forms(query)
        source = source_of(form.source, self._resolver, form.options, self._model)
        with suppress(NoSchemaYet):
            return source.read_all(self._reading(query)).query
        return self.quick(query)

    def _reading(self, query: str) -> ReadContext:
        # Its columns have the types that they would have if it selected them all.
        return ReadContext(self._spark, query, replace(self._model, sql=query))
