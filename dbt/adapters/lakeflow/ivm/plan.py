"""The relational plan: each node gives SQL for its rows, and for how they changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood

# The last column of a change: 1 for a row that came, -1 for a row that went.
WEIGHT = "__lakeflow_weight"
FEW_ROWS = 10_000
# Beyond this, Spark takes longer to plan a statement than a refresh is likely to save.
MOST_CHARACTERS = 500_000
# A plan reads its stages and the clock like tables, under these made-up schemas.
STAGES = TableName(("__lakeflow_stage",))
CLOCK = TableName(("__lakeflow_clock",))


@dataclass(frozen=True)
class Changes:
    """A query for a relation's columns and WEIGHT. Its rows may cancel each other."""

    sql: str
    only_inserts: bool = False
    # Whether it comes from small changes to the sources. Spark has no size estimate for a change feed.
    small: bool = False
    # Whether computing it touches so few rows that generating code costs more than it saves.
    tiny: bool = False
    # Whether it is computed from whole tables, and not from their changes alone.
    joined: bool = False
    # Why it takes as much work as a recompute, if it does.
    sweeping: str | None = None
    # The size of the tables that its subqueries read, which no range of keys narrows.
    subquery_bytes: int = 0
    # Known only for a source's own change.
    bytes: int = 0

    @classmethod
    def derived(cls, sql: str, inputs: Sequence["Changes"]) -> "Changes":
        """Return a change that is computed from `inputs`, with their properties combined."""
        return cls(
            sql,
            only_inserts=all(each.only_inserts for each in inputs),
            small=all(each.small for each in inputs),
            tiny=all(each.tiny for each in inputs),
            joined=any(each.joined for each in inputs),
            sweeping=next((each.sweeping for each in inputs if each.sweeping), None),
            subquery_bytes=sum(each.subquery_bytes for each in inputs),
        )

    @property
    def broadcastable(self) -> bool:
        return self.small and not self.joined


@dataclass(frozen=True)
class Read:
    """Queries for one table as it is in this refresh's snapshot, as it was at the last, and for the difference."""

    new: str
    old: str = ""
    changes: Changes | None = None
    bytes: int = 0
    # The size of the files in which the change updated or deleted rows.
    rewritten_bytes: int = 0
    # The table's size, while two of its versions have yet to be compared to find the change.
    compared_bytes: int = 0
    # Of a stage: whether its rows are a union of a base and a patch.
    is_patched: bool = False


class Probe(Protocol):
    """Runs small queries on Spark, whose results let a refresh take short cuts."""

    def columns_of(self, query: str) -> Sequence[Column]: ...

    def row(self, sql: str, no_codegen: bool = False) -> tuple[Any, ...]: ...


@dataclass(frozen=True)
class Reads:
    """The `Read` of each table, stage and time function that a plan refers to."""

    tables: dict[TableName, Read] = field(default_factory=dict)
    probe: Probe | None = None
    # Given a query that a step reads several times, it returns one that is cheap to repeat.
    keep: Callable[[str], str] = str
    # Whether the keys of a change must stay out of SQL, which dbt and Delta both log.
    hides_keys: bool = False
    # For estimates: whether few of a node's rows lie among the values that its change has in a column.
    has_narrow_change: Callable[["Node", str], bool] = lambda node, column: False

    def __getitem__(self, table: TableName) -> Read:
        return self.tables[table]

    def including(self, table: TableName, read: Read) -> "Reads":
        return replace(self, tables={**self.tables, table: read})

    def changed(self, tables: Iterable[TableName]) -> bool:
        return any(self[table].changes for table in tables)


class Node(Protocol):
    """An operator whose change follows from its inputs alone, with nothing stored."""

    @property
    def tables(self) -> frozenset[TableName]: ...

    def rows(self, reads: Reads, old: bool = False) -> str: ...

    def changes(self, reads: Reads) -> Changes | None:
        """Return the change of its rows, or None if nothing beneath it changed."""


@dataclass(frozen=True)
class Step:
    """One write of a refresh."""

    sql: str
    technique: str
    changes: Changes
    # Whether it leaves none of the table's rows.
    replaces_rows: bool = False
    # Of a stage's patch: its key columns. The step then has all the rows of some keys, and none of the others.
    keys: tuple[str, ...] = ()
    # Of a write to a view's table: a query for rows that hold, in each column, every value that it brings.
    arriving: str = ""


class Stored(Protocol):
    """A result that is kept in a table, because its change cannot be computed without its old rows."""

    @property
    def tables(self) -> frozenset[TableName]: ...

    @property
    def width(self) -> int: ...

    @property
    def description(self) -> str: ...

    def rows(self, reads: Reads) -> str:
        """Return a query for its rows, with columns named by `part_name`."""

    def refreshed(self, reads: Reads, stored: str) -> Step:
        """Return its old and new rows in one query, weighted 0 if they stay, -1 if they go and 1 if they come."""

    def patched(self, reads: Reads, stored: str) -> Step | None:
        """Do the same for only the keys that the change touches. Return None if it has no keys, or they are many."""


def part_name(index: int) -> str:
    """Return the name of a stage's column at this position."""
    return f"__lakeflow_part_{index}"


def part_names(count: int) -> tuple[str, ...]:
    return tuple(map(part_name, range(count)))


def reads_sources(tables: Iterable[TableName]) -> bool:
    """Return whether any of these is a real table, and not a stage or the clock."""
    return any(table.schema not in (STAGES, CLOCK) for table in tables)


def require_sendable(queries: Iterable[str]) -> None:
    """Raise NotUnderstood if the queries together are too long to be worth planning."""
    if sum(map(len, queries)) > MOST_CHARACTERS:
        raise NotUnderstood(f"a change that takes more than {MOST_CHARACTERS:,} characters of SQL")


def in_one_task(query: str) -> str:
    """Make a query of few rows run as one task.

    Grouping and joining them then needs no shuffle, each of which is a job of its own.
    """
    return f"SELECT /*+ COALESCE(1) */ * FROM ({query}) AS few"


def union_all(queries: Sequence[str]) -> str:
    return queries[0] if len(queries) == 1 else "\nUNION ALL\n".join(f"({query})" for query in queries)


def any_of(conditions: Iterable[str]) -> str:
    return " OR ".join(f"({condition})" for condition in dict.fromkeys(conditions))
