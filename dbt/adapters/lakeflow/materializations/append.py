"""`streaming_table` and `copy_into`: append the query's result for new input."""

from collections.abc import Sequence
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import FolderPosition
from dbt.adapters.lakeflow.delta.ddl import append_statement
from dbt.adapters.lakeflow.delta.partitions import without_empty_partitions
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.expectations.enforcement import evaluate, evaluate_repeatable
from dbt.adapters.lakeflow.expectations.evaluation import violation
from dbt.adapters.lakeflow.expectations.quarantining import ensure_quarantine
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.sources.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.sources.query.snapshot import is_repeatable
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.names import Column, by_name, nulls_query
from dbt.adapters.lakeflow.sql.tokens import tokenize, word
from dbt.adapters.lakeflow.streaming import commit as streamed
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.update.contract import settle_columns, within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome, RowChanges
from dbt.adapters.lakeflow.update.retyping import retype
from dbt.adapters.lakeflow.update.schema_evolution import Growth, refusal
from dbt.adapters.lakeflow.update.transaction import Attempt

# An existing table decides the types. Delta's insert refuses any of these values that does not fit.
_CASTABLE = ("tinyint", "smallint", "int", "bigint")


def update_by_appending(attempt: Attempt) -> Outcome:
    return streamed.update(attempt, inspect_appends(attempt), _append)


def _append(attempt: Attempt, feed: Feed) -> Outcome:
    model = attempt.model
    if not feed.query:
        ensure_quarantine(attempt, TypedRows(f"SELECT * FROM {model.table.sql}", attempt.stored_columns))
        return Outcome.idle("no files yet")
    rows, growth = new_rows(attempt, feed)
    settle_columns(attempt, rows.columns)
    if not (attempt.rebuild or feed.has_input):
        return streamed.idle(attempt, feed, rows)
    if growth.retyped:
        return retype(attempt, growth)

    if keeps_state := feed.has_state:
        streamed.run_stateful_flows(attempt, feed)
        rows, growth = new_rows(attempt, feed)
    # Files of text cost more to read again than their rows do to store.
    is_cheap = not (feed.due or keeps_state or feed.kafka) and all(new.is_columnar for new in feed.files)
    can_repeat = model.rules and is_cheap and is_repeatable(attempt.spark, model, map(violation, model.rules))
    batch = evaluate_repeatable(attempt, rows) if can_repeat else evaluate(attempt, rows)
    progress = streamed.prepare_commit(attempt, feed, batch.counts)
    if not attempt.rebuild:
        written = append(attempt, batch.kept, growth, progress, light=feed.is_tiny and _reads_only_streams(model.sql))
        return Outcome("incremental", "append", "new input", written, progress["counts"])
    with within_constraints(attempt, batch.kept):
        written = attempt.build(batch.kept, rows.columns, **progress)
    return Outcome("full", "append", attempt.rebuild, written, progress["counts"])


def append(attempt: Attempt, rows: str, growth: Growth, progress: dict[str, Any], light: bool = False) -> RowChanges:
    with within_constraints(attempt, rows):
        growth.prepare(attempt.spark, attempt.model.table, attempt.model.layout.properties)
        partitions = [name for name in attempt.text_partitions if name.lower() in by_name(attempt.columns)]
        statement = append_statement(attempt.model.table, without_empty_partitions(rows, partitions))
        return attempt.write(statement, light, **progress)


def _reads_only_streams(sql: str) -> bool:
    """It only serves to tell a small job, so a table after a comma may pass."""
    words = [word(token) for token in tokenize(sql)]
    return "join" not in words and words.count("from") == len(find_forms(sql))


def new_rows(attempt: Attempt, feed: Feed) -> tuple[TypedRows, Growth]:
    model = attempt.model
    rows = TypedRows.of(attempt.spark, feed.query, model.rules, model.declared_types)
    keeps_integers = model.copy is not None and not any(new.read.changed_columns for new in feed.files)
    growth = Growth.of(attempt.stored_columns, rows.columns, _CASTABLE if keeps_integers else ())
    if growth.retyped and model.copy and attempt.is_shared:
        raise refusal(growth.retyped[0])
    growth.checked(attempt.spark, model.table)
    if feed.has_input and not attempt.rebuild:
        _refuse_unasked_columns(attempt, feed, growth.added)
    return rows, growth


def inspect_appends(attempt: Attempt) -> Feed:
    """Before any file arrives, the table can still be made from the types in schema.yml."""
    try:
        return streamed.inspect(attempt)
    except NoSchemaYet:
        types = attempt.model.declared_types
        last = attempt.last
        if not attempt.rebuild and not (
            last and (last.tables or last.topics or any(f.columns for f in last.folders.values()))
        ):
            return Feed()
        typed = [(name, type_) for name, type_ in types.items() if type_]
        if not attempt.rebuild or not typed or len(typed) < len(types):
            raise
        # With this on record, the first files to arrive do not count as existing ones.
        found = find_streams(attempt.model, attempt.places, [])
        begun = {spec.key: FolderPosition("", []) for spec in found.folders if not spec.intake.existing}
        streams = [stream for stream in found.record if stream.key in begun]
        return Feed([f"{nulls_query(typed)} WHERE false"], streams=streams, folders=begun)


def _refuse_unasked_columns(attempt: Attempt, feed: Feed, added: Sequence[Column]) -> None:
    """copy_into adds a column only under mergeSchema, or when an edit brought it."""
    copy = attempt.model.copy
    if not added or copy is None or copy.merge_schema:
        return
    spec, read = feed.files[0].spec, feed.files[0].read
    if (files := read.files) and (read.changed_columns or not attempt.is_edited):
        is_nested = added[0].name.lower() in by_name(attempt.stored_columns)
        lack = f"lacks a field of `{added[0].name}`" if is_nested else f"has no column `{added[0].name}`"
        others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        raise DataError(
            f"The table {lack}, which the new files bring ({spec.shown(files[0].name)}{others}). Nothing was loaded.",
            "Set copy_options: {mergeSchema: true} to add it, or select only the table's columns.",
        )
