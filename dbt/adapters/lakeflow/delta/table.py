"""One table's metadata, which a run asks Spark for once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from dbt.adapters.lakeflow.delta.description import Description, read_description
from dbt.adapters.lakeflow.delta.history import Commit, read_commits
from dbt.adapters.lakeflow.delta.log import LogEntry, read_log
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName

_REDACTED = "*(redacted)"


@dataclass(frozen=True)
class Table:
    """A table as the run knows it.

    Its description, properties, commits and schemas are kept in the run's metadata cache, under its name. The run's own
    writes invalidate them. Call `reload` where it matters what another process may just have written.
    """

    spark: Spark
    name: TableName

    def reload(self) -> "Table":
        """Forget what is known of the table, and of its quarantine and hidden tables."""
        self.spark.invalidate(self.name)
        return self

    def describe(self) -> Description | None:
        """Return what the catalog says of it, or None if there is no such table."""
        return self.spark.cached(self.name, "description", partial(read_description, self.spark, self.name.sql))

    def exists(self) -> bool:
        return self.describe() is not None

    def properties(self) -> dict[str, str]:
        return dict(self.spark.cached(self.name, "properties", self._read_properties))

    def history(self) -> Iterator[Commit]:
        """Yield its commits, newest first. More are fetched only while the caller asks for more."""
        limit, below = 2, None
        while True:
            read = partial(read_commits, self.spark, self.name, limit)
            commits = self.spark.cached(self.name, ("history", limit), read)
            for commit in commits:
                if below is None or commit.version < below:
                    below = commit.version
                    yield commit
            if len(commits) < limit or below == 0:
                return
            limit *= 8

    def version(self) -> int:
        return next(self.history()).version

    def commit_at(self, version: int) -> Commit | None:
        """Return the commit of this version, or None if the history does not have it."""
        found = next((commit for commit in self.history() if commit.version <= version), None)
        return found if found and found.version == version else None

    def columns_at(self, version: int) -> list[Column]:
        query = f"SELECT * FROM {self.name.sql} VERSION AS OF {version}"
        return self.spark.cached(self.name, ("columns", version), partial(self.spark.columns_of, query))

    def log(self, location: str, first: int, last: int) -> list[LogEntry] | None:
        """Return what these commits did, or None if one of them is no longer in the log."""
        read = partial(read_log, self.spark, location, first, last)
        return self.spark.cached(self.name, ("log", location, first, last), read)

    def detail(self) -> dict[str, Any]:
        """Return DESCRIBE DETAIL's row. Slow: Delta rebuilds the table's state."""
        return self.spark.execute(f"DESCRIBE DETAIL {self.name.sql}", no_codegen=True).records()[0]

    def detail_after(self, version: int) -> dict[str, Any]:
        """Return DESCRIBE DETAIL's row, as it was at some time after the run had seen this version."""
        return self.spark.cached(self.name, ("detail", version), self.detail)

    def _read_properties(self) -> dict[str, str]:
        shown = dict(self.spark.execute(f"SHOW TBLPROPERTIES {self.name.sql}").rows)
        # Spark hides a value if it or its key has a word such as url or token. Asking Delta takes longer.
        redacted = [key for key, value in shown.items() if value.endswith(_REDACTED)]
        if not redacted:
            return shown
        stored = self.detail()["properties"]
        if not isinstance(stored, str):
            return shown | dict(stored)
        # Thrift writes a map like JSON, but escapes nothing.
        for key in redacted:
            if found := re.search(rf'[{{,]"{re.escape(key)}":"(.*?)"(,"[^"]*":"|}}$)', stored, re.DOTALL):
                shown[key] = found[1]
        return shown
