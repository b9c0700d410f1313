"""Links: equalities between a column of a block and one of its subquery, by which a range of one holds for the other.

Spark carries a filter across a join, but not into a subquery, which would therefore read all of its table.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, cast

from dbt.adapters.lakeflow.ivm.bounds import Bounds, find_bounds, is_worth_skipping
from dbt.adapters.lakeflow.ivm.operators.join import Input
from dbt.adapters.lakeflow.ivm.operators.parameters import Parameter, Use
from dbt.adapters.lakeflow.ivm.plan import Changes, Node, Reads, union_all
from dbt.adapters.lakeflow.sql.quoting import identifier

KEY = "__lakeflow_linked"


class Narrowable(Parameter, Protocol):
    def within(self, column: str, bounds: Bounds) -> "Narrowable":
        """Return the subquery over only the rows that have this column within the bounds."""


@dataclass(frozen=True)
class Link:
    token: str
    # The block's input that has the column, and the column's name there.
    input: Input
    name: str
    # The subquery's column, by which `within` knows it.
    inner: str
    # Each side's values, as the one column KEY.
    outer_keys: Node
    inner_keys: Node

    @property
    def outer(self) -> str:
        return f"{identifier(self.input.alias)}.{identifier(self.name)}"

    def is_narrow(self, reads: Reads) -> bool:
        """Whether the keys that have changed on both sides are known to lie in few of the files."""
        is_large = is_worth_skipping(reads, self.inner_keys.tables)
        return is_large and all(reads.has_narrow_change(keys, KEY) for keys in (self.outer_keys, self.inner_keys))


def usable(links: Iterable[Link], uses: Sequence[Use]) -> list[Link]:
    """Pick the links of subqueries that stand in one place alone, where they see the rows that WHERE sees."""
    places = {(use.token, use.expression, use.conjunct, use.evaluated_per_row) for use in uses}
    tokens = [token for token, *_ in places]
    per_row = {use.token for use in uses if use.evaluated_per_row}
    return [link for link in links if tokens.count(link.token) == 1 and link.token in per_row]


def bounds_of_changed(links: Sequence[Link], tokens: set[str], reads: Reads) -> tuple[Link, Bounds] | None:
    """Return the bounds of a column of the block, outside which these subqueries' changes affect no row."""
    for link in links:
        alike = {other.token: other for other in links if other.outer == link.outer and other.token in tokens}
        if alike.keys() == tokens:
            changes = [change for each in alike.values() if (change := each.inner_keys.changes(reads))]
            keys = Changes.derived(union_all(list(dict.fromkeys(change.sql for change in changes))), changes)
            met = link.input.tables.union(*(each.inner_keys.tables for each in alike.values()))
            bounds = {} if keys.joined else find_bounds(reads, keys, [KEY], met)
            return (link, bounds[KEY]) if bounds else None
    return None


def narrowed(use: Use, links: Iterable[Link], bounds: Bounds) -> Use:
    """Give the bounds to a use's subquery, if one of these links is its own."""
    for link in links:
        if link.token == use.token:
            use = replace(use, parameter=cast(Narrowable, use.parameter).within(link.inner, bounds))
    return use
