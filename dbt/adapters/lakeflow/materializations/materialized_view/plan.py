"""Plan the update of a materialized view: do nothing, apply its sources' changes, or recompute and say why."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.errors import SparkError, without_values
from dbt.adapters.lakeflow.expectations.counting import with_stored_counts
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.statistics import plan_statistics
from dbt.adapters.lakeflow.materializations.materialized_view.choice import (
    Choice,
    as_reason,
    choose,
    forced,
    may_be_of_the_plan,
    standing_obstacle,
)
from dbt.adapters.lakeflow.materializations.materialized_view.recompute import recompute
from dbt.adapters.lakeflow.materializations.materialized_view.refresh import refresh
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.sql.clock import NOW
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import check_contract
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True, kw_only=True)
class ViewUpdate(Plan):
    view: View
    choice: Choice

    def execute(self, transaction: Transaction) -> Outcome:
        view, choice, context = self.view, self.choice, transaction.context
        if choice.refresh is Refresh.NO_OP:
            if context.state and any(change.overdue(context.clock) for change in view.changes):
                state = view.next_state(context.state.view.stages, context.state.counts)
                transaction.write_no_rows(state, Cause.POSITION)
            return Outcome.idle(choice.reason)
        if choice.refresh is Refresh.INCREMENTAL:
            try:
                return refresh(transaction, view, choice)
            except (NotUnderstood, Unreadable) as why:
                choice = forced(view, why)
            except SparkError as error:
                # Rows that never coexisted are joined on the way, and can fail a cast that the query passes.
                if not may_be_of_the_plan(error):
                    raise
                choice = forced(view, f"the incremental refresh failed ({without_values(error)})")
        return recompute(transaction, view, choice)

    def review(self, transaction: Transaction, outcome: Outcome) -> Outcome:
        return outcome if outcome.refresh is Refresh.NO_OP else with_stored_counts(transaction, outcome)

    def notes(self) -> list[str]:
        notes = _how_it_is_maintained(self.view)
        if self.refresh is Refresh.INCREMENTAL:
            return [*notes, f"Estimate: {self.choice.estimate}"]
        return [note for note in notes if self.reason not in note]


def plan_materialized_view(context: Context) -> Plan:
    view = View.inspect(context)
    check_contract(context, view.columns)
    choice = choose(view)
    return ViewUpdate(
        refresh=choice.refresh,
        reason=choice.reason,
        technique=None if choice.refresh is Refresh.NO_OP else choice.technique,
        columns=view.columns,
        is_volatile=bool(view.snapshot.volatile_because) or NOW in view.snapshot.evaluation_time,
        view=view,
        choice=choice,
    )


def _how_it_is_maintained(view: View) -> list[str]:
    """Say how the view follows a change to any of its inputs, or why it cannot."""
    if obstacle := standing_obstacle(view):
        return [f"It is always recomputed: {obstacle}"]
    try:
        steps = [*(stage.description for stage in view.plan.stages.values()), view.plan.description]
    except NotUnderstood as construct:
        return [f"It is always recomputed: {as_reason(construct)}"]
    notes = [f"Step {number} {step}" for number, step in enumerate(steps, 1)] if steps[1:] else [f"It {steps[0]}"]
    try:
        for clock in map(Clock, view.snapshot.evaluation_time):
            plan_statistics(view.plan, view.current.including(clock.table, clock.read(1, 0)), {}, view.computed)
    except NotUnderstood as construct:
        notes.append(f"It is recomputed whenever the clock has moved: {as_reason(construct)}")
    return notes
