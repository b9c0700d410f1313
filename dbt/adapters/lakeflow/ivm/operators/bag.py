"""A row-by-row result that is kept, so that an operator which needs all of it does not read the sources again.

Inserted rows are appended. Any other change is netted against the stored copies of each distinct row.
"""

from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Node, Reads, Step, part_names, union_all
from dbt.adapters.lakeflow.ivm.rows import count_change, weigh_counted
from dbt.adapters.lakeflow.sql.names import Column, TableName


@dataclass(frozen=True)
class Bag:
    """A stage that stores a node's rows as they are, duplicates included."""

    node: Node
    types: tuple[str, ...]

    @property
    def tables(self) -> frozenset[TableName]:
        return self.node.tables

    @property
    def width(self) -> int:
        return len(self.types)

    @property
    def description(self) -> str:
        return "keeps the rows that the next step needs, and applies their change"

    def rows(self, reads: Reads) -> str:
        return f"SELECT * FROM ({self.node.rows(reads)}) AS kept({', '.join(part_names(self.width))})"

    def refreshed(self, reads: Reads, stored: str) -> Step:
        change = self.node.changes(reads)
        assert change is not None
        if change.only_inserts:
            rows = union_all([f"SELECT *, 0 AS {WEIGHT} FROM ({stored}) AS stored", change.sql])
            return Step(rows, "append_only", change)
        columns = list(map(Column, part_names(self.width), self.types))
        return Step(weigh_counted(count_change(stored, change.sql, columns), columns), "row_based", change)

    def patched(self, reads: Reads, stored: str) -> Step | None:
        """It has no keys, and the next step reads all of it anyway."""
        return None
