"""Refresh a view incrementally: its stages in order, then its own table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.delta.compaction import SMALL_FILE
from dbt.adapters.lakeflow.delta.partitions import empty_partition, refuse_empty_partitions
from dbt.adapters.lakeflow.ivm.plan import FEW_ROWS, Read, Reads, Step
from dbt.adapters.lakeflow.ivm.view import refresh_settings, technique_of
from dbt.adapters.lakeflow.materializations.materialized_view.choice import Choice, describe_changes
from dbt.adapters.lakeflow.materializations.materialized_view.frozen import last_region
from dbt.adapters.lakeflow.materializations.materialized_view.rules import EvaluatedChange
from dbt.adapters.lakeflow.materializations.materialized_view.stages import (
    Stage,
    checking_stages,
    patchable,
    refresh_stage,
    stage_tables,
    stored_stages,
)
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh, RowChanges
from dbt.adapters.lakeflow.update.transaction import Transaction

# Under dynamic partition overwrite, a partition with no rows left would be kept.
_EVERY_PARTITION = {"spark.sql.sources.partitionOverwriteMode": "static"}


def refresh(transaction: Transaction, view: View, choice: Choice) -> Outcome:
    assert view.snapshot.query is not None
    with view.context.spark.settings(refresh_settings(view.snapshot.query)):
        return _refresh(transaction, view, choice)


def _refresh(transaction: Transaction, view: View, choice: Choice) -> Outcome:
    context, plan = view.context, view.plan
    assert context.state is not None
    stages, steps, counts = stored_stages(context, plan), list[Step](), context.state.counts

    def store(name: TableName, step: Step) -> Read:
        steps.append(step)
        stages[name] = refresh_stage(transaction, stages[name], step)
        return stages[name].read

    reads = replace(view.reads, keep=lambda query: f"SELECT * FROM {transaction.store('work', query).sql}")
    with checking_stages(context.spark, stages):
        stored = {name: stage.read for name, stage in stages.items()}
        reads = plan.refresh_stages(reads, stored, store, patchable(stages))
    _require_nothing_thawed(view, reads)
    if reads.changed(plan.tables):
        if view.rules:
            step, counts = EvaluatedChange.of(view, reads).evaluate(transaction)
        elif view.needs_change and (change := plan.root.changes(reads)):
            step = view.write(transaction, change)
        else:
            is_large = context.stored_bytes >= SMALL_FILE
            step = plan.write(reads, context.model.table.sql, view.stored, view.columns, is_large)
        steps.append(step)
        _refuse_empty_partitions(view, step)
        with within_constraints(transaction, view.kept_sql):
            rows = _write(transaction, view, step, reads, stages, counts)
    else:
        rows = transaction.write_no_rows(view.next_state(stage_tables(stages), counts))
    sweeping = next((step.changes.sweeping for step in steps if step.changes.sweeping), None)
    seconds = choice.estimate.incremental if choice.estimate else None
    return Outcome(Refresh.INCREMENTAL, technique_of(steps), describe_changes(view, sweeping), rows, counts, seconds)


def _require_nothing_thawed(view: View, reads: Reads) -> None:
    """Raise if the clock has taken rows out of the frozen region, whose changes the table has missed."""
    before, now = last_region(view.context), view.frozen
    if before is None or now is None or before.condition == now.condition:
        return
    computed = f"SELECT * FROM ({view.plan.rows(reads)}) AS result({identifiers(c.name for c in view.computed)})"
    thawed = (f"SELECT 1 FROM ({now.outside(before.inside(rows))})" for rows in (view.stored, computed))
    if view.context.spark.has_rows(" UNION ALL ".join(thawed)):
        raise Unreadable("rows have left its frozen region")


def _refuse_empty_partitions(view: View, step: Step) -> None:
    """Run the whole query only if a row that may arrive has an empty partition value."""
    spark, partitions = view.context.spark, view.context.text_partitions
    arriving = f"SELECT * FROM ({step.arriving}) AS arriving({identifiers(c.name for c in view.columns)})"
    if not step.arriving or empty_partition(spark, arriving, partitions):
        refuse_empty_partitions(spark, view.kept_sql, partitions)


def _write(
    transaction: Transaction, view: View, step: Step, reads: Reads, stages: Mapping[TableName, Stage], counts: Counts
) -> RowChanges:
    context, plan, state = view.context, view.plan, view.next_state(stage_tables(stages), counts)
    is_small = context.stored_rows is not None and context.stored_rows < FEW_ROWS and step.changes.tiny
    if _is_better_overwritten(context, [stages.get(name) for name in plan.tables], is_small):
        step = replace(step, sql=f"INSERT OVERWRITE {context.model.table.sql} {plan.rows(reads)}", replaces_rows=True)
    if not step.replaces_rows:
        return transaction.write(step.sql, state, no_codegen=is_small)
    with context.spark.settings(_EVERY_PARTITION if context.model.layout.partition_by else {}):
        written = transaction.write(step.sql, state, no_codegen=is_small, replaces_rows=True)
    return replace(written, deleted=context.stored_rows or 0)


def _is_better_overwritten(context: Context, inputs: Sequence[Stage | None], is_small: bool) -> bool:
    """Whether to overwrite the table, which is cheaper than a merge but shows every row as changed."""
    model, stages = context.model, [stage for stage in inputs if stage]
    if len(stages) < len(inputs) or model.enforced_rules or model.frozen_where or context.stored_rows is None:
        return False
    if model.refresh_policy != "auto" or model.downstream_models:
        return False
    if is_small and all(stage.mostly_changed for stage in stages):
        return True
    # A merge would rewrite its few files whole as well.
    return context.stored_bytes < SMALL_FILE and any(stage.went for stage in stages)
