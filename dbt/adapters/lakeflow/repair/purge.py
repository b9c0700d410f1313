"""Remove the bytes of erased rows from a model's files."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.hidden_tables import hidden_tables_in
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.delta.description import DELETION_VECTORS
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.materializations.materialized_view.plan import ViewUpdate, plan_materialized_view
from dbt.adapters.lakeflow.materializations.materialized_view.stages import settled
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.transaction import Transaction


def delta_tables_of(spark: Spark, model: TableName) -> list[Table]:
    names = (model, quarantine_of(model), *hidden_tables_in(spark, [model.schema]).get(model, ()))
    tables = (Table(spark, name) for name in names)
    return [table for table in tables if (found := table.describe()) and found.is_delta]


def drop_deleted_rows(table: Table) -> None:
    """Write anew the files in which rows are only marked as deleted."""
    if DELETION_VECTORS in table.properties():
        table.spark.execute(f"REORG TABLE {table.name.sql} APPLY (PURGE)", repeatable=True)


@dataclass(frozen=True, kw_only=True)
class Settle(Plan):
    """Leave a view with no need of any old file: its stages forget their last change, and its positions move up."""

    state: ModelState

    def execute(self, transaction: Transaction) -> Outcome:
        stages = {name: settled(transaction, stage) for name, stage in self.state.view.stages.items()}
        view = replace(self.state.view, stages=stages)
        transaction.write_no_rows(replace(self.state, view=view), Cause.POSITION)
        return Outcome.idle(self.reason)


def plan_settling(context: Context) -> Plan:
    update, state = plan_materialized_view(context), context.state
    if state is None or not isinstance(update, ViewUpdate):
        return update
    if update.refresh is Refresh.NO_OP:
        state = update.view.idle_state()
    return Settle(refresh=Refresh.NO_OP, reason="its stages were cleared of erased rows", state=state)
