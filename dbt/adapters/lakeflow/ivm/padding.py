"""Preserve the meaning of char(n) columns.

Spark pads a value that is compared with one, but only while it is a bare column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Step, part_names, union_all
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood


@dataclass(frozen=True)
class Padding:
    """Finds char(n) columns, and refuses the rewrites that would change how they compare."""

    # Asks Spark for a query's columns as a table made from it would have them. Nothing quicker shows char(n).
    describe: Callable[[str], Sequence[Column]] = lambda _: ()
    # A query for each table that the view reads.
    sources: Sequence[str] = ()

    @cached_property
    def is_in_sources(self) -> bool:
        return any(column.is_padded for source in self.sources for column in self.describe(source))

    def require_alike(self, branches: Sequence[str], width: int) -> None:
        """Refuse a set operation whose branches differ in their char(n) columns.

        Spark pads its comparisons by the first branch, and a change may come from any.
        """
        names = ", ".join(part_names(width))
        described = (self.describe(f"SELECT * FROM ({branch}) AS branch({names})") for branch in branches)
        if len({tuple(each.type if each.is_padded else "" for each in columns) for columns in described}) > 1:
            raise NotUnderstood("a set operation over a char(n) column and other text")

    def require_none(self, query: str, construct: str) -> None:
        """Refuse a construct whose rewrite would turn these columns into expressions, if one is a char(n)."""
        if self.is_in_sources and any(column.is_padded for column in self.describe(query)):
            raise NotUnderstood(f"{construct} over a char(n) column")

    def in_types_of(self, stored: str, step: Step) -> Step:
        """Give a stage's next rows the types of its stored ones. A union has the types of its first branch."""
        if not self.is_in_sources:
            return step
        return replace(step, sql=union_all([f"SELECT *, 0 AS {WEIGHT} FROM ({stored}) WHERE false", step.sql]))
