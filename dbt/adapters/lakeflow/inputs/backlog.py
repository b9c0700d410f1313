"""What one step of a run leaves to the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.sources.delta.new_rows import Unread
from dbt.adapters.lakeflow.sources.files.listing import File
from dbt.adapters.lakeflow.sources.kafka.topic import Ranges


@dataclass(frozen=True)
class Backlog:
    """Each by its stream's key."""

    files: dict[str, Sequence[File]] = field(default_factory=dict)
    tables: dict[str, Unread] = field(default_factory=dict)
    records: dict[str, Ranges] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any((*self.files.values(), *self.tables.values(), *self.records.values()))

    @property
    def metrics(self) -> dict[str, int]:
        """Under Lakeflow's names."""
        files, tables = [file for files in self.files.values() for file in files], self.tables.values()
        return {
            "backlog_files": len(files) + sum(table.files for table in tables),
            "backlog_bytes": sum(file.size for file in files) + sum(table.bytes for table in tables),
            "backlog_records": sum(end - first for ranges in self.records.values() for first, end in ranges.values()),
        }

    def __str__(self) -> str:
        files, records = self.metrics["backlog_files"], self.metrics["backlog_records"]
        return " ".join([f"Files to go: {files:,}."] * bool(files) + [f"Records to go: {records:,}."] * bool(records))
