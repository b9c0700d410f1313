"""The journal of `apply_changes`: which of its events an update needs, and what the update adds to it."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc import retention
from dbt.adapters.lakeflow.cdc.compaction import compacted
from dbt.adapters.lakeflow.cdc.events import KIND, SEQUENCE
from dbt.adapters.lakeflow.cdc.sequences import as_text, constant, leading, leading_type
from dbt.adapters.lakeflow.delta.outbox import outbox_of_query
from dbt.adapters.lakeflow.delta.record import EventsSeen, Outbox
from dbt.adapters.lakeflow.delta.side_tables import JOURNAL
from dbt.adapters.lakeflow.inputs.feed import Feed
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.transport.client import Spark
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.updates.growth import Growth, grow_side_table
from dbt.adapters.lakeflow.updates.new_events import NewEvents, Survey

# Compacting each time that it has doubled costs a constant amount for each event.
_GROWTH_BETWEEN_COMPACTIONS = 2
_EVENTS_WORTH_COMPACTING = 10_000


@dataclass(frozen=True)
class Journal:
    new: NewEvents
    # None when the table is built anew.
    table: TableName | None
    columns: list[Column]

    @classmethod
    def of(cls, attempt: Attempt, feed: Feed) -> "Journal":
        table = None if attempt.rebuild else TableName(attempt.sides[JOURNAL].name)
        columns = _columns_of(attempt.spark, table) if table else []
        new = NewEvents.of(attempt, feed, columns)
        if table:
            Growth.of(columns, new.stored).checked(attempt.spark, table)
        return cls(new, table, columns)

    @property
    def horizon(self) -> str | None:
        """What compaction has folded stays late, even if the retention is raised or removed."""
        shape, seen = self.new.shape, self.new.seen
        wanted = retention.horizon(shape, seen.highest, seen.marks, self.new.attempt.clock)
        folded = seen.folded_below and constant(seen.folded_below, leading_type(shape.sequence))
        return f"greatest({wanted}, {folded})" if wanted and folded else wanted or folded

    def events(self, since: str | None = None) -> str:
        """With `since`, those before that sequence value may be left out."""
        assert self.table is not None
        type_ = self.new.shape.sequence
        bound = f"{leading(SEQUENCE, type_)} >= {leading(self.new.constant(since), type_)}" if since else "true"
        return self.new.shape.events(f"{self.table.sql} WHERE {bound}", self.columns)

    def with_room(self) -> "Journal":
        """The same journal, once its table can take the new events."""
        if self.table is None:
            return self
        new, spark = self.new, self.new.attempt.spark
        stored, incoming, before = self.columns, new.stored, new.attempt.last and new.attempt.last.events
        if before and before.sequence_type != new.seen.sequence_type:
            stored = spark.columns_of(f"SELECT * FROM {self.table.sql}")
            incoming = [spark.columns_of(new.query)[0], *incoming]
        grow_side_table(spark, new.attempt.sides[JOURNAL], stored, incoming)
        is_retyped = Growth.of(stored, incoming).retyped
        return replace(self, columns=_columns_of(spark, self.table)) if is_retyped else self

    def owe(self, batch: Outbox, events: str, survey: Survey) -> EventsSeen:
        """Promise it the batch, which `events` reads, and give what the record must remember."""
        new, attempt = self.new, self.new.attempt
        seen = replace(
            new.seen,
            highest=survey.highest,
            truncates=new.seen.truncates or survey.truncates,
            journaled=new.seen.journaled + batch.count,
            compacted=new.seen.compacted if self.table else batch.count,
            marks=retention.marked(new.shape, survey.highest, new.seen.marks, attempt.clock),
        )
        if self.table and seen.journaled > max(seen.compacted * _GROWTH_BETWEEN_COMPACTIONS, _EVENTS_WORTH_COMPACTING):
            return self._owe_compacted(f"{self.events()}\nUNION ALL\n{events}", seen)
        left_out = tuple(column.name for column in new.rows.columns if column not in new.stored)
        attempt.owe(JOURNAL, replace(batch, omit=batch.omit + left_out))
        return seen

    def _owe_compacted(self, events: str, seen: EventsSeen) -> EventsSeen:
        """A new journal follows the commit, as any side table does, and the old one is dropped after that."""
        attempt, shape, horizon = self.new.attempt, self.new.shape, self.horizon
        folded_below = horizon and attempt.spark.row(f"SELECT {as_text(horizon, leading_type(shape.sequence))}")[0]
        query = compacted(shape, events, seen.truncates, horizon if folded_below else None)
        rows = outbox_of_query(attempt.spark, attempt.new_outbox("compacted"), query)
        del attempt.sides[JOURNAL]
        attempt.owe(JOURNAL, rows)
        return replace(seen, journaled=rows.count, compacted=rows.count, folded_below=folded_below or seen.folded_below)


def _columns_of(spark: Spark, journal: TableName) -> list[Column]:
    return spark.columns_of(f"SELECT * EXCEPT ({SEQUENCE}, {KIND}) FROM {journal.sql}")
