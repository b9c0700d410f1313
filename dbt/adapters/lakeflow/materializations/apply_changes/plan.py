"""Plan the update of an `apply_changes` model."""

from dbt.adapters.lakeflow.materializations.apply_changes.from_events import plan_from_events
from dbt.adapters.lakeflow.materializations.apply_changes.from_snapshots import plan_from_snapshots
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.plan import Plan


def plan_apply_changes(context: Context) -> Plan:
    assert context.model.changes is not None
    return plan_from_snapshots(context) if context.model.changes.from_snapshot else plan_from_events(context)
