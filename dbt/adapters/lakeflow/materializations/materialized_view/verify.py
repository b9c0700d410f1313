"""Recompute a view from what its last refresh saw, and compare."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.hidden_tables import drop_table, hidden_name, store_rows
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.ivm.comparison import all_required, candidates, differences, open_choice
from dbt.adapters.lakeflow.ivm.compile.limit import is_limited
from dbt.adapters.lakeflow.materializations.materialized_view.frozen import last_region
from dbt.adapters.lakeflow.materializations.materialized_view.several_keys import decided_in_rounds
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.materializations.python import with_python_running
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.parsing import parse
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.wording import TextEnum, counted


class Finding(TextEnum):
    EQUAL = "equal"
    DIFFERS = "differs"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Verification:
    result: Finding
    summary: str
    details: tuple[str, ...] = ()


def verify(spark: Spark, model: ModelSpec, run: Run) -> Verification:
    stored = run.log.stored_table(spark, model.table)
    checkpoint = stored.last_checkpoint
    if stored.description is None or checkpoint is None or checkpoint.kind != model.kind:
        return Verification(Finding.SKIPPED, stored.invalid_because or "it has not been built")
    model = with_python_running(spark, model, run) if model.python else model
    context = Context(spark, model, run, replace(stored, checkpoint=checkpoint))
    view = View.inspect(context)
    if obstacle := _obstacle(view, checkpoint):
        return Verification(Finding.SKIPPED, obstacle)
    view = replace(view, snapshot=view.snapshot.as_recorded(checkpoint.state))
    view = replace(view, computed=spark.columns_of(view.snapshot.snapshot_sql))
    if not view.has_stored_columns:
        return Verification(Finding.DIFFERS, "the table has other columns than its query")
    verification = _compare(decided_in_rounds(view))
    cause = stored.invalid_because or (stored.foreign_write and f"something else wrote to it ({stored.foreign_write})")
    if verification.result is Finding.DIFFERS and cause:
        return replace(verification, details=(*verification.details, f"Note that {cause}."))
    return verification


def _obstacle(view: View, checkpoint: Checkpoint) -> str | None:
    if view.snapshot.volatile_because:
        return view.snapshot.volatile_because
    if view.definition != checkpoint.state.definition:
        return "its definition changed after its last refresh"
    for name, snapshot in view.snapshot.snapshots.items():
        if snapshot.position.table_id != checkpoint.state.table_positions[str(name)].table_id:
            return f"{name} was replaced after its last refresh"
    return None


def _compare(view: View) -> Verification:
    context, spark, columns = view.context, view.context.spark, view.columns
    stored, query = view.stored, view.kept_sql
    if frozen := view.frozen and last_region(context, view.frozen.key):
        stored, query = frozen.following(stored, stored), frozen.following(query, stored)
    with _stored(context, all_required(query, len(columns))) as expected:
        has, should_have = spark.count(stored), spark.count(expected)
        lacks, lacked, surplus, stray = spark.row(differences(stored, expected, columns))
    tree = parse(view.snapshot.stopped_sql).tree
    if (lacks or surplus) and is_limited(tree) and not (view.rules or frozen):
        with _stored(context, candidates(tree, columns)) as expected:
            lacks, lacked, surplus, stray = spark.row(differences(stored, expected, columns))
    if has == should_have and not (lacks or surplus):
        return Verification(Finding.EQUAL, counted(has, "row") + (" outside its frozen region" if frozen else ""))
    details = (
        lacked and f"Missing: {lacked}",
        stray and f"Unexpected: {stray}",
        (choice := open_choice(tree)) and f"The query has {choice}, by which two right results can differ.",
        f"To rebuild it: dbt run --full-refresh --select {context.model.name}",
    )
    summary = f"{lacks:,} missing and {surplus:,} unexpected (rows: {has:,} stored, {should_have:,} in the query)"
    return Verification(Finding.DIFFERS, summary, tuple(filter(None, details)))


@contextmanager
def _stored(context: Context, query: str) -> Iterator[str]:
    """Store a query's rows for the block, so that it runs once. If this is killed, the next refresh drops them."""
    table = hidden_name(context.model.table, "verify", context.sequence, context.id)
    try:
        store_rows(context.spark, table, query)
        yield f"SELECT * FROM {table.sql}"
    finally:
        drop_table(context.spark, table)
