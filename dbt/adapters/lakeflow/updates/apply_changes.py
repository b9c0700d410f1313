"""`apply_changes`: recompute the keys that new events touch from all their events, and merge."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.events import (
    IS_DELETE,
    SEQUENCE,
    EventShape,
    all_events,
    as_events,
    check_columns,
    delete_exemptions,
)
from dbt.adapters.lakeflow.cdc.scd import Versions, versions
from dbt.adapters.lakeflow.delta.ddl import allow_column_names
from dbt.adapters.lakeflow.delta.side_tables import JOURNAL
from dbt.adapters.lakeflow.errors import ConfigError, DataError
from dbt.adapters.lakeflow.inputs.feed import Feed
from dbt.adapters.lakeflow.spec.changes import ChangesSpec
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.updates import streamed
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.updates.batch import evaluate
from dbt.adapters.lakeflow.updates.columns import added_columns, output_columns
from dbt.adapters.lakeflow.updates.outcome import Outcome


@dataclass(frozen=True)
class Events:
    """The new events, and how their columns compare with the journal's."""

    spec: ChangesSpec
    query: str
    columns: list[Column]
    sequence: Column
    stored: list[Column]
    # None when the table is built anew.
    journal: TableName | None
    journaled: list[Column]
    added: list[Column]

    @classmethod
    def of(cls, attempt: Attempt, feed: Feed) -> "Events":
        spark, spec = attempt.spark, attempt.model.changes
        assert spec is not None
        columns = output_columns(spark, feed.query)
        check_columns(spec, columns)
        query = as_events(feed.query, spec, columns)
        sequence = by_name(spark.columns_of(query))[SEQUENCE]
        if not sequence.comparable:
            raise ConfigError(f"`sequence_by` gives {sequence.type}, which has no order.", "Use a number or a time.")
        stored = [column for column in columns if spec.stored.takes(column.name)]
        journal = None if attempt.rebuild else TableName(attempt.sides[JOURNAL].name)
        journaled = spark.columns_of(f"SELECT * FROM {journal.sql}") if journal else []
        added = [column for column in added_columns(journaled, [*stored, sequence]) if column != sequence]
        return cls(spec, query, columns, sequence, stored, journal, journaled, added)

    def versions(self, batch: str) -> Versions:
        if self.journal is None:
            return versions(EventShape(self.spec, self.stored), batch, self.sequence.type)
        shape = EventShape(self.spec, [c for c in self.journaled if c.name not in (SEQUENCE, IS_DELETE)] + self.added)
        events = all_events(shape, batch, self.stored, self.journal.sql, self.journaled)
        return versions(shape, events, self.sequence.type)


def update_by_applying_changes(attempt: Attempt) -> Outcome:
    return streamed.update(attempt, streamed.inspect(attempt), _apply)


def _apply(attempt: Attempt, feed: Feed) -> Outcome:
    spark, model, spec = attempt.spark, attempt.model, attempt.model.changes
    assert spec is not None
    events = Events.of(attempt, feed)
    columns, journal = events.columns, events.journal
    if journal and not feed.has_input:
        return streamed.idle(attempt, feed, feed.query)

    exemptions = delete_exemptions(spec, model.rules, columns)
    batch = evaluate(attempt, events.query, columns, own_columns=(SEQUENCE, IS_DELETE), exemptions=exemptions)
    assert batch.outbox is not None
    _refuse_null_sequences(attempt, batch.kept, columns)
    left_out = tuple(column.name for column in columns if column not in events.stored)
    attempt.owe(JOURNAL, replace(batch.outbox, omit=batch.outbox.omit + left_out))
    progress = streamed.prepare_commit(attempt, feed, batch.counts)
    technique = f"scd{spec.scd_type}"

    result = events.versions(batch.kept)
    if journal is None:
        rows = attempt.build(result.rows(), result.columns, **progress)
        return Outcome("full", technique, attempt.rebuild or "", rows, progress["counts"])
    for table in (model.table, journal):
        allow_column_names(spark, table, events.added)
    rows = attempt.write(result.merge_into(model.table.sql, attempt.stored_columns), **progress)
    return Outcome("incremental", technique, "new events", rows, progress["counts"])


def _refuse_null_sequences(attempt: Attempt, events: str, columns: list[Column]) -> None:
    fields = identifiers(column.name for column in columns)
    rows = attempt.spark.execute(
        f"SELECT left(to_json(struct({fields})), 1000) FROM ({events}) WHERE {SEQUENCE} IS NULL LIMIT 1"
    ).rows
    if rows:
        raise DataError(
            f"An event has no `sequence_by` value, so it has no place in the order. Nothing was written.\n"
            f"The event: {rows[0][0]}\n",
            "Correct the input, or add a rule that drops or quarantines such events.",
        )
