"""A FROM clause, and its change as a sum of FROM clauses.

Each join in turn adds to the terms of the inputs before it, P. For an input R, and ' marking the rows that
meet the other side's change:

    inner               ΔP ⋈ R_new  +  P_old ⋈ ΔR
    left, semi, anti    ΔP ⋈ R_new  +  P_old' ⋈ R_new  -  P_old' ⋈ R_old
    right               P_new ⋈ ΔR  +  P_new ⋈ R_old'  -  P_old ⋈ R_old'
    full                the right join, and the anti join padded with NULLs

P_old ⋈ ΔR is left out if P_old is known to lack the keys of ΔR, as when new orders and their items come together.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.bounds import Bounds, find_bounds, is_none_within
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Node, Reads, any_of, require_sendable
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers

_KEYWORDS = {
    "first": "",
    "cross": "CROSS JOIN",
    "inner": "JOIN",
    "left": "LEFT JOIN",
    "right": "RIGHT JOIN",
    "full": "FULL JOIN",
    "semi": "LEFT SEMI JOIN",
    "anti": "LEFT ANTI JOIN",
}
INNER_KINDS = ("first", "cross", "inner")


@dataclass(frozen=True)
class Match:
    """An equality between a column of an input and one of an earlier input.

    The names are in lower case. It applies only if the two inputs do have such columns.
    """

    name: str
    earlier: int
    earlier_name: str


@dataclass(frozen=True)
class Input:
    """One relation of a FROM clause, and how it is joined to those before it."""

    # A string is SQL as it was written, alias included: VALUES, a table function or a lateral subquery.
    node: Node | str
    alias: str
    column_aliases: tuple[str, ...] = ()
    kind: str = "first"
    on: str = ""
    using: tuple[str, ...] = ()
    # Names, in lower case, that may be its columns and that the block equates with other columns.
    equated: frozenset[str] = frozenset()
    # Empty unless all the block's joins are inner ones.
    matches: tuple[Match, ...] = ()
    # Of a join in brackets, which has no node: its inputs, whose aliases the whole block sees.
    bracketed: tuple["Input", ...] = ()

    @property
    def tables(self) -> frozenset[TableName]:
        own = frozenset() if isinstance(self.node, str) else self.node.tables
        return own.union(*(each.tables for each in self.bracketed))

    def rows(self, reads: Reads, old: bool) -> str:
        if self.bracketed:
            return f"({from_clause(self.bracketed, reads, old)})"
        return self.node if isinstance(self.node, str) else self.named(self.node.rows(reads, old))

    def named(self, query: str, weighted: bool = False) -> str:
        """Return the query under this input's alias and column aliases."""
        names = (*self.column_aliases, WEIGHT) if weighted else self.column_aliases
        return f"({query}) AS {identifier(self.alias)}" + (f"({identifiers(names)})" if self.column_aliases else "")

    def joined(self, before: str, relation: str, kind: str | None = None) -> str:
        """Return the FROM clause `before`, joined to `relation` on this input's condition."""
        condition = f" ON {self.on}" if self.on else f" USING ({identifiers(self.using)})" if self.using else ""
        return f"{before}\n{_KEYWORDS[kind or self.kind]} {relation}{condition}" if before else relation


@dataclass(frozen=True)
class Term:
    """One FROM clause of the sum that makes up a change."""

    source: str
    # The change that it stems from.
    changes: Changes
    # The alias whose last column is the weight. With None, every row has `sign`.
    weighted: str | None = None
    sign: int = 1
    broadcast: str | None = None


def with_bracketed(inputs: Sequence[Input]) -> list[Input]:
    return [found for each in inputs for found in (each, *with_bracketed(each.bracketed))]


def from_clause(inputs: Sequence[Input], reads: Reads, old: bool) -> str:
    source = ""
    for each in inputs:
        source = each.joined(source, each.rows(reads, old))
    return source


