"""`materialized_view`: do nothing, apply the sources' changes, or recompute and say why."""

from dbt.adapters.lakeflow.errors import SparkError, without_values
from dbt.adapters.lakeflow.materializations.materialized_view.choice import choose, forced
from dbt.adapters.lakeflow.materializations.materialized_view.refresh import may_be_of_the_plan, recompute, refresh
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.sql.clock import NOW
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.update.contract import settle_columns
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.transaction import Attempt


def update_view(attempt: Attempt) -> Outcome:
    view = View.inspect(attempt)
    settle_columns(attempt, view.columns)
    attempt.is_volatile = bool(view.pinned.unpinned) or NOW in view.pinned.moment
    choice = choose(view)
    if choice.refresh == "no_op":
        if any(change.overdue(attempt.clock) for change in view.changes):
            attempt.move_position(**view.progress)
        return Outcome.idle(choice.reason)
    if choice.refresh == "incremental":
        try:
            return refresh(view, choice)
        except (NotUnderstood, Unreadable) as why:
            choice = forced(view, why)
        except SparkError as error:
            # Rows that never coexisted are joined on the way, and can fail a cast that the query passes.
            if not may_be_of_the_plan(error):
                raise
            choice = forced(view, f"the incremental refresh failed ({without_values(error)})")
    return recompute(view, choice)
