"""The journal of `apply_changes`: which of its events an update needs, and what the update adds to it."""

from dataclasses import dataclass, replace
from functools import cached_property

from dbt.adapters.lakeflow.cdc import retention
from dbt.adapters.lakeflow.cdc.compaction import compacted
from dbt.adapters.lakeflow.cdc.events import KIND, SEQUENCE
from dbt.adapters.lakeflow.cdc.sequences import as_text, constant, leading, leading_type
from dbt.adapters.lakeflow.cdc.tombstones import survivors, tombstones
from dbt.adapters.lakeflow.checkpoint.checkpoint import EventsSeen, Outbox
from dbt.adapters.lakeflow.checkpoint.outbox import outbox_of_query, outbox_query
from dbt.adapters.lakeflow.checkpoint.side_tables import JOURNAL
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import NewEvents, Survey
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.update.schema_evolution import Growth, grow_side_table
from dbt.adapters.lakeflow.update.transaction import Attempt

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

    @cached_property
    def frontier(self) -> str | None:
        """The leading part of the highest sequence value so far, outliers aside. Only a horizon needs it."""
        seen = self.new.seen
        if self.table is None or seen.highest is None or not self._has_horizon:
            return None
        return seen.frontier or self._frontier_of(self.events(), None)

    def frontier_after(self, events: str) -> str | None:
        return self._frontier_of(events, self.frontier) if self._has_horizon else None

    @property
    def _has_horizon(self) -> bool:
        return self.new.shape.spec.retention is not None or self.new.seen.folded_below is not None

    def _frontier_of(self, events: str, before: str | None) -> str | None:
        attempt = self.new.attempt
        (frontier,) = attempt.spark.row(retention.frontier_query(self.new.shape, events, before, attempt.clock))
        return frontier and str(frontier)

    @property
    def horizon(self) -> str | None:
        """What compaction has folded stays late, even if the retention is raised or removed."""
        shape, seen = self.new.shape, self.new.seen
        wanted = retention.horizon(shape, self.frontier, seen.marks, self.new.attempt.clock)
        folded = seen.folded_below and constant(seen.folded_below, leading_type(shape.sequence))
        # An outlier may have raised it, before those were left aside.
        if folded and self.frontier:
            folded = f"least({folded}, {constant(self.frontier, leading_type(shape.sequence))})"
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

    def stored_part(self, batch: Outbox) -> Outbox:
        """Without the columns that the table leaves out."""
        left_out = tuple(column.name for column in self.new.rows.columns if column not in self.new.stored)
        return replace(batch, omit=batch.omit + left_out)

    def with_tombstones(self, batch: Outbox, events: str, survey: Survey) -> tuple[Outbox, str]:
        """The batch and a query for it, with deletes for what others have removed of the keys that it touches."""
        attempt, shape = self.new.attempt, self.new.shape
        earlier = self.events() if survey.truncates else shape.sharing(shape.spec.keys, self.events(), events)
        table = f"{attempt.model.table.sql} VERSION AS OF {attempt.progress.version}"
        deletes = tombstones(shape, earlier, table)
        both = f"{events}\nUNION ALL\n{deletes}"
        if shape.spec.scd_type == 2 and shape.spec.partial:
            both += f"\nUNION ALL\n{survivors(shape, deletes, table, attempt.stored_columns)}"
        stored = outbox_of_query(attempt.spark, attempt.new_outbox("tombstones"), both)
        return (stored, outbox_query(stored)) if stored.count > batch.count else (batch, events)

    def owe(self, batch: Outbox, events: str, survey: Survey, frontier: str | None) -> EventsSeen:
        """Promise it the batch, which `events` reads, and give what the record must remember."""
        new, attempt = self.new, self.new.attempt
        seen = replace(
            new.seen,
            highest=survey.highest,
            frontier=frontier,
            truncates=new.seen.truncates or survey.truncates,
            journaled=new.seen.journaled + batch.count,
            compacted=new.seen.compacted if self.table else batch.count,
            marks=retention.marked(new.shape, survey.highest, new.seen.marks, attempt.clock),
        )
        if self.table and seen.journaled > max(seen.compacted * _GROWTH_BETWEEN_COMPACTIONS, _EVENTS_WORTH_COMPACTING):
            return self._owe_compacted(f"{self.events()}\nUNION ALL\n{events}", seen)
        attempt.owe(JOURNAL, batch)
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