def changed_sources(inputs: Sequence[Input], reads: Reads, hide_weight: bool, fence: bool) -> list[Term]:
    """Return the terms whose rows together are the change of a FROM clause.

    `hide_weight` is for a block that would see the extra column, as `struct(*)` does, and `fence` for one that selects
    a subquery.
    """
    terms: list[Term] = []
    changes = [None if isinstance(each.node, str) else each.node.changes(reads) for each in inputs]
    for index, (each, change) in enumerate(zip(inputs, changes, strict=True)):
        if change is not None and len(inputs) > 1 and not each.column_aliases:
            others = frozenset().union(*(other.tables for other in inputs if other is not each))
            bounds = find_bounds(reads, change, each.equated, others)
            meets_nothing = change.only_inserts and any(
                _had_none_within(
                    inputs[match.earlier], changes[match.earlier], match.earlier_name, bounds[match.name], reads
                )
                for match in each.matches
                if match.name in bounds
            )
            change = None if meets_nothing else _bounded(change, bounds)
        if change and fence and "UNION ALL" in change.sql:
            change = replace(change, sql=fenced(change.sql))
        inner = changed_sources(each.bracketed, reads, hide_weight, fence)
        if terms or change or inner:
            join = _BracketJoin if each.bracketed else _Join
            terms = list(join(inputs[:index], each, reads, change, hide_weight, inner).terms(terms))
            require_sendable(term.source for term in terms)
    return terms


def fenced(union: str) -> str:
    """Keep Spark from pushing a selected subquery into a union's branches, where it loses its outer columns."""
    # Nothing is pushed past a sample.
    return f"SELECT * FROM ({union}) TABLESAMPLE (100 PERCENT)"


def _bounded(change: Changes, bounds: Mapping[str, Bounds]) -> Changes:
    """Add a filter on the bounds. It removes no row, but Spark carries it across the join to the other tables."""
    tests = " AND ".join(ranges.contains(identifier(name)) for name, ranges in bounds.items())
    return replace(change, sql=f"SELECT * FROM ({change.sql}) AS bounded WHERE {tests}") if tests else change


def _had_none_within(each: Input, change: Changes | None, name: str, bounds: Bounds, reads: Reads) -> bool:
    """Return whether none of the input's old rows is within the bounds.

    That is likely enough to be worth a query only if the input has just grown.
    """
    if change is None or not change.only_inserts or change.joined or each.column_aliases:
        return False
    assert reads.probe is not None and not isinstance(each.node, str)
    types = [column.type for column in reads.probe.columns_of(change.sql) if column.name.lower() == name]
    # Spark converts values of different types to compare them, and may pad text.
    if types != [bounds.type] or bounds.type == "string":
        return False
    return is_none_within(reads.probe, each.node.rows(reads, old=True), bounds.contains(identifier(name)))


