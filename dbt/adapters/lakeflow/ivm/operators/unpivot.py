"""UNPIVOT, which works row by row."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.operators.join import Input
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Node, Reads
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True)
class Unpivot:
    input: Input
    # As the user wrote it.
    clause: str

    @property
    def tables(self) -> frozenset[TableName]:
        return self.input.tables

    def rows(self, reads: Reads, old: bool = False) -> str:
        return f"SELECT * FROM {self.input.rows(reads, old)} {self.clause}"

    def changes(self, reads: Reads) -> Changes | None:
        node: Node | str = self.input.node
        change = None if isinstance(node, str) else node.changes(reads)
        if change is None:
            return None
        # The weight is repeated like any column that the clause does not name, and comes before the new ones.
        rows = self.input.named(change.sql, weighted=True)
        return replace(change, sql=f"SELECT * EXCEPT ({WEIGHT}), {WEIGHT} FROM {rows} {self.clause}")
