"""Sample runs (--empty and --sample). They build a table only where no real run has, and a real run rebuilds it."""

from contextlib import suppress

from dbt.adapters.lakeflow.checkpoint.stored_table import read_stored_table
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.delta.samples import samples_among
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.outcome import Outcome


def is_real(spark: Spark, table: TableName) -> bool:
    stored = read_stored_table(spark, table)
    return stored.description is not None and not (stored.is_sample and stored.foreign_write is None)


def refuse_sample_inputs(spark: Spark, model: ModelSpec) -> None:
    """Stop a real update whose input was built by a sample run.

    A real update would take part of an input for all of it, and never come back for the rest.
    """
    if model.sample_run:
        return
    for parent, flag in samples_among(spark, model.parents):
        raise StateError(f"Its input {parent} was built with {flag}, so it may lack rows.", "Run that model too.")


def only_check(spark: Spark, model: ModelSpec, resolver: PathResolver) -> Outcome:
    with suppress(NoSchemaYet):
        spark.columns_of(batch_sql(spark, model.sql, resolver, []))
    return Outcome.idle(f"{model.sample_run} leaves an existing table alone")
