"""--empty and --sample. They build a table only where no real run has, and the next real run builds that anew."""

from contextlib import suppress

from dbt.adapters.lakeflow.checkpoint.stored_table import read_progress
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.delta.samples import trials_among
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.outcome import Outcome


def is_real(spark: Spark, table: TableName) -> bool:
    progress = read_progress(spark, table)
    return progress.description is not None and not (progress.is_trial and progress.foreign_write is None)


def refuse_trial_inputs(spark: Spark, model: ModelSpec) -> None:
    """A real update would take part of an input for all of it, and never come back for the rest."""
    for parent, flag in trials_among(spark, () if model.trial else model.parents):
        raise StateError(f"Its input {parent} was built with {flag}, so it may lack rows.", "Run that model too.")


def only_check(spark: Spark, model: ModelSpec, places: Places) -> Outcome:
    with suppress(NoSchemaYet):
        spark.columns_of(batch_sql(spark, model.sql, places, []))
    return Outcome.idle(f"{model.trial} leaves an existing table alone")
