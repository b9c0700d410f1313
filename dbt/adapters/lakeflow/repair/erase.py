"""Erase rows from one model: from its table, its quarantine, its journal and its state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.events import END_AT, EVENT_KIND, SEQUENCE, START_AT, TRUNCATE
from dbt.adapters.lakeflow.cdc.sequences import as_text
from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause, Correction
from dbt.adapters.lakeflow.checkpoint.outbox import Content
from dbt.adapters.lakeflow.checkpoint.quarantine import ROW_ID
from dbt.adapters.lakeflow.checkpoint.side_status import ERASURES, JOURNAL, LEDGER, STATE
from dbt.adapters.lakeflow.checkpoint.state import FlowState, ModelState, StageTable
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.expectations.enforcement import stored_once
from dbt.adapters.lakeflow.expectations.quarantine import enqueue_quarantine_change
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.plan import Changes
from dbt.adapters.lakeflow.ivm.rows import netted
from dbt.adapters.lakeflow.materializations.corrections.change import Change
from dbt.adapters.lakeflow.materializations.corrections.erasures import Erasures, Marks, Scope
from dbt.adapters.lakeflow.materializations.corrections.file_rows import relist
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.repair.conditions import Condition, conceal, values_of
from dbt.adapters.lakeflow.repair.left_out import LeftOut, left_out_rows
from dbt.adapters.lakeflow.repair.targets import built_state
from dbt.adapters.lakeflow.sources.delta.changes import padded
from dbt.adapters.lakeflow.sql.lineage import Lineage
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name, conformed_items
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, same_values, subquery
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens
from dbt.adapters.lakeflow.streaming.deduplication import Sameness
from dbt.adapters.lakeflow.streaming.operators.base import BOOKKEEPING, MATCHED
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh, RowChanges
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import counted


class OutOfReach(ConfigError):
    """A condition cannot pick the rows in a model's state."""


@dataclass(frozen=True)
class EraseRequest:
    # The table that the user has named.
    table: TableName
    text: str
    # For a model downstream: its column for each name in the condition.
    columns: Mapping[str, str] | None = None
    # Whether all that it reads loses the rows too, so that it need not keep them out itself.
    has_clean_input: bool = False

    @property
    def id(self) -> str:
        return fingerprint(str(self.table), normalized_tokens(self.text))


