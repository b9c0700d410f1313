"""Recompute a view: build its table anew, with the stages that later refreshes need."""

from collections.abc import Mapping

from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.delta.partitions import refuse_empty_partitions
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.expectations.checks import check_table
from dbt.adapters.lakeflow.expectations.enforcement import enforce, evaluate, stored_once
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.cost import recompute_seconds
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Read
from dbt.adapters.lakeflow.ivm.rows import count_replacement, merge_counted
from dbt.adapters.lakeflow.materializations.materialized_view.choice import (
    Choice,
    as_reason,
    may_be_of_the_plan,
    standing_obstacle,
)
from dbt.adapters.lakeflow.materializations.materialized_view.frozen import with_frozen_rows
from dbt.adapters.lakeflow.materializations.materialized_view.several_keys import (
    decided_in_rounds,
    require_decided,
    was_decided_in_rounds,
)
from dbt.adapters.lakeflow.materializations.materialized_view.stages import Stage, build_stage, stage_tables
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import identifiers, subquery
from dbt.adapters.lakeflow.update.contract import within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh, RowChanges
from dbt.adapters.lakeflow.update.transaction import Transaction


def recompute(transaction: Transaction, view: View, choice: Choice) -> Outcome:
    obstacle = standing_obstacle(view)
    try:
        if not obstacle and view.plan.stages:
            return _build(transaction, view, choice, *_build_stages(transaction, view))
    except NotUnderstood as construct:
        obstacle = as_reason(construct)
    except SparkError as error:
        if not may_be_of_the_plan(error):
            raise
        # If the fault lies in the query itself, that fails too, and in the user's own words.
        obstacle = f"its stages could not be built ({error.summary})"
    if obstacle and obstacle != choice.reason and view.context.model.refresh_policy.startswith("incremental"):
        view.context.warn(f"It cannot be refreshed incrementally: {obstacle}.")
    return _build(transaction, view, choice, decided_in_rounds(view).exact_sql, {})


def _build_stages(transaction: Transaction, view: View) -> tuple[str, dict[TableName, Stage]]:
    """Store every stage. Return a query over them for all the view's rows, and the stages."""
    stages: dict[TableName, Stage] = {}

    def store(name: TableName, rows: str) -> Read:
        stages[name] = build_stage(transaction, rows, view.plan.stages[name].width)
        return stages[name].read

    if was_decided_in_rounds(view):
        # It most likely still has to be, and then stages are of no use.
        require_decided(view, view.exact_sql)
    built = view.plan.built(view.current, store)
    rows = f"SELECT * FROM ({built}) AS result({identifiers(c.name for c in view.computed)})"
    require_decided(view, rows)
    return rows, stages


def _build(
    transaction: Transaction, view: View, choice: Choice, query: str, stages: Mapping[TableName, Stage]
) -> Outcome:
    transaction.start_over(choice.reason)
    columns = view.columns
    evaluated = enforce(transaction, query, columns) if view.rules else evaluate(transaction, TypedRows(query, columns))
    state = view.next_state(stage_tables(stages), evaluated.counts)
    if view.frozen and not (view.context.rebuild or view.is_redefined):
        change = f"SELECT *, 1 AS {WEIGHT} FROM {subquery(evaluated.kept)} UNION ALL SELECT *, -1 FROM ({view.stored})"
        view.frozen.check_arrivals(view.context, change, columns)
    kept = with_frozen_rows(view.context, view.frozen, evaluated.kept, columns)
    check_table(transaction, kept)
    with within_constraints(transaction, kept):
        if view.writes_only_differences:
            rows = _write_difference(transaction, view, kept, state)
        else:
            rows = transaction.build(kept, columns, state)
    assert transaction.commit is not None
    if choice.estimate:
        seconds = choice.estimate.full
    else:
        stage_bytes = sum(stage.bytes for stage in stages.values())
        seconds = recompute_seconds(sum(view.sizes.values()), len(stages), stage_bytes, transaction.commit.growth)
    return Outcome(Refresh.FULL, choice.technique, choice.reason, rows, evaluated.counts, seconds, issue=choice.issue)


def _write_difference(transaction: Transaction, view: View, query: str, state: ModelState) -> RowChanges:
    context = view.context
    refuse_empty_partitions(context.spark, query, context.text_partitions)
    counted = count_replacement(view.stored, query, view.columns)
    transaction.keep_table()
    if context.model.python:
        # A MERGE reads its source twice.
        counted = stored_once(transaction, f"SELECT * FROM ({counted}) WHERE {WEIGHT} <> 0")
        if not context.spark.has_rows(counted):
            return transaction.write_no_rows(state)
    return transaction.write(merge_counted(counted, context.model.table.sql, view.columns), state)
