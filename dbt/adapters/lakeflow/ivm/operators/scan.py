"""A read of a table or a stage. Its old rows, new rows and change are those given in `Reads`."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.plan import Changes, Reads
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True)
class Scan:
    table: TableName

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset([self.table])

    def rows(self, reads: Reads, old: bool = False) -> str:
        return reads[self.table].old if old else reads[self.table].new

    def changes(self, reads: Reads) -> Changes | None:
        return reads[self.table].changes
