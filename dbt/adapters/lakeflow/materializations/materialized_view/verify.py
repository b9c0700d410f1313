"""Recompute a view from what its last refresh saw, and compare."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint import outbox
from dbt.adapters.lakeflow.checkpoint.checkpoint import Record
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.ivm.comparison import all_required, candidates, differences, open_choice
from dbt.adapters.lakeflow.ivm.compile.limit import is_limited
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.parsing import parse
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.transaction import Attempt
from dbt.adapters.lakeflow.wording import counted


@dataclass(frozen=True)
class Verdict:
    # equal, differs or skipped.
    result: str
    summary: str
    details: tuple[str, ...] = ()


def verify(spark: Spark, model: ModelSpec, run: Run) -> Verdict:
    progress = run.progress_of(spark, model)
    record = progress.last_seen
    if progress.description is None or record is None or record.kind != model.kind:
        return Verdict("skipped", progress.doubt or "it has not been built")
    attempt = Attempt(spark, model, run.places, run.log, replace(progress, record=record), rebuild=None)
    view = View.inspect(attempt)
    if obstacle := _obstacle(view, record):
        return Verdict("skipped", obstacle)
    view = replace(view, pinned=view.pinned.as_recorded(record))
    view = replace(view, computed=spark.columns_of(view.pinned.pinned_sql))
    if not view.has_stored_columns:
        return Verdict("differs", "the table has other columns than its query")
    verdict = _compare(view)
    cause = progress.doubt or (progress.foreign_write and f"something else wrote to it ({progress.foreign_write})")
    if verdict.result == "differs" and cause:
        return replace(verdict, details=(*verdict.details, f"Note that {cause}."))
    return verdict


def _obstacle(view: View, record: Record) -> str | None:
    if view.pinned.unpinned:
        return view.pinned.unpinned
    if view.definition != record.definition:
        return "its definition changed after its last refresh"
    for name, pin in view.pinned.pins.items():
        if pin.position.table_id != record.tables[str(name)].table_id:
            return f"{name} was replaced after its last refresh"
    return None


def _compare(view: View) -> Verdict:
    attempt, spark, columns = view.attempt, view.attempt.spark, view.columns
    stored = view.stored
    with _stored(attempt, all_required(view.kept_sql, len(columns))) as expected:
        has, should_have = spark.count(stored), spark.count(expected)
        lacks, lacked, surplus, stray = spark.row(differences(stored, expected, columns))
    tree = parse(view.pinned.stopped_sql).tree
    if (lacks or surplus) and is_limited(tree) and not view.rules:
        with _stored(attempt, candidates(tree, columns)) as expected:
            lacks, lacked, surplus, stray = spark.row(differences(stored, expected, columns))
    if has == should_have and not (lacks or surplus):
        return Verdict("equal", counted(has, "row"))
    details = (
        lacked and f"Missing: {lacked}",
        stray and f"Unexpected: {stray}",
        (choice := open_choice(tree)) and f"The query has {choice}, by which two right results can differ.",
        f"To rebuild it: dbt run --full-refresh --select {attempt.model.name}",
    )
    summary = f"{lacks:,} missing and {surplus:,} unexpected (rows: {has:,} stored, {should_have:,} in the query)"
    return Verdict("differs", summary, tuple(filter(None, details)))


@contextmanager
def _stored(attempt: Attempt, query: str) -> Iterator[str]:
    """So that the query runs once, and as it would on its own. Should this be killed, the next refresh drops it."""
    table = attempt.hidden("verify")
    try:
        outbox.store(attempt.spark, table, query)
        yield f"SELECT * FROM {table.sql}"
    finally:
        outbox.drop(attempt.spark, table)
