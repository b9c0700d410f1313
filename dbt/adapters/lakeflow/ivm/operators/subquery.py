"""EXISTS, IN and scalar subqueries, and which rows of the block around them their change can reach.

IN            the rows whose operands are among the subquery's changed rows, or for which a NULL matters
in a filter   the rows for which the filter's result changes
elsewhere     every row, if the subquery's value changes
correlated    the rows for which the change of its FROM and WHERE clauses is not empty
"""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.bounds import Bounds
from dbt.adapters.lakeflow.ivm.operators.parameters import Fill, Use, result_changes
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Node, Reads, any_of, part_names
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier

_EVERY_ROW = "every row depends on a subquery that changed"


@dataclass(frozen=True)
class Subquery:
    """An uncorrelated subquery, which is maintained like any other query."""

    node: Node

    @property
    def tables(self) -> frozenset[TableName]:
        return self.node.tables

    def value(self, reads: Reads, old: bool) -> str:
        return self.node.rows(reads, old)

    def within(self, column: str, bounds: Bounds) -> "Subquery":
        """`column` is any name for its one column."""
        return Subquery(Select.over(self.node, names=[column]).where(bounds.contains(column)))

    def affected(self, use: Use, reads: Reads, fill: Fill) -> Changes:
        if use.operands:
            change = self.node.changes(reads)
            assert change is not None
            return _meets(use, change) if use.evaluated_per_row else Changes("true", sweeping=_EVERY_ROW)
        if use.conjunct:
            return Changes(result_changes(use.conjunct, fill))
        new, old = fill(use.expression, False), fill(use.expression, True)
        return Changes(f"NOT (({new}) <=> ({old}))", sweeping=_EVERY_ROW)


def _meets(use: Use, change: Changes) -> Changes:
    """Return a condition for the rows whose IN may have another result after the change."""
    names = part_names(len(use.operands))
    changed = f"({change.sql}) AS changed({', '.join(names)}, {WEIGHT})"
    tests = [f"({', '.join(use.operands)}) IN (SELECT {', '.join(names)} FROM {changed})"]
    # Anywhere but on its own in a filter, as under NOT, it matters whether IN is false or NULL.
    if use.conjunct != use.expression:
        tests += [f"({operand}) IS NULL" for operand in use.operands]
        tests.append(f"EXISTS (SELECT 1 FROM {changed} WHERE {any_of(f'{name} IS NULL' for name in names)})")
    return replace(change, sql=any_of(tests))


@dataclass(frozen=True)
class Correlated:
    """A subquery that uses the outer row. Its result changes only if rows that pass its WHERE clause came or went."""

    query: Select
    # Its FROM and WHERE clauses.
    source: Select
    # Whether the same rows may give another result, as ties do, or only other last digits, as a sum of floats does.
    arbitrary: bool = False
    may_round: bool = False
    # Columns of its one input that its WHERE clause equates with a name from outside, each with that name's parts.
    equated: tuple[tuple[Column, tuple[str, ...]], ...] = ()

    @property
    def tables(self) -> frozenset[TableName]:
        return self.query.tables

    def value(self, reads: Reads, old: bool) -> str:
        return self.query.rows(reads, old)

    def within(self, column: str, bounds: Bounds) -> "Correlated":
        named = f"{identifier(self.query.inputs[0].alias)}.{identifier(column)}"
        return replace(self, query=self.query.where(bounds.contains(named)))

    def affected(self, use: Use, reads: Reads, fill: Fill) -> Changes:
        elsewhere = [inner for inner in self.query.uses if inner not in self.source.uses]
        if not use.evaluated_per_row or any(reads.changed(inner.parameter.tables) for inner in elsewhere):
            return Changes("true", sweeping=_EVERY_ROW)
        terms = self.source.selecting("1").terms(reads)
        return Changes.derived(any_of(f"EXISTS ({term.sql})" for term in terms), terms)
