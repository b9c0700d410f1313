"""The relational plan: each node gives SQL for its rows, and for how they changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from dbt.adapters.lakeflow.sql.names import TableName

# The last column of a change: 1 for a row that came, -1 for a row that went.
WEIGHT = "__lakeflow_weight"
FEW_ROWS = 10_000


@dataclass(frozen=True)
class Read:
    """Queries for one table as it is at its pin, as it was at the last refresh, and for the difference."""

    new: str
    old: str = ""
    changes: str | None = None
    only_inserts: bool = True
    # Whether the change is small enough to broadcast. Spark has no size estimate for a change feed.
    small: bool = False
    # Whether reading it touches so few rows that generating code costs more than it saves.
    tiny: bool = False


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


def reads_little(node: Node, reads: Reads) -> bool:
    """Whether computing the node's change touches only a few rows."""
    return not node.joins and all(reads[table].tiny or not reads[table].changes for table in node.tables)


def in_one_task(query: str) -> str:
    """For a few rows. Grouping and joining them then needs no shuffle, each of which is a job of its own."""
    return f"SELECT /*+ COALESCE(1) */ * FROM ({query}) AS few"


def union_all(queries: list[str]) -> str:
    return queries[0] if len(queries) == 1 else "\nUNION ALL\n".join(f"({query})" for query in queries)
