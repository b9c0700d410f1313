"""The ledger: which files a stream has loaded or passed over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dbt.adapters.lakeflow.sources.files.listing import File
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName, padded_items
from dbt.adapters.lakeflow.sql.quoting import literal, literals

# A row for each version of a file. `loaded` is false for one that includeExistingFiles passed over. When a file moves,
# its new name gets a row, and its old row is cancelled by a copy that has `moved_to`.
_COLUMNS = [
    Column("input", "string"),
    Column("name", "string"),
    Column("size", "bigint"),
    Column("modified", "bigint"),
    Column("loaded", "boolean"),
    Column("digest", "string"),
    Column("moved_to", "string"),
]
LEDGER_FIELDS = ", ".join(f"{column.name}: {column.type}" for column in _COLUMNS)


@dataclass(frozen=True)
class Entry:
    """One version of a file in the ledger."""

    file: File
    loaded: bool
    # None if the file was never read, or was loaded before the ledger had digests.
    digest: str | None = None
    moved_to: str | None = None

    def row(self, spec: FilesSpec) -> dict[str, object]:
        facts = {"input": spec.key, **vars(self.file), "loaded": self.loaded}
        return facts | {name: value for name in ("digest", "moved_to") if (value := getattr(self, name)) is not None}


@dataclass
class Ledger:
    """One stream's part of a model's ledger."""

    spark: Spark
    spec: FilesSpec
    table: TableName

    @cached_property
    def entries(self) -> str:
        """A query for the files that have not moved since."""
        items = padded_items(_COLUMNS, self.spark.columns_of(f"SELECT * FROM {self.table.sql}"))
        return f"""SELECT name, size, modified, bool_or(loaded) AS loaded, max(digest) AS digest
            FROM (SELECT {items} FROM {self.table.sql}) WHERE input = {literal(self.spec.key)}
            GROUP BY name, size, modified HAVING 2 * count(moved_to) < count(*)"""

    def among(self, names: Sequence[str]) -> set[str]:
        """Return those of these file names that the ledger has."""
        query = f"SELECT name FROM ({self.entries}) WHERE name IN ({literals(names)})"
        return {name for (name,) in self.spark.execute(query).rows}

    def loaded(self) -> list[Entry]:
        rows = self.spark.execute(f"SELECT * FROM ({self.entries}) WHERE loaded").rows
        return [Entry(File(name, size, modified), True, digest) for name, size, modified, _, digest in sorted(rows)]
