"""Follow a correction of a streamed table: find the rows that its retracted rows gave, or say what mends the model."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dbt.adapters.lakeflow.cdc.events import EVENT_KIND
from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.materializations.corrections.erasures import Erasures
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.materializations.corrections.joins import joined_through
from dbt.adapters.lakeflow.materializations.corrections.matching import Wanted
from dbt.adapters.lakeflow.sources.delta.corrections import Retraction
from dbt.adapters.lakeflow.sources.delta.source import NewCommits
from dbt.adapters.lakeflow.sources.delta.stops import past
from dbt.adapters.lakeflow.sql.lineage import Lineage
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import identifier, literal
from dbt.adapters.lakeflow.sql.row_hashes import hashed, row_hash
from dbt.adapters.lakeflow.sql.types import is_integer
from dbt.adapters.lakeflow.streaming.micro_batch import FlowQuery, MicroBatch

EVERY_ROW = "true"
HAVE_DUPLICATES = "other rows may have been left out as their duplicates"
_VALUES_LISTED = 20


def retractions_in(batch: MicroBatch) -> dict[Stream, Retraction]:
    return {s: new.retraction for s, new in batch.inputs.items() if isinstance(new, NewCommits) and new.retraction}


@dataclass(frozen=True)
class Upstream:
    """One stream's retraction, as the model that reads it sees it."""

    holdings: Holdings
    batch: MicroBatch
    stream: Stream
    retraction: Retraction

    @cached_property
    def rows(self) -> str:
        """A query for what today's SQL makes of the retracted rows, as they would be held, with their actions."""
        return self.evaluated({self.stream: self.retraction.query})

    @property
    def new_rows(self) -> str:
        """The same for the rows that come in their place."""
        return self.evaluated({self.stream: self.batch.inputs[self.stream].query})

    def why_inexact(self) -> str | None:
        """Say why `rows` may not be those that the model holds."""
        if self._flow is None:
            return "a window, DISTINCT or a join of streams has taken them in"
        if self.holdings.context.model.keeps_first_rows:
            return HAVE_DUPLICATES
        if self.retraction.change.undoes_skipped:
            return "a RESTORE has undone commits that it passed over"
        if self.holdings.steady_columns is None:
            return "its SQL may give other rows each time"
        if self._is_edited:
            return "its SQL was edited, or passed over commits, after it had read them"
        if not self._is_newer_than(joined_through(self.holdings.context, self.stream.key, self._flow.sql)):
            return "a table that it joins may have changed since it read them"
        return None

    def is_done_by(self, erasures: Erasures) -> bool:
        """Return whether the corrections are erasures that have reached this model, and found enough rows in it.

        After an edit, its older rows may lack the values that the condition names.
        """
        ids = self.retraction.erasures
        if not ids <= erasures.ids:
            return False
        if self._flow is None or self.holdings.journal:
            return True
        given = self.holdings.context.spark.count(f"SELECT 1 FROM ({self.rows}) WHERE {ACTION} = '{KEPT}'")
        return given <= erasures.rows_taken_by(ids)

    def wanted(self, erasures: Erasures) -> Wanted:
        holdings, context = self.holdings, self.holdings.context
        # `apply_as_deletes` may have been edited.
        columns = [column for column in holdings.steady_columns or () if column.name != EVENT_KIND]
        hash_ = row_hash(hashed(columns), columns)
        # Users may discard quarantined rows. But one that they have repaired would stay behind.
        actions = (
            [KEPT, "quarantine"]
            if side_tables.repairs_in(context.spark, quarantine_of(context.model.table))
            else [KEPT]
        )
        is_required = f"{ACTION} IN ({', '.join(map(literal, actions))}) AND NOT {erasures.covers(holdings.columns)}"
        if holdings.journal and (horizon := holdings.journal.horizon):
            is_required += f" AND NOT {is_below(holdings.journal.new.shape, horizon)}"
        hashes = f"SELECT {hash_} AS hash, {is_required} AS is_required FROM ({self.rows})"
        return Wanted(
            f"SELECT hash, count(*) AS copies, count_if(is_required) AS required FROM ({hashes}) GROUP BY hash", hash_
        )

    def stop(self, why: str) -> DataError:
        name, corrections = self.holdings.context.model.name, self.retraction.change.corrections
        command = shlex.join(["dbt-lakeflow", "restate", "--select", name, "--where", self.condition])
        cause = f"A repair took rows out of {self.stream.input}, and what they gave here cannot be told, as {why}."
        remedy = f"To put this model right, run `{command}`."
        # After a RESTORE, the rows that it has come a second time.
        if not self.retraction.change.undone:
            remedy += f" To leave it as it is, run `{self._reset} {past(corrections)}`."
        return DataError(f"{cause} Nothing was written.", remedy, summary=cause)

    @cached_property
    def condition(self) -> str:
        """A condition for the held rows that the corrections may bear on, by a column that is passed on as it is."""
        spark, pairs = self.holdings.context.spark, self._passed_on()
        # A duplicate need not share any column but the key.
        if not pairs or any(self.retraction.erasures) or self.holdings.context.model.keeps_first_rows:
            return EVERY_ROW
        changed = f"({self.retraction.query}) UNION ALL ({self.batch.inputs[self.stream].query})"
        counts = spark.row(f"SELECT {', '.join(f'count(DISTINCT {old.sql})' for _, old in pairs)} FROM ({changed})")
        count, (column, old) = max(zip(counts, pairs, strict=True), key=lambda each: each[0])
        if not count or (self._is_edited and not self._holds_values_of(column)):
            return EVERY_ROW
        value = f"CAST({old.sql} AS string)"
        listed = f"concat_ws(' ', sort_array(collect_set({value})))" if count <= _VALUES_LISTED else "''"
        low, high, values, has_null = spark.row(
            f"SELECT min_by({value}, {old.sql}), max_by({value}, {old.sql}), {listed}, "
            f"bool_or({old.sql} IS NULL) FROM ({changed})"
        )
        name = column.name if column.name.isidentifier() else identifier(column.name)
        spelled = 'date "{}"'.format if old.type == "date" else str
        test = (
            f"in ({', '.join(map(spelled, values.split()))})"
            if values
            else f"between {spelled(low)} and {spelled(high)}"
        )
        return f"{name} {test} or {name} is null" if has_null else f"{name} {test}"

    @property
    def _reset(self) -> str:
        new = self.batch.inputs[self.stream]
        assert isinstance(new, NewCommits)
        return new.reset()

    @property
    def _flow(self) -> FlowQuery | None:
        return next((flow for flow in self.batch.row_wise.values() if self.stream in flow.streams.values()), None)

    @cached_property
    def _is_edited(self) -> bool:
        position = self.batch.positions[self.stream.key]
        assert isinstance(position, TablePosition)
        return not self._is_newer_than(position.inexact_through)

    def _is_newer_than(self, version: int | None) -> bool:
        if version is None:
            return True
        spark = self.holdings.context.spark
        return version < self.retraction.change.since.version and self.retraction.is_newer_than(spark, version)

    def evaluated(self, rows: Mapping[Stream, str]) -> str:
        """Return a query like `rows`, for any rows of its streams."""
        holdings = Holdings.of(self.holdings.context, self.batch.query_over(rows))
        return self.holdings.shaped(holdings.with_actions(holdings.incoming), holdings.incoming_columns, [ACTION])

    def _passed_on(self) -> list[tuple[Column, Column]]:
        """Pair each held column that is a whole number or a date of the streamed table with its column there."""
        table = self.retraction.latest
        lineage = Lineage(self._flow.sql, table.name) if self._flow else None
        if lineage is None or not lineage.is_plain:
            return []
        ordered = {name: c for name, c in by_name(table.columns).items() if is_integer(c.type) or c.type == "date"}
        origins = ((column, origin) for column in self.holdings.columns for origin in lineage.origins(column.name))
        return [(column, ordered[origin]) for column, origin in origins if origin in ordered]

    def _holds_values_of(self, column: Column) -> bool:
        """Return whether the model has the retracted rows' values in a column, which an edit may have touched."""
        spark, values = self.holdings.context.spark, f"SELECT {column.sql} FROM ({self.rows}) WHERE {ACTION} = '{KEPT}'"
        lacking = f"{values} EXCEPT ALL SELECT {column.sql} FROM ({self.holdings.held})"
        return spark.has_rows(values) and not spark.has_rows(lacking)
