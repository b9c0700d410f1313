"""Run one flow's operators over its new rows: move its watermark, and write the state that the next update will find.

State under a watermark is small and changes throughout, so each update writes it anew, like a view's stage. It counts
once the model's commit names it. State that only grows is a side table.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dbt.adapters.lakeflow.checkpoint import outbox
from dbt.adapters.lakeflow.checkpoint.checkpoint import FlowState, StageTable
from dbt.adapters.lakeflow.delta.table import NOT_FOUND
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, SparkError, StateError
from dbt.adapters.lakeflow.sources.batch import whole_input
from dbt.adapters.lakeflow.sql.clock import FAR_AHEAD_MILLISECONDS
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers, subquery, timestamp
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.sql.values import conformed
from dbt.adapters.lakeflow.streaming.compile.plan import FORM, OPERATOR
from dbt.adapters.lakeflow.streaming.micro_batch import StatefulFlow
from dbt.adapters.lakeflow.streaming.operators.aggregate import Aggregate
from dbt.adapters.lakeflow.streaming.operators.base import IS_LATE, IS_NEW, Span
from dbt.adapters.lakeflow.update.columns import output_columns
from dbt.adapters.lakeflow.update.schema_evolution import Growth, grow_side_table
from dbt.adapters.lakeflow.update.transaction import Attempt

_NAME = re.compile(rf"({FORM}|{OPERATOR})(\d+)")


@dataclass
class MicroBatch:
    attempt: Attempt
    flow: StatefulFlow
    late: int = 0
    _tables: dict[str, StageTable] = field(default_factory=dict)
    _outputs: dict[str, str] = field(default_factory=dict)

    def run(self) -> tuple[str, FlowState]:
        """A query for the rows to append, and what the record must remember."""
        names = identifiers(column.name for column in self.columns_of(self.flow.batch_query))
        query = f"SELECT * FROM {subquery(self.sql(self.flow.plan.query))} AS result({names})"
        return query, FlowState(self.flow.state.streams, self.flow.state.signature, self._marks, self._tables)

    @property
    def is_edited(self) -> bool:
        return self.attempt.is_edited

    @cached_property
    def span(self) -> Span:
        return Span(watermark_of(self._stored_marks), watermark_of(self._marks))

    @cached_property
    def _marks(self) -> list[int | None]:
        """For each watermark, the latest event time so far, less its delay. No time counts as later than the clock."""
        gauges = self.flow.plan.gauges
        times = [gauge.times(self) for gauge in gauges]
        for gauge, query in zip(gauges, times, strict=True):
            if (type_ := self.columns_of(query)[0].type) != "timestamp":
                column = gauge.watermark.column
                raise ConfigError(
                    f"A watermark needs a timestamp, and `{column}` is {type_}.",
                    f"Write: watermark cast({column} as timestamp) as event_time delay of ...",
                )
        now: list[int | None] = []
        for gauge, (latest, ahead) in zip(gauges, self._latest(times), strict=True):
            now.append(None if latest is None else min(latest, self.attempt.clock) - gauge.watermark.delay_milliseconds)
            if ahead:
                self.attempt.warnings.append(
                    f"Rows whose `{gauge.watermark.column}` is over a day ahead of the clock do not move the "
                    f"watermark ({ahead:,}). They wait for their time."
                )
        pairs = zip(now, self._stored_marks or [None] * len(now), strict=True)
        return [max((mark for mark in pair if mark is not None), default=None) for pair in pairs]

    @cached_property
    def _stored_marks(self) -> list[int | None]:
        """One that lies far ahead, where a single row has taken it, goes back to the last row that it has written."""
        marks, attempt = self.flow.state.marks, self.attempt
        if all(mark is None or mark <= attempt.clock + FAR_AHEAD_MILLISECONDS for mark in marks):
            return marks
        spark, sql = attempt.spark, self.flow.sql
        inputs = [whole_input(spark, sql, form, attempt.places, [], [], attempt.model) for form in find_forms(sql)]
        whole = MicroBatch(attempt, replace(self.flow, inputs=inputs))
        earlier = [f"({gauge.times(whole)}) EXCEPT ALL ({gauge.times(self)})" for gauge in self.flow.plan.gauges]
        recovered = [
            self._end_of_windows(attempt.clock if latest is None else latest) for latest, _ in self._latest(earlier)
        ]
        attempt.warnings.append("Its watermark lay far ahead of the clock, and went back to its latest earlier row.")
        return [None if mark is None else min(mark, back) for mark, back in zip(marks, recovered, strict=True)]

    def _latest(self, times: Sequence[str]) -> list[tuple[int | None, int]]:
        """For each query of event times: the latest that is not far ahead, and how many are."""
        is_ahead = f"time > {timestamp(self.attempt.clock + FAR_AHEAD_MILLISECONDS)}"
        items = f"unix_millis(max(time) FILTER (WHERE NOT {is_ahead})), count_if({is_ahead})"
        probes = "\nUNION ALL\n".join(f"SELECT {n}, {items} FROM ({query})" for n, query in enumerate(times))
        rows = self.attempt.spark.execute(probes).rows if times else []
        return [(latest, ahead) for _, latest, ahead in sorted(rows)]

    def _end_of_windows(self, time: int) -> int:
        """Of those that hold this time. They were written, and must not be again."""
        for operator in self.flow.plan.operators.values():
            if isinstance(operator, Aggregate) and (query := operator.last_window_end(time)):
                time = self.attempt.spark.row(query)[0] or time
        return time

    def sql(self, text: str) -> str:
        def rows(name: re.Match[str]) -> str:
            if name[1] == FORM:
                return subquery(self.flow.inputs[int(name[2])])
            if name[0] not in self._outputs:
                self._outputs[name[0]] = self.flow.plan.operators[name[0]].output(self)
            return subquery(self._outputs[name[0]])

        return _NAME.sub(rows, text)

    def columns_of(self, query: str) -> Sequence[Column]:
        return self.attempt.spark.columns_of(query)

    def resolves(self, query: str) -> bool:
        try:
            self.columns_of(query)
        except SparkError as error:
            if not error.is_any("UNRESOLVED_COLUMN"):
                raise
            return False
        return True

    def gather(self, state: str, new: str, late: str, counted: str = "*", may_grow: bool = False) -> str:
        stored, rows = (
            self.flow.state.tables.get(state),
            f"SELECT *, true AS {IS_NEW}, {late} AS {IS_LATE} FROM ({new})",
        )
        columns = output_columns(self.attempt.spark, new)
        if stored is not None and stored.rows:
            rows += f"\nUNION ALL\nSELECT *, false, false FROM ({self._as(TableName(stored.name), columns, may_grow)})"
        work = self._store("work", rows)
        old, too_late = self.attempt.spark.row(
            f"SELECT count_if(NOT {IS_NEW}), count({counted}) FILTER (WHERE {IS_LATE}) FROM {work.sql}"
        )
        # Parquet has no log that would show a missing file.
        if stored is not None and old != stored.rows:
            raise _damaged(TableName(stored.name))
        self.late += too_late
        return f"SELECT * EXCEPT ({IS_LATE}) FROM {work.sql} WHERE NOT {IS_LATE}"

    def keep(self, state: str, rows: str) -> None:
        table = self._store("state", rows)
        self._tables[state] = StageTable(table.parts, self.attempt.spark.count(f"SELECT 1 FROM {table.sql}"))

    def remember(self, state: str, rows: str) -> str:
        attempt, role = self.attempt, f"state{int(fingerprint(self.flow.state.streams, state)[:8], 16)}"
        unseen, side = f"SELECT DISTINCT * FROM ({rows})", attempt.sides.get(role)
        if side is not None:
            columns, seen = output_columns(attempt.spark, rows), TableName(side.name)
            stored = self._columns_of_state(seen, columns, may_grow=not self.is_edited)
            grow_side_table(attempt.spark, side, stored, columns)
            unseen = f"SELECT * FROM ({rows}) EXCEPT {self._as(seen, columns, may_grow=True)}"
        owed = outbox.outbox_of_query(attempt.spark, attempt.new_outbox(f"work{len(attempt.outboxes)}"), unseen)
        attempt.owe(role, owed)
        return outbox.outbox_query(owed)

    def _as(self, table: TableName, columns: Sequence[Column], may_grow: bool) -> str:
        """A state's rows in the columns of the new ones."""
        trees = {name: c.tree for name, c in by_name(self._columns_of_state(table, columns, may_grow)).items()}
        items = (conformed(column.sql, trees.get(column.name.lower()), column.tree) for column in columns)
        return f"SELECT {', '.join(items)} FROM {table.sql}"

    def _columns_of_state(self, table: TableName, columns: Sequence[Column], may_grow: bool) -> Sequence[Column]:
        """Raises unless its rows can take the `columns` of the new ones."""
        try:
            stored = self.columns_of(f"SELECT * FROM {table.sql}")
        except SparkError as error:
            if error.is_any(*NOT_FOUND):
                raise _damaged(table) from None
            raise
        if Growth.of(stored, columns).checked(self.attempt.spark, table).added and not may_grow:
            raise StateError("It now needs a column that the rows in its state do not have.", FULL_REFRESH)
        return stored

    def _store(self, role: str, query: str) -> TableName:
        table = self.attempt.new_outbox(f"{role}{len(self.attempt.outboxes)}")
        outbox.store(self.attempt.spark, table, query)
        return table


def watermark_of(marks: Sequence[int | None]) -> int | None:
    return None if None in marks else min((mark for mark in marks if mark is not None), default=None)


def _damaged(table: TableName) -> StateError:
    return StateError(
        f"What it has loaded cannot be proved, because its state {table} is missing or changed.", FULL_REFRESH
    )