@dataclass(frozen=True)
class _Join:
    before: Sequence[Input]
    input: Input
    reads: Reads
    change: Changes | None
    hide_weight: bool
    # The change of a join in brackets.
    inner: Sequence[Term]

    def terms(self, earlier: list[Term]) -> Iterator[Term]:
        kind = self.input.kind
        if kind in INNER_KINDS:
            yield from self._extended(earlier, kind)
            for term in self._own_terms():
                yield replace(term, source=self.input.joined(self._left(old=True), term.source))
        elif kind in ("right", "full"):
            yield from self._keeping_right(earlier)
        else:
            yield from self._keeping_left(earlier, kind)
        if kind == "full":
            for term in self._keeping_left(earlier, "anti"):
                yield replace(term, source=self.input.joined(term.source, self._no_right_rows()))

    def _no_right_rows(self) -> str:
        return f"(SELECT * FROM {self._right(old=False)} WHERE false) AS {identifier(self.input.alias)}"

    def _left(self, old: bool) -> str:
        return from_clause(self.before, self.reads, old)

    def _right(self, old: bool) -> str:
        return self.input.rows(self.reads, old)

    def _extended(self, earlier: list[Term], kind: str) -> list[Term]:
        return [replace(term, source=self.input.joined(term.source, self._right(old=False), kind)) for term in earlier]

    def _own_terms(self) -> Iterator[Term]:
        """Yield the terms of the input's change alone, not yet joined."""
        change, alias = self.change, self.input.alias
        if change is None:
            return
        hinted = alias if change.broadcastable else None
        if not self.hide_weight:
            yield Term(self.input.named(change.sql, weighted=True), change, alias, broadcast=hinted)
            return
        signs = (1,) if change.only_inserts else (1, -1)
        for sign in signs:
            rows = f"SELECT * EXCEPT ({WEIGHT}) FROM ({change.sql}) AS signed WHERE {WEIGHT} = {sign}"
            yield Term(self.input.named(rows), change, sign=sign, broadcast=hinted)

    def _keeping_left(self, earlier: list[Term], kind: str) -> Iterator[Term]:
        yield from self._extended(earlier, kind)
        for affected, change in self._left_rows_met():
            for sign in (1, -1):
                source = self.input.joined(affected, self._right(old=sign < 0), kind)
                yield Term(source, replace(change, only_inserts=False), sign=sign)

    def _left_rows_met(self) -> Iterator[tuple[str, Changes]]:
        """Yield FROM clauses that together have each old left row which the input's change meets, once."""
        if self.change is not None:
            hint = "/*+ BROADCAST(met) */ " if self.change.broadcastable else ""
            changed = self.input.named(f"SELECT {hint}* FROM ({self.change.sql}) AS met", weighted=True)
            yield self.input.joined(self._left(old=True), changed, "semi"), self.change

    def _keeping_right(self, earlier: list[Term]) -> Iterator[Term]:
        for term in self._own_terms():
            yield replace(term, source=self._right_joined(self._left(old=False), term.source), broadcast=None)
        for affected, change in self._right_rows_met(earlier) if earlier else ():
            for sign in (1, -1):
                source = self._right_joined(self._left(old=sign < 0), affected)
                yield Term(source, replace(change, only_inserts=False), sign=sign)

    def _right_rows_met(self, earlier: list[Term]) -> Iterator[tuple[str, Changes]]:
        """Do the same for the input's old rows, and the change of those before it."""
        alias = identifier(self.input.alias)
        condition = self.input.on or " AND ".join(f"{n} = {alias}.{n}" for n in map(identifier, self.input.using))
        meets = any_of(f"EXISTS (SELECT 1 FROM {term.source} WHERE {condition})" for term in earlier)
        affected = f"(SELECT * FROM {self._right(old=True)} WHERE {meets}) AS {alias}"
        yield affected, Changes.derived("", [term.changes for term in earlier])

    def _right_joined(self, left: str, right: str) -> str:
        if self.input.kind == "full" and self.input.using:
            # A USING column comes from both sides in a full join, and from one in a right join.
            return self.input.joined(self.input.joined(left, right, "semi"), right)
        return self.input.joined(left, right, "right")


class _BracketJoin(_Join):
    """A join whose input is a join in brackets. No subquery may be put around that, as it would hide the aliases."""

    def _own_terms(self) -> Iterator[Term]:
        return (replace(term, source=f"({term.source})", broadcast=None) for term in self.inner)

    def _no_right_rows(self) -> str:
        return f"({self._right(old=False)[1:-1]} LEFT SEMI JOIN (SELECT 1) AS __lakeflow_nothing ON false)"

    def _left_rows_met(self) -> Iterator[tuple[str, Changes]]:
        return self._met(self._left(old=True), self._own_terms())

    def _right_rows_met(self, earlier: list[Term]) -> Iterator[tuple[str, Changes]]:
        relations = (replace(term, source=f"({term.source})") if self.before[1:] else term for term in earlier)
        return ((f"({rows})", change) for rows, change in self._met(self._right(old=True)[1:-1], relations))

    def _met(self, rows: str, terms: Iterable[Term]) -> Iterator[tuple[str, Changes]]:
        """Yield, for each term, the rows that meet it and none before it."""
        for term in terms:
            yield self.input.joined(rows, term.source, "semi"), term.changes
            rows = self.input.joined(rows, term.source, "anti")
