"""Run one flow's operators over its new rows: move its watermark, and write the state that the next update will find.

State under a watermark is small and changes throughout, so each update writes it anew, like a view's stage. It counts
once the model's commit names it. State that only grows is a side table.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION
from dbt.adapters.lakeflow.checkpoint.side_status import STATE
from dbt.adapters.lakeflow.checkpoint.state import FlowState, StageTable
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, SparkError, StateError
from dbt.adapters.lakeflow.expectations.evaluation import with_actions
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.sources.batch import read_whole
from dbt.adapters.lakeflow.spark.errors import NOT_FOUND
from dbt.adapters.lakeflow.sql.clock import FAR_AHEAD_MILLISECONDS
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers, subquery, timestamp
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.sql.values import conformed
from dbt.adapters.lakeflow.streaming.compile.plan import FORM, OPERATOR
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, StatefulFlow
from dbt.adapters.lakeflow.streaming.operators.aggregate import Aggregate
from dbt.adapters.lakeflow.streaming.operators.base import COMPETES, IS_LATE, IS_NEW, KEY, Span
from dbt.adapters.lakeflow.update.columns import output_columns
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff, evolve_side_table
from dbt.adapters.lakeflow.update.transaction import Transaction

_NAME = re.compile(rf"({FORM}|{OPERATOR})(\d+)")
_ROW = "__lakeflow_whole_row"
# Leaves out of a query the rows that must not get into a state.
Screen = Callable[[Context, str], str]


def run_stateful_flows(transaction: Transaction, batch: MicroBatch, screen: Screen) -> MicroBatch:
    """Return the batch with a query in place of each stateful flow that has new input, and with their next state."""
    flows, states, late = list(batch.flows), list(batch.state.stateful), batch.late
    duplicates = 0
    for index, flow in enumerate(batch.flows):
        if isinstance(flow, StatefulFlow) and flow.has_input:
            run = FlowRun(transaction, flow, screen)
            flows[index], states[states.index(flow.state)] = run.run()
            duplicates += run.duplicates
            if flow.plan.watermark_sources:
                late = (late or 0) + run.late
    if late:
        transaction.context.warn(
            f"Rows that came after the watermark had passed them, or with no event time, were left out ({late:,})."
        )
    return replace(
        batch, flows=flows, state=replace(batch.state, stateful=states), late=late, duplicates=duplicates or None
    )


def run_anew(transaction: Transaction, batch: MicroBatch, screen: Screen) -> MicroBatch:
    """Run the stateful flows as their first update does, over a batch that has all their input."""
    last = transaction.context.last
    for role in last.side_tables if last else ():
        if role.startswith(STATE):
            transaction.abandon(role)

    def empty(state: FlowState) -> FlowState:
        return FlowState(state.streams, state.signature)

    flows = [replace(flow, state=empty(flow.state)) if isinstance(flow, StatefulFlow) else flow for flow in batch.flows]
    state = replace(batch.state, stateful=list(map(empty, batch.state.stateful)))
    return run_stateful_flows(transaction, replace(batch, flows=flows, state=state), screen)


@dataclass
class FlowRun:
    """One micro-batch of one stateful flow. It is the `OperatorContext` of that flow's operators."""

    transaction: Transaction
    flow: StatefulFlow
    screen: Screen
    late: int = 0
    duplicates: int = 0
    _tables: dict[str, StageTable] = field(default_factory=dict)
    _outputs: dict[str, str] = field(default_factory=dict)

    def run(self) -> tuple[str, FlowState]:
        """Return a query for the rows to append, and the state that the checkpoint must remember."""
        names = identifiers(column.name for column in self.columns_of(self.flow.batch_query))
        query = f"SELECT * FROM {subquery(self.sql(self.flow.plan.query))} AS result({names})"
        return query, FlowState(self.flow.state.streams, self.flow.state.signature, self._watermarks, self._tables)

    @property
    def context(self) -> Context:
        return self.transaction.context

    @property
    def is_edited(self) -> bool:
        return self.context.is_edited

    @cached_property
    def span(self) -> Span:
        return Span(watermark_of(self._stored_watermarks), watermark_of(self._watermarks))

    @cached_property
    def _watermarks(self) -> list[int | None]:
        """For each watermark, the latest event time so far, less its delay. No time counts as later than the clock."""
        sources = self.flow.plan.watermark_sources
        times = [source.times(self) for source in sources]
        for source, query in zip(sources, times, strict=True):
            if (type_ := self.columns_of(query)[0].type) != "timestamp":
                column = source.watermark.column
                raise ConfigError(
                    f"A watermark needs a timestamp, and `{column}` is {type_}.",
                    f"Write: watermark cast({column} as timestamp) as event_time delay of ...",
                )
        now: list[int | None] = []
        for source, (latest, ahead) in zip(sources, self._latest(times), strict=True):
            now.append(
                None if latest is None else min(latest, self.context.clock) - source.watermark.delay_milliseconds
            )
            if ahead:
                self.context.warn(
                    f"Rows whose `{source.watermark.column}` is over a day ahead of the clock do not move the "
                    f"watermark ({ahead:,}). They wait for their time."
                )
        pairs = zip(now, self._stored_watermarks or [None] * len(now), strict=True)
        return [max((time for time in pair if time is not None), default=None) for pair in pairs]

    @cached_property
    def _stored_watermarks(self) -> list[int | None]:
        """One that lies far ahead, where a single row has taken it, goes back to the last row that it has written."""
        watermarks, context = self.flow.state.watermarks, self.context
        if all(time is None or time <= context.clock + FAR_AHEAD_MILLISECONDS for time in watermarks):
            return watermarks
        spark, sql = context.spark, self.flow.written.sql
        inputs = [read_whole(spark, sql, form, context.run.resolver, context.model).query for form in find_forms(sql)]
        whole = FlowRun(self.transaction, replace(self.flow, inputs=inputs), self.screen)
        earlier = [
            f"({source.times(whole)}) EXCEPT ALL ({source.times(self)})" for source in self.flow.plan.watermark_sources
        ]
        recovered = [
            self._end_of_windows(context.clock if latest is None else latest) for latest, _ in self._latest(earlier)
        ]
        context.warn("Its watermark lay far ahead of the clock, and went back to its latest earlier row.")
        return [None if time is None else min(time, back) for time, back in zip(watermarks, recovered, strict=True)]

    def _latest(self, times: Sequence[str]) -> list[tuple[int | None, int]]:
        """Return, for each query of event times, the latest that is not far ahead, and how many are."""
        is_ahead = f"time > {timestamp(self.context.clock + FAR_AHEAD_MILLISECONDS)}"
        items = f"unix_millis(max(time) FILTER (WHERE NOT {is_ahead})), count_if({is_ahead})"
        probes = "\nUNION ALL\n".join(f"SELECT {n}, {items} FROM ({query})" for n, query in enumerate(times))
        rows = self.context.spark.execute(probes).rows if times else []
        return [(latest, ahead) for _, latest, ahead in sorted(rows)]

    def _end_of_windows(self, time: int) -> int:
        """Return the end of the windows that hold this time. They were written, and must not be again."""
        for operator in self.flow.plan.operators.values():
            if isinstance(operator, Aggregate) and (query := operator.last_window_end(time)):
                time = self.context.spark.row(query)[0] or time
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
        return self.context.spark.columns_of(query)

    def resolves(self, query: str) -> bool:
        try:
            self.columns_of(query)
        except SparkError as error:
            if not error.is_any("UNRESOLVED_COLUMN"):
                raise
            return False
        return True

    def gather(self, state: str, new: str, late: str, counted: str = "*", may_grow: bool = False) -> str:
        stored = self.flow.state.tables.get(state)
        rows = f"SELECT *, true AS {IS_NEW}, {late} AS {IS_LATE} FROM ({self.screen(self.context, new)})"
        columns = output_columns(self.context.spark, new)
        if stored is not None and stored.rows:
            rows += f"\nUNION ALL\nSELECT *, false, false FROM ({self._as(TableName(stored.name), columns, may_grow)})"
        work = self.transaction.store("work", rows)
        old, too_late = self.context.spark.row(
            f"SELECT count_if(NOT {IS_NEW}), count({counted}) FILTER (WHERE {IS_LATE}) FROM {work.sql}"
        )
        # Parquet has no log that would show a missing file.
        if stored is not None and old != stored.rows:
            raise _damaged(TableName(stored.name))
        self.late += too_late
        return f"SELECT * EXCEPT ({IS_LATE}) FROM {work.sql} WHERE NOT {IS_LATE}"

    def keep(self, state: str, rows: str) -> None:
        table = self.transaction.store("state", rows)
        self._tables[state] = StageTable(table.parts, self.context.spark.count(f"SELECT 1 FROM {table.sql}"))

    def remember(self, state: str, rows: str) -> str:
        context, role = self.context, f"{STATE}{int(fingerprint(self.flow.state.streams, state)[:8], 16)}"
        rows = self.screen(context, rows)
        unseen, side = f"SELECT DISTINCT * FROM ({rows})", self.transaction.side_table(role)
        if side is not None:
            columns, seen = output_columns(context.spark, rows), TableName(side.name)
            stored = self._columns_of_state(seen, columns, may_grow=not self.is_edited)
            evolve_side_table(context.spark, side, stored, columns)
            unseen = f"SELECT * FROM ({rows}) EXCEPT {self._as(seen, columns, may_grow=True)}"
        rows_unseen = self.transaction.outbox_of_query("work", unseen)
        self.transaction.enqueue(role, rows_unseen)
        return rows_unseen.query

    def with_competitors(self, rows: str, key: str) -> str:
        model = self.context.model
        rules = [rule for rule in model.rules if rule.key is None and (rule.removes_rows or rule.cast)]
        whole = f"SELECT *, struct(*) AS {_ROW} FROM ({rows})"
        results = with_actions(TypedRows.of(self.context.spark, whole, rules, model.declared_types).query, rules, {})
        competes = f"{ACTION} NOT IN ('drop', 'quarantine')"
        return f"SELECT {_ROW}.*, {competes} AS {COMPETES}, {key} AS {KEY} FROM ({results})"

    def count_duplicates(self, query: str) -> None:
        self.duplicates += self.context.spark.row(query)[0]

    def _as(self, table: TableName, columns: Sequence[Column], may_grow: bool) -> str:
        """Return a query for a state's rows in the columns of the new ones."""
        trees = {name: c.tree for name, c in by_name(self._columns_of_state(table, columns, may_grow)).items()}
        items = (conformed(column.sql, trees.get(column.name.lower()), column.tree) for column in columns)
        return f"SELECT {', '.join(items)} FROM {table.sql}"

    def _columns_of_state(self, table: TableName, columns: Sequence[Column], may_grow: bool) -> Sequence[Column]:
        """Return a state's columns. Raise unless its rows can take the `columns` of the new ones."""
        try:
            stored = self.columns_of(f"SELECT * FROM {table.sql}")
        except SparkError as error:
            if error.is_any(*NOT_FOUND):
                raise _damaged(table) from None
            raise
        if SchemaDiff.of(stored, columns).checked(self.context.spark, table).added and not may_grow:
            raise StateError("It now needs a column that the rows in its state do not have.", FULL_REFRESH)
        return stored


def watermark_of(watermarks: Sequence[int | None]) -> int | None:
    return None if None in watermarks else min((time for time in watermarks if time is not None), default=None)


def _damaged(table: TableName) -> StateError:
    return StateError(
        f"What it has loaded cannot be proved, because its state {table} is missing or changed.", FULL_REFRESH
    )