@dataclass(frozen=True, kw_only=True)
class Erase(Plan):
    request: EraseRequest
    holdings: Holdings
    condition: Condition
    # A query for the held rows that go. For `apply_changes`, these are all the rows of some keys.
    rows: str
    keys: str | None
    # By where they are, how many go.
    counts: Mapping[str, int]
    # Once their keys are free, only a mark keeps these out.
    left_out: LeftOut

    @property
    def total(self) -> int:
        return sum(self.counts.values()) + self.left_out.count

    @property
    def _marks(self) -> Marks:
        return Marks(self.request.id, self.holdings.context)

    def notes(self) -> list[str]:
        notes = [f"It takes {counted(n, 'row')} out of its {place}." for place, n in self.counts.items() if n]
        if self.left_out.is_unknown:
            notes.append("It cannot read its input again, to remember the duplicates that it has left out.")
        elif self.left_out.count:
            notes.append(f"It also keeps out {counted(self.left_out.count, 'row')} of its input that it never stored.")
        return notes

    def execute(self, transaction: Transaction) -> Outcome:
        if self.refresh is Refresh.NO_OP:
            return Outcome.idle(self.reason)
        gone = f"SELECT * FROM {transaction.store('work', self.rows).sql}"
        state, correction = self._state_without(transaction), Correction("erase", self.request.id)
        remembered = [self._marks.mention(self.counts["table"] + self.counts["quarantine"]), *self._marks_of_state()]
        if self.keys is None:
            written = self._erase_rows(transaction, gone, remembered, state, correction)
        else:
            transaction.correction = correction
            written = self._erase_keys(transaction, gone, remembered, state)
        return Outcome(self.refresh, "erase", self.reason, written)

    def _marks_of_input(self, rows: str, gone: str, known_by: Sequence[Column]) -> list[str]:
        """Return the marks by which these `rows` are never loaded again, and all that are `gone` not read again."""
        if self.request.has_clean_input:
            return [self._marks.of(Scope.FOLLOWED, gone, known_by)] if known_by else []
        steady = [c for c in self.holdings.steady_columns or self.holdings.columns if c.name not in (START_AT, END_AT)]
        marks = [self._marks.of(Scope.ROW, rows, steady)]
        return [*marks, self._marks.of(Scope.CONDITION, gone, known_by)] if known_by else marks

    def _marks_of_duplicates(self, rows: str, known_by: Sequence[Column]) -> list[str]:
        """Return the marks that keep out the duplicates of these rows which are yet to come, and meet the condition."""
        same = Sameness.of(self.holdings.context.model)
        names = {key.lower() for key in same.keys} if same else set()
        # Where the key is who was erased, they could otherwise never come back.
        if same is None or names <= by_name(known_by).keys():
            return []
        columns = [c for c in self.holdings.columns if c.name.lower() in names or c in known_by]
        return [self._marks.of(Scope.DUPLICATE, rows, columns, same.until)]

    def _marks_of_state(self) -> list[str]:
        context, marks = self.holdings.context, list[str]()
        if not self.counts["state"] or self.request.has_clean_input:
            return marks
        for table in _state_tables(context, built_state(context)):
            rows = f"SELECT * FROM {table.sql}"
            columns = [column for column in context.spark.columns_of(rows) if column.name not in BOOKKEEPING]
            marks.append(self._marks.of(Scope.STATE, self.condition.matching(rows), columns))
        return marks

    def _erase_rows(
        self, transaction: Transaction, gone: str, remembered: list[str], state: ModelState, correction: Correction
    ) -> RowChanges:
        columns = _named_by(self.condition, self.holdings.columns)
        remembered = [*remembered, *self._marks_of_duplicates(self.holdings.kept_among(gone), columns)]
        if self.left_out.count:
            unstored = stored_once(transaction, self.left_out.query)
            remembered = [*remembered, *self._marks_of_input(unstored, unstored, columns)]
        _remember(transaction, [*remembered, *self._marks_of_input(gone, gone, columns)])
        relist(transaction, self.holdings, gone)
        return Change.of(transaction, self.holdings, gone).commit(transaction, state, Cause.REPAIR, correction)

    def _erase_keys(self, transaction: Transaction, gone: str, remembered: list[str], state: ModelState) -> RowChanges:
        context, key_columns = transaction.context, _key_columns(self.holdings)
        keys, names = f"SELECT * FROM {transaction.store('work', self.keys or '').sql}", [c.name for c in key_columns]
        unordered, spec = gone, context.model.changes
        if journal := context.side_table(JOURNAL):
            columns, events = context.spark.columns_of(f"SELECT * FROM {journal.sql}"), _events_of(journal, keys, names)
            change = transaction.outbox_of_query("outbox", netted(Changes(f"SELECT *, -1 FROM ({events})"), columns))
            transaction.enqueue(JOURNAL, replace(change, content=Content.SIGNED))
            items = conformed_items(key_columns, columns)
            last = f"SELECT {items}, max({SEQUENCE}) AS {SEQUENCE} FROM ({events}) GROUP BY {identifiers(names)}"
            up_to = as_text(SEQUENCE, by_name(columns)[SEQUENCE].tree)
            remembered.append(self._marks.of(Scope.KEY, last, key_columns, up_to))
            # A newer event with the same values is a new fact, and the key's mark covers the older ones.
            if spec and spec.sequence_by:
                is_marked = f"{same_values(names, 'held', 'marked')} AND held.{ROW_ID} IS NULL"
                unordered = f"SELECT * FROM ({gone}) AS held LEFT ANTI JOIN ({last}) AS marked ON {is_marked}"
            if context.side_table(LEDGER):
                relist(transaction, Holdings(context, TypedRows(events, columns), SchemaDiff.of(columns, ())), events)
        _remember(transaction, [*remembered, *self._marks_of_input(unordered, keys, key_columns)])
        enqueue_quarantine_change(transaction, self.holdings.quarantined_among(gone), None)
        statement = f"""MERGE INTO {context.model.table.sql} AS target USING ({keys}) AS source
ON {same_values(names, "target", "source")} WHEN MATCHED THEN DELETE"""
        return transaction.write(statement, state, Cause.REPAIR)

    def _state_without(self, transaction: Transaction) -> ModelState:
        context, state = transaction.context, built_state(transaction.context)
        spark, condition = context.spark, self.condition
        if not self.counts["state"]:
            return state
        for role, table in _growing_states(context).items():
            rows = f"SELECT * FROM {table.sql}"
            change = netted(Changes(f"SELECT *, -1 FROM ({condition.matching(rows)})"), spark.columns_of(rows))
            transaction.enqueue(role, replace(transaction.outbox_of_query("outbox", change), content=Content.SIGNED))

        def without(stage: StageTable) -> StageTable:
            table = transaction.store("state", condition.matching(f"SELECT * FROM {TableName(stage.name).sql}", False))
            return StageTable(table.parts, spark.count(f"SELECT 1 FROM {table.sql}"))

        flows: list[FlowState] = [
            replace(flow, tables={name: without(stage) if stage.rows else stage for name, stage in flow.tables.items()})
            for flow in state.flows.stateful
        ]
        return replace(state, flows=replace(state.flows, stateful=flows))


