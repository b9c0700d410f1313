"""The relational plan: each node gives SQL for its rows, and for how they changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from dbt.adapters.lakeflow.sql.names import TableName

# The last column of a change: 1 for a row that came, -1 for a row that went.
WEIGHT = "__lakeflow_weight"


@dataclass(frozen=True)
class Read:
    """Queries for one table as it is at its pin, as it was at the last refresh, and for the difference."""

    new: str
    old: str = ""
    changes: str | None = None
    only_inserts: bool = True
    # Whether the change is small enough to broadcast. Spark has no size estimate for a change feed.
    small: bool = False


Reads = Mapping[TableName, Read]


class Node(Protocol):
    @property
    def tables(self) -> frozenset[TableName]: ...

    @property
    def joins(self) -> bool:
        """Whether its change is computed from whole tables, and not from their changes alone."""

    def rows(self, reads: Reads, old: bool = False) -> str: ...

    def changes(self, reads: Reads) -> str | None:
        """The node's columns and WEIGHT; None when nothing beneath it changed."""


@dataclass(frozen=True)
class Write:
    technique: str
    statement: str
    reads_whole_sources: bool


def union_all(queries: list[str]) -> str:
    return queries[0] if len(queries) == 1 else "\nUNION ALL\n".join(f"({query})" for query in queries)
