"""What a model remembers of the rows that were erased from it, so that they stay out. It holds only hashes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from dbt.adapters.lakeflow.cdc.events import SEQUENCE
from dbt.adapters.lakeflow.cdc.sequences import parsed
from dbt.adapters.lakeflow.checkpoint.side_status import ERASURES, JOURNAL, QUARANTINE
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.lineage import Lineage
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name, renamed
from dbt.adapters.lakeflow.sql.parsing import render
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal, subquery
from dbt.adapters.lakeflow.sql.row_hashes import (
    Renames,
    earlier_hash,
    hashed,
    hashed_from_text,
    hashed_to_text,
    is_among,
    row_hash,
)
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.streaming.deduplication import Sameness
from dbt.adapters.lakeflow.streaming.operators.base import COMPETES
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.guard import allow_data_loss
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import TextEnum, counted


class Scope(TextEnum):
    """What a hash is taken over, and so which rows it stands for."""

    # All the values of a row. The same row is never loaded again.
    ROW = "row"
    # A key of `apply_changes`. Its events up to the last that was erased are never applied again.
    KEY = "key"
    # The columns that the condition named. It keeps rows out only where old input is read again, since a new row with
    # these values is a new fact.
    CONDITION = "condition"
    # The same in a model whose input has lost the rows too. It only shows that they need not be found again.
    FOLLOWED = "followed"
    # All the values of a row in a state.
    STATE = "state"
    # The key of `deduplicate_by` with the condition's columns. A row that the erased one would have kept out stays out.
    DUPLICATE = "duplicate"


FOR_NEW_INPUT = (Scope.ROW, Scope.KEY, Scope.DUPLICATE)
_FOR_HELD_ROWS = (*FOR_NEW_INPUT, Scope.CONDITION, Scope.FOLLOWED)


@dataclass(frozen=True)
class Marks:
    """Writes the rows by which a model remembers one erasure."""

    erasure: str
    context: Context

    def of(self, scope: Scope, rows: str, columns: Sequence[Column], up_to: str = "NULL") -> str:
        """Return a query for what is remembered of these rows. `up_to` is SQL for a sequence value or a time."""
        layout = literal(hashed_to_text(hashed(columns), self.context.renames))
        names = [column.name for column in columns]
        definition = literal(definition_of(self.context.model.sql, names, self.context.renames))
        return f"""SELECT DISTINCT {literal(self.erasure)} AS erasure, {literal(scope.value)} AS scope,
  {layout} AS hashed_columns, {row_hash(hashed(columns), columns)} AS hash, CAST({up_to} AS string) AS up_to,
  {definition} AS definition, 0L AS erased
