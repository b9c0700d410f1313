"""A dry run: an update's reads reach Spark, and its writes are only listed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.sql.names import TableName

# These ask the catalog about a table, which a temporary view cannot stand in for.
_ABOUT_STORED_TABLES = ("DESCRIBE TABLE", "DESCRIBE HISTORY", "DESCRIBE DETAIL", "SHOW ")


@dataclass
class DryRun:
    # The statements that were held back, in order, each after those that create the temporary views which it reads.
    statements: list[str] = field(default_factory=list)
    # For each table that was not created, a temporary view with the rows that it would have.
    stand_ins: dict[TableName, str] = field(default_factory=dict)

    def hold_back(self, statement: str, temporary_views: Mapping[str, str]) -> None:
        """List a write. `temporary_views` has the statement that created each, by its name."""
        for name, creation in temporary_views.items():
            if name in statement and creation not in self.statements:
                self.hold_back(creation, {other: sql for other, sql in temporary_views.items() if other != name})
        self.statements.append(statement)

    def with_stand_ins(self, query: str) -> str:
        if query.startswith(_ABOUT_STORED_TABLES):
            return query
        for table, view in self.stand_ins.items():
            query = query.replace(table.sql, view)
        return query
