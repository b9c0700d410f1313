"""A table."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.views.plan import Reads


@dataclass(frozen=True)
class Scan:
    table: TableName

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset([self.table])

    @property
    def joins(self) -> bool:
        return False

    def rows(self, reads: Reads, old: bool = False) -> str:
        return reads[self.table].old if old else reads[self.table].new

    def changes(self, reads: Reads) -> str | None:
        return reads[self.table].changes