FROM {subquery(rows)}"""

    def mention(self, erased: int) -> str:
        """Return a query for the row by which a model knows of the erasure, and of how many rows that took."""
        return f"""SELECT {literal(self.erasure)} AS erasure, string(NULL) AS scope, string(NULL) AS hashed_columns,
  bigint(NULL) AS hash, string(NULL) AS up_to, string(NULL) AS definition, {erased}L AS erased"""


@dataclass(frozen=True)
class Erasures:
    spark: Spark
    # None if nothing was ever erased.
    table: TableName | None
    renames: Renames
    model: ModelSpec

    @classmethod
    def of(cls, context: Context) -> "Erasures":
        table = context.side_table(ERASURES) or context.former_table(ERASURES)
        return cls(context.spark, table, context.renames, context.model)

    @cached_property
    def ids(self) -> set[str]:
        return {id_ for (id_,) in self._distinct("erasure")}

    def rows_taken_by(self, ids: Collection[str | None]) -> int:
        return sum(erased for id_, erased in self._totals if id_ in ids)

    def has(self, scope: Scope) -> bool:
        return any(own == scope for own, _ in self._layouts)

    def covers(self, columns: Sequence[Column], scopes: Sequence[Scope] = _FOR_HELD_ROWS) -> str:
        """Return a condition, never NULL, for the rows with these columns that a hash of these scopes stands for."""
        tests = []
        for scope, text in self._layouts:
            if scope not in scopes:
                continue
            own = earlier_hash(hashed_from_text(text, self.renames), columns)
            if scope == Scope.KEY:
                up_to = parsed("up_to", by_name(columns)[SEQUENCE].tree)
                keys = f"SELECT hash AS __lakeflow_key, {up_to} AS __lakeflow_up_to FROM {self._of(scope, text)}"
                is_erased = f"__lakeflow_key = {own} AND __lakeflow_up_to >= {SEQUENCE}"
                tests.append(f"EXISTS (SELECT 1 FROM ({keys}) WHERE {is_erased})")
            elif scope == Scope.DUPLICATE:
                tests.append(self._is_duplicate(own, text, columns))
            else:
                tests.append(is_among(own, f"SELECT hash FROM {self._of(scope, text)}"))
        return _any(tests)

    def may_be_erased(self, columns: Sequence[Column], rows: str, read: Sequence[Column], held: Sequence[str]) -> str:
        """Return a condition for the rows with these columns that old input cannot tell from erased ones.

        `rows` are all that input, in the columns `read`. Those among them that share their values in the condition's
        columns with erased rows are later facts, if the `held` queries have as many.
        """
        tests, unknown = [], f"SELECT * FROM {subquery(rows)} WHERE NOT {self.covers(read, FOR_NEW_INPUT)}"
        for scope, text in self._layouts:
            if scope == Scope.CONDITION:
                then = hashed_from_text(text, self.renames)
                own = earlier_hash(then, columns)
                later = (f"SELECT {earlier_hash(then, self.spark.columns_of(each))} FROM ({each})" for each in held)
                surplus = " EXCEPT ALL ".join((f"SELECT {earlier_hash(then, read)} FROM ({unknown})", *later))
                tests.append(is_among(own, f"SELECT hash FROM {self._of(scope, text)} INTERSECT ({surplus})"))
        return _any(tests)

    def refuse_blindness(self, context: Context, columns: Sequence[Column]) -> None:
        """Stop reading old input again if an edit has touched the columns by which erased rows are known."""
        # Leave to lose rows is given for other causes too, and is no leave to bring erased ones back.
        if context.model.has_erased_input:
            return
        for scope, text, definition in self._distinct("scope, hashed_columns, definition"):
            names = [name for name, _ in hashed_from_text(text, self.renames)] if scope == Scope.CONDITION else []
            is_absent = any(name.lower() not in by_name(columns) for name in names)
            if is_absent or (names and definition != definition_of(context.model.sql, names, self.renames)):
                raise StateError(
                    f"It knows the rows that it has erased by {identifiers(names)}, and an edit has changed that, so "
                    "they could come back. Nothing was changed.",
                    "If you renamed a column, give it `renamed_from` and run the model first. Otherwise erase them "
                    f"from its input too, and add --vars '{{lakeflow_input_is_erased: [{context.model.name}]}}'.",
                )

    def covers_successors(self, columns: Sequence[Column], rows: str, held: Sequence[Column], are_erased: bool) -> str:
        """Return a condition for the rows that would take the place of erased ones, though their values differ.

        `rows` have the `held` columns, and are those whose places are taken: all that `are_erased`, or else all others.
        """
        tests = []
        for scope, text in self._layouts:
            if scope == Scope.CONDITION:
                own, theirs = (earlier_hash(hashed_from_text(text, self.renames), each) for each in (columns, held))
                operator = "INTERSECT" if are_erased else "EXCEPT"
                erased = f"SELECT hash FROM {self._of(scope, text)}"
                tests.append(is_among(own, f"{erased} {operator} SELECT {theirs} FROM ({rows})"))
        return _any(tests)

    def _is_duplicate(self, own: str, text: str, columns: Sequence[Column]) -> str:
        """Return a condition for the rows that the model, as it is now, would take for duplicates of erased ones."""
        same, marked = Sameness.of(self.model), {name.lower() for name, _ in hashed_from_text(text, self.renames)}
        if same is None or not marked.issuperset(map(str.lower, same.keys)):
            return "false"
        if same.time and same.time.name not in by_name(columns):
            return "false"
        marks = (
            f"SELECT hash AS __lakeflow_mark, bigint(up_to) AS __lakeflow_up_to FROM {self._of(Scope.DUPLICATE, text)}"
        )
        is_in_time = f"(__lakeflow_up_to < {same.micros}) IS NOT TRUE"
        return f"EXISTS (SELECT 1 FROM ({marks}) WHERE __lakeflow_mark = {own} AND {is_in_time})"

    @cached_property
    def _layouts(self) -> list[tuple[str, str]]:
        return sorted((scope, text) for scope, text in self._distinct("scope, hashed_columns") if scope)

    @cached_property
    def _totals(self) -> list[tuple[Any, ...]]:
        assert self.table is not None
        return self.spark.execute(f"SELECT erasure, sum(erased) FROM {self.table.sql} GROUP BY erasure").rows

    def _distinct(self, items: str) -> list[tuple[Any, ...]]:
        return self.spark.execute(f"SELECT DISTINCT {items} FROM {self.table.sql}").rows if self.table else []

    def _of(self, scope: str, text: str) -> str:
        assert self.table is not None
        return f"{self.table.sql} WHERE scope = {literal(scope)} AND hashed_columns = {literal(text)}"


def definition_of(sql: str, names: Sequence[str], renames: Renames) -> str:
    """Return a fingerprint of the expressions from which a query computes these columns. A declared rename is none."""

    def is_renamed(value: exp.Expr, name: str) -> bool:
        return isinstance(value, exp.Column) and renamed([value.name], renames)[0].lower() == name.lower()

    lineage = Lineage(sql)
    computed = (each for name in names for each in lineage.definitions(name) if not is_renamed(each, name))
    return fingerprint(sorted(render(each) for each in computed))


def _any(tests: Sequence[str]) -> str:
    return f"({' OR '.join(tests)})" if tests else "false"


def without_erased(transaction: Transaction, query: str, columns: Sequence[Column]) -> tuple[str, int | None]:
    """Return the rows of an update less the erased ones, and the number of those. Stop a rebuild that has any."""
    context, erasures = transaction.context, Erasures.of(transaction.context)
    if erasures.table is None:
        return query, None
    is_erased = erasures.covers(columns, FOR_NEW_INPUT)
    if context.rebuild:
        erasures.refuse_blindness(context, columns)
        is_erased = f"({is_erased} OR {erasures.may_be_erased(columns, query, columns, _held_before_rebuild(context))})"
    count = context.spark.count(f"SELECT 1 FROM {subquery(query)} WHERE {is_erased}")
    take_over_erasures(transaction)
    if context.rebuild and count and not context.model.allow_data_loss:
        raise StateError(
            f"A full refresh would bring back {counted(count, 'row')} that it has erased. Nothing was changed.",
            "If they are new input, run it without --full-refresh first. Otherwise erase them from its input too. To "
            "rebuild it without them, and without any later rows that the condition's columns cannot tell from them, "
            f"{allow_data_loss(context.model.name)}.",
        )
    return (f"SELECT * FROM {subquery(query)} WHERE NOT {is_erased}", count) if count else (query, None)


def without_erased_state(context: Context, rows: str) -> str:
    """Return the rows that a stateful operator gets, less those that were erased from a state, and their duplicates."""
    erasures = Erasures.of(context)
    if not (erasures.has(Scope.STATE) or erasures.has(Scope.DUPLICATE)):
        return rows
    columns = context.spark.columns_of(rows)
    scopes = [Scope.STATE, Scope.DUPLICATE] if COMPETES in by_name(columns) else [Scope.STATE]
    return f"SELECT * FROM {subquery(rows)} WHERE NOT {erasures.covers(columns, scopes)}"


def take_over_erasures(transaction: Transaction) -> None:
    """Have a model that does not go on from its last checkpoint remember that one's erasures all the same."""
    if table := transaction.context.former_table(ERASURES):
        transaction.enqueue_replacement(ERASURES, transaction.outbox_of_query("work", f"SELECT * FROM {table.sql}"))


def _held_before_rebuild(context: Context) -> list[str]:
    tables = (context.former_table(JOURNAL) or context.model.table, context.former_table(QUARANTINE))
    return [f"SELECT * FROM {table.sql}" for table in tables if table]
