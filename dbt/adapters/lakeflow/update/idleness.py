"""Tell that a model has nothing to do from the versions of its tables alone, with no look at its query."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from dbt.adapters.lakeflow.__version__ import version
from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.model import Docs, ModelSpec
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.query.catalog import Catalog
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Refresh
from dbt.adapters.lakeflow.update.plan import Plan, Planner


def idle_fingerprint(spark: Spark, model: ModelSpec, columns: Sequence[Column]) -> str:
    """Return a hash of all that a model's plan rests on, apart from its input."""
    declared = replace(model, full_refresh=False, allow_data_loss=False, description="", docs=Docs())
    # The SQL of a Python stream is known only once its function has been called, and follows from its code.
    declared = replace(declared, sql="") if model.python and model.kind != "materialized_view" else declared
    settings = Catalog(spark).settings if model.kind == "materialized_view" else {}
    return fingerprint(version, asdict(declared), settings, [(column.name, column.type) for column in columns])


def is_idle(spark: Spark, model: ModelSpec, stored: StoredTable) -> bool:
    """Whether the model and every table that it reads are as its last update left them."""
    checkpoint, found = stored.checkpoint, stored.description
    if checkpoint is None or checkpoint.settled_as is None or found is None:
        return False
    if model.full_refresh or stored.foreign_write or checkpoint != stored.last_checkpoint:
        return False
    if checkpoint.settled_as != idle_fingerprint(spark, model, found.columns):
        return False
    state = checkpoint.state
    names, positions = state.streamed_inputs, state.table_positions
    return all(_stands(spark, name, positions[key]) for key, name in (names or {key: key for key in positions}).items())


def unless_idle(planner: Planner) -> Planner:
    """Spare a planner the models that are idle."""

    def plan(context: Context) -> Plan:
        if context.rebuild or not is_idle(context.spark, context.model, context.stored):
            return planner(context)
        reason = "its sources are unchanged" if context.model.kind == "materialized_view" else "no new input"
        return Plan(refresh=Refresh.NO_OP, reason=reason, columns=context.stored_columns)

    return plan


def _stands(spark: Spark, name: str, position: TablePosition) -> bool:
    try:
        latest = next(Table(spark, TableName.from_text(name)).history())
    except SparkError:
        # It is gone, or is no Delta table any more. The planner says which.
        return False
    return (latest.version, latest.time) == (position.version, position.commit_time)
