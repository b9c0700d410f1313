"""`streaming_table` and `copy_into`: append the query's result for new input."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.delta.ddl import allow_column_names, append_statement
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.inputs.feed import Feed
from dbt.adapters.lakeflow.inputs.files.reader import NoSchemaYet
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.updates import streamed
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.updates.batch import evaluate
from dbt.adapters.lakeflow.updates.columns import added_columns, cast_columns, output_columns
from dbt.adapters.lakeflow.updates.outcome import Outcome

# An existing table decides the types. Delta's insert refuses any of these values that does not fit.
_CASTABLE = ("tinyint", "smallint", "int", "bigint")


def update_by_appending(attempt: Attempt) -> Outcome:
    return streamed.update(attempt, inspect_appends(attempt), _append)


def _append(attempt: Attempt, feed: Feed) -> Outcome:
    spark, model = attempt.spark, attempt.model
    if not feed.query:
        return Outcome.idle("no files yet")
    query, columns, added = new_rows(attempt, feed)
    if not (attempt.rebuild or feed.has_input):
        return streamed.idle(attempt, feed, query)

    batch = evaluate(attempt, query, columns)
    progress = streamed.prepare_commit(attempt, feed, batch.counts)
    if attempt.rebuild:
        rows = attempt.build(batch.kept, columns, **progress)
        return Outcome("full", "append", attempt.rebuild, rows, progress["counts"])
    allow_column_names(spark, model.table, added)
    rows = attempt.write(append_statement(model.table, batch.kept), **progress)
    return Outcome("incremental", "append", "new input", rows, progress["counts"])


def new_rows(attempt: Attempt, feed: Feed) -> tuple[str, list[Column], list[Column]]:
    """A query for them, its columns, and those of its columns that the table lacks."""
    spark, model = attempt.spark, attempt.model
    query, columns = feed.query, output_columns(spark, feed.query)
    if any(model.declared_types.values()):
        query = cast_columns(query, columns, model.declared_types)
        columns = spark.columns_of(query)
    added = added_columns(attempt.stored_columns, columns, _CASTABLE if model.copy else ())
    if feed.has_input and not attempt.rebuild:
        _refuse_unasked_columns(attempt, feed, added)
    return query, columns, added


def inspect_appends(attempt: Attempt) -> Feed:
    """Before any file arrives, the table can still be made from the types in schema.yml."""
    try:
        return streamed.inspect(attempt)
    except NoSchemaYet:
        types = attempt.model.declared_types
        if not attempt.rebuild and not (attempt.last and (attempt.last.folders or attempt.last.tables)):
            return Feed()
        if not attempt.rebuild or not types or not all(types.values()):
            raise
        items = ", ".join(f"CAST(NULL AS {type_}) AS {identifier(name)}" for name, type_ in types.items())
        return Feed(query=f"SELECT {items} WHERE false")


def _refuse_unasked_columns(attempt: Attempt, feed: Feed, added: Sequence[Column]) -> None:
    """copy_into adds a column only under mergeSchema, or when an edit brought it."""
    copy = attempt.model.copy
    if added and copy and not copy.merge_schema and (feed.new_file_columns or not streamed.edited(attempt)):
        spec, files = feed.new_files[0]
        others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        raise DataError(
            f"The table has no column `{added[0].name}`, which the new files bring "
            f"({spec.shown(files[0].name)}{others}). Nothing was loaded.",
            "Set copy_options: {mergeSchema: true} to add it, or select only the table's columns.",
        )
