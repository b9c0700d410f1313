"""A FROM clause, and its change as a sum of FROM clauses.

Each join in turn adds to the terms of the inputs before it, P. For an input R, and ' marking the rows that
meet the other side's change:

    inner               ΔP ⋈ R_new  +  P_old ⋈ ΔR
    left, semi, anti    ΔP ⋈ R_new  +  P_old' ⋈ R_new  -  P_old' ⋈ R_old
    right               P_new ⋈ ΔR  +  P_new ⋈ R_old'  -  P_old ⋈ R_old'
    full                the right join, and the anti join padded with NULLs

P_old ⋈ ΔR is left out if P_old is known to lack the keys of ΔR, as when new orders and their items come together.
"""

from collections.abc import Iterator, Mapping, Sequence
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

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset() if isinstance(self.node, str) else self.node.tables

    def rows(self, reads: Reads, old: bool) -> str:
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
            # Spark would push the subquery into the union's branches, where it loses its outer columns. Nothing is
            # pushed past a sample.
            change = replace(change, sql=f"SELECT * FROM ({change.sql}) TABLESAMPLE (100 PERCENT)")
        if terms or change:
            terms = list(_Join(inputs[:index], each, reads, change, hide_weight).terms(terms))
            require_sendable(term.source for term in terms)
    return terms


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
            nothing = f"(SELECT * FROM {self._right(old=False)} WHERE false) AS {identifier(self.input.alias)}"
            for term in self._keeping_left(earlier, "anti"):
                yield replace(term, source=self.input.joined(term.source, nothing))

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
        if self.change is None:
            return
        hint = "/*+ BROADCAST(met) */ " if self.change.broadcastable else ""
        changed = self.input.named(f"SELECT {hint}* FROM ({self.change.sql}) AS met", weighted=True)
        affected = self.input.joined(self._left(old=True), changed, "semi")
        for sign in (1, -1):
            source = self.input.joined(affected, self._right(old=sign < 0), kind)
            yield Term(source, replace(self.change, only_inserts=False), sign=sign)

    def _keeping_right(self, earlier: list[Term]) -> Iterator[Term]:
        for term in self._own_terms():
            yield replace(term, source=self._right_joined(self._left(old=False), term.source), broadcast=None)
        if not earlier:
            return
        alias = identifier(self.input.alias)
        condition = self.input.on or " AND ".join(f"{n} = {alias}.{n}" for n in map(identifier, self.input.using))
        meets = any_of(f"EXISTS (SELECT 1 FROM {term.source} WHERE {condition})" for term in earlier)
        affected = f"(SELECT * FROM {self._right(old=True)} WHERE {meets}) AS {alias}"
        change = replace(Changes.derived("", [term.changes for term in earlier]), only_inserts=False)
        for sign in (1, -1):
            yield Term(self._right_joined(self._left(old=sign < 0), affected), change, sign=sign)

    def _right_joined(self, left: str, right: str) -> str:
        if self.input.kind == "full" and self.input.using:
            # A USING column comes from both sides in a full join, and from one in a right join.
            return self.input.joined(self.input.joined(left, right, "semi"), right)
        return self.input.joined(left, right, "right")
