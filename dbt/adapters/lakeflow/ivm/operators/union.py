"""UNION ALL, whose change is the changes of its branches."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Node, Reads, union_all
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True)
class UnionAll:
    branches: tuple[Node, ...]

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset().union(*(branch.tables for branch in self.branches))

    def rows(self, reads: Reads, old: bool = False) -> str:
        return union_all([branch.rows(reads, old) for branch in self.branches])

    def changes(self, reads: Reads) -> Changes | None:
        changes = [branch.changes(reads) for branch in self.branches]
        if not any(changes):
            return None
        # An unchanged branch stays in, empty, as it affects the columns' names and types. Spark then prunes it.
        queries = [
            change.sql if change else f"SELECT *, 1 AS {WEIGHT} FROM ({branch.rows(reads)}) AS quiet WHERE false"
            for branch, change in zip(self.branches, changes, strict=True)
        ]
        return Changes.derived(union_all(queries), [change for change in changes if change])
