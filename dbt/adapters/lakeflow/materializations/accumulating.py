"""What comes before and after the planner of a model that accumulates rows."""

from dbt.adapters.lakeflow.materializations.adoption import plan_adoption
from dbt.adapters.lakeflow.materializations.append import Append
from dbt.adapters.lakeflow.materializations.apply_changes.adoption import plan_adoption_of_versions
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import ApplyEvents
from dbt.adapters.lakeflow.materializations.apply_changes.from_snapshots import ApplySnapshots
from dbt.adapters.lakeflow.materializations.column_renames import (
    declared_renames,
    inherited_renames,
    refuse_former_names,
)
from dbt.adapters.lakeflow.materializations.corrections.plan import Correct, refuse_corrected_snapshots
from dbt.adapters.lakeflow.materializations.corrections.rebuilds import guard_joins
from dbt.adapters.lakeflow.materializations.corrections.upstream import retractions_in
from dbt.adapters.lakeflow.streaming.commit import NoNewInput
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.plan import Plan, Planner


def accumulating(planner: Planner) -> Planner:
    """Extend a planner to a table that is adopted, to renamed columns, and to input that takes rows away."""

    def plan(context: Context) -> Plan:
        model = context.model
        if context.last is None and not context.rebuild and model.copy is None:
            return plan_adoption_of_versions(context) if model.changes else plan_adoption(context)
        if renames := declared_renames(context):
            return renames
        guard_joins(context)
        update = planner(context)
        if not isinstance(update, Append | ApplyEvents | ApplySnapshots | NoNewInput):
            return update
        batch = update.snapshots.batch if isinstance(update, ApplySnapshots) else update.batch
        if renames := inherited_renames(context, batch, update.columns):
            return renames
        refuse_former_names(context, update.columns)
        if isinstance(update, ApplySnapshots):
            refuse_corrected_snapshots(context, batch)
        replaces_files = any(entry.loaded for new in batch.files for entry in new.replaced)
        if isinstance(update, Append | ApplyEvents) and (replaces_files or retractions_in(batch)):
            return Correct.of(update)
        return update

    return plan