def plan_erase(request: EraseRequest, context: Context) -> Erase:
    spark = context.spark
    state = built_state(context)
    conceal(spark, request.text)
    stored = TypedRows(f"SELECT * FROM {context.stored_version}", context.stored_columns)
    holdings = Holdings(context, stored, SchemaDiff.of(stored.columns, ()))
    condition = _condition(request, holdings)
    conceal(spark, condition.sql)
    rows, keys, in_journal = condition.matching(holdings.held), None, 0
    if context.model.changes:
        keys, names = _keys(holdings, condition), [column.name for column in _key_columns(holdings)]
        others = f"({condition.matching(holdings.held, holds=False)}) AS held"
        rows += (
            f" UNION ALL SELECT * FROM {others} LEFT SEMI JOIN ({keys}) AS keys ON {same_values(names, 'held', 'keys')}"
        )
        journal = context.side_table(JOURNAL)
        in_journal = spark.count(_events_of(journal, keys, names)) if journal else 0
    kept, quarantined = spark.row(f"SELECT count_if({ROW_ID} IS NULL), count({ROW_ID}) FROM ({rows})")
    in_state = sum(_count_in_state(context, condition, table) for table in _state_tables(context, state))
    counts = {"table": kept, "quarantine": quarantined, "journal": in_journal, "state": in_state}
    left_out = LeftOut() if request.has_clean_input else left_out_rows(holdings, condition)
    has_work = any(counts.values()) or left_out.count or request.id not in Erasures.of(context).ids
    return Erase(
        refresh=Refresh.INCREMENTAL if has_work else Refresh.NO_OP,
        reason=f"erase {counted(kept + quarantined, 'row')}" if has_work else "they are already erased",
        technique="erase",
        request=request,
        holdings=holdings,
        condition=condition,
        rows=rows,
        keys=keys,
        counts=counts,
        left_out=left_out,
    )


def _condition(request: EraseRequest, holdings: Holdings) -> Condition:
    spark = holdings.context.spark
    if request.columns is None:
        return Condition.checked(spark, request.text, values_of(holdings.columns), holdings.held)
    values = {name: identifier(own) for name, own in request.columns.items()}
    # A row that an outer join has padded comes from no row upstream.
    has_values = " OR ".join(f"{identifier(name)} IS NOT NULL" for name in values)
    return Condition.checked(spark, f"{subquery(request.text)} AND ({has_values})", values, holdings.held)


def _named_by(condition: Condition, columns: Sequence[Column]) -> list[Column]:
    named = {condition.values[name] for name in condition.names}
    return [column for column in columns if column.sql in named]


def _key_columns(holdings: Holdings) -> list[Column]:
    spec = holdings.context.model.changes
    return [column for column in holdings.columns if spec and spec.is_key(column.name)]


def _keys(holdings: Holdings, condition: Condition) -> str:
    """Return a query for the keys of which a row, an event or a quarantined event meets the condition."""
    context, names = holdings.context, [column.name for column in _key_columns(holdings)]
    # In a quarantine, NULL may stand for a value that did not fit.
    has_key = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in names)
    found = [f"({condition.matching(holdings.held)}) WHERE {ROW_ID} IS NULL OR {has_key}"]
    if journal := context.side_table(JOURNAL):
        events = f"SELECT * FROM {journal.sql} WHERE {EVENT_KIND} <> {TRUNCATE}"
        values = [column for column in holdings.columns if column.name not in (START_AT, END_AT)]
        # A condition on the interval is one on versions, which an event is not.
        if {START_AT.lower(), END_AT.lower()}.isdisjoint(condition.names):
            found.append(f"({condition.matching(padded(context.spark, events, values))})")
    return " UNION ".join(f"SELECT DISTINCT {identifiers(names)} FROM {rows}" for rows in found)


def _events_of(journal: TableName, keys: str, names: Sequence[str]) -> str:
    return f"""SELECT * FROM {journal.sql} AS event
LEFT SEMI JOIN ({keys}) AS keys ON {same_values(names, "event", "keys")}
WHERE {EVENT_KIND} <> {TRUNCATE}"""


def _growing_states(context: Context) -> dict[str, TableName]:
    sides = context.last.side_tables if context.last else {}
    return {role: TableName(side.name) for role, side in sides.items() if role.startswith(STATE)}


def _state_tables(context: Context, state: ModelState) -> list[TableName]:
    stages = (TableName(stage.name) for stage in state.stage_tables if stage.rows)
    return [*_growing_states(context).values(), *stages]


def _count_in_state(context: Context, condition: Condition, table: TableName) -> int:
    """Count the rows of a state that go. It holds an operator's input, in which a name may stand for another value."""
    rows, lineage = f"SELECT * FROM {table.sql}", Lineage(context.model.sql)
    own = by_name(context.spark.columns_of(rows))
    named = [column.name for column in _named_by(condition, context.stored_columns)]
    is_output = own.keys() == by_name(context.stored_columns).keys()
    is_passed_on = MATCHED not in own and all(name.lower() in own and not lineage.definitions(name) for name in named)
    if not (is_output or is_passed_on):
        raise OutOfReach(
            "The columns of --where cannot pick the rows that its state holds.",
            "Erase them from the model that it reads, or name columns that it passes on as they are.",
        )
    return context.spark.count(condition.matching(rows))


def _remember(transaction: Transaction, marks: Sequence[str]) -> None:
    transaction.enqueue(ERASURES, transaction.outbox_of_query("outbox", "\nUNION ALL\n".join(marks)))
