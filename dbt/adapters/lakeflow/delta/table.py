"""What the catalog says about one table or view."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import Any

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName

NOT_FOUND = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND")
CHANGE_FEED = "delta.enableChangeDataFeed"
DELETION_VECTORS = "delta.enableDeletionVectors"
TYPE_WIDENING = "delta.enableTypeWidening"
CONSTRAINT = "delta.constraints."
# Marks a table as ours. A REPLACE or a DROP loses it, and each build of ours gives it a new value.
IDENTITY = "lakeflow.identity"
KIND = "lakeflow.kind"
# The ids that Delta gave the table before it was retyped, with spaces between them.
FORMER_IDS = "lakeflow.former_ids"
# On a table or view that was built under --empty or --sample, or from one that was.
TRIAL = "lakeflow.trial"
_CATALOG_MANAGED = r"[\[,]delta\.feature\.(catalogManaged|catalogOwned-preview|coordinatedCommits-preview)="
_HIDDEN = "*(redacted)"


@dataclass(frozen=True)
class Description:
    columns: list[Column]
    column_comments: Mapping[str, str | None]
    details: Mapping[str, str]
    partition_columns: Sequence[str] = ()

    @property
    def is_view(self) -> bool:
        return self.details.get("Type") == "VIEW"

    @property
    def provider(self) -> str:
        return self.details.get("Provider", "").lower()

    @property
    def location(self) -> str:
        return self.details["Location"]

    @property
    def plain_properties(self) -> dict[str, str]:
        """Saves a statement, but cuts a value short at a comma or a bracket. Ours and Delta's switches have none."""
        return dict(re.findall(r"[\[,]([\w.]+)=([^,\]]*)", self.details.get("Table Properties", "")))

    @property
    def is_catalog_managed(self) -> bool:
        """Whether a catalog, and not the table's folder, has the say over its commits."""
        return re.search(_CATALOG_MANAGED, self.details.get("Table Properties", "")) is not None

    @property
    def is_delta(self) -> bool:
        return self.provider == "delta"


def describe(spark: Spark, table: TableName | str) -> Description | None:
    """None only when Spark says that there is no such table; any other failure is raised."""
    try:
        rows = spark.execute(f"DESCRIBE TABLE EXTENDED {table if isinstance(table, str) else table.sql}").rows
    except SparkError as error:
        if error.is_any(*NOT_FOUND):
            return None
        raise
    columns = list(takewhile(lambda row: row[1], rows))
    details = dropwhile(lambda row: row[0] != "# Detailed Table Information", rows[len(columns) :])
    partitions = list(dropwhile(lambda row: row[0] != "# Partition Information", rows[len(columns) :]))[2:]
    return Description(
        columns=[Column(name, type_) for name, type_, _ in columns],
        column_comments={name: comment for name, _, comment in columns},
        details={key: value for key, value, _ in details},
        partition_columns=[row[0].strip("`") for row in takewhile(lambda row: row[1], partitions)],
    )


def properties(spark: Spark, table: TableName) -> dict[str, str]:
    shown = dict(spark.execute(f"SHOW TBLPROPERTIES {table.sql}").rows)
    # Spark hides a value if it or its key has a word such as url or token. Asking Delta takes longer.
    if not any(value.endswith(_HIDDEN) for value in shown.values()):
        return shown
    stored = detail_of(spark, table)["properties"]
    if not isinstance(stored, str):
        return shown | dict(stored)
    # Thrift writes a map like JSON, but escapes nothing.
    values = {key: re.search(rf'[{{,]"{re.escape(key)}":"(.*?)"(,"[^"]*":"|}}$)', stored, re.DOTALL) for key in shown}
    return shown | {key: found[1] for key, found in values.items() if found and shown[key].endswith(_HIDDEN)}


def detail_of(spark: Spark, table: TableName) -> dict[str, Any]:
    """It makes Delta rebuild the table's state."""
    return spark.execute(f"DESCRIBE DETAIL {table.sql}", light=True).records()[0]


def table_names(spark: Spark, schema: TableName, views_only: bool = False) -> list[str]:
    """Names alone, which the metastore gives in one call however many there are."""
    try:
        rows = spark.execute(f"SHOW {'VIEWS' if views_only else 'TABLES'} IN {schema.sql}").rows
    except SparkError as error:
        if error.is_any("SCHEMA_NOT_FOUND"):
            return []
        raise
    return [name for _, name, temporary in rows if not temporary]


def create_schema(spark: Spark, schema: TableName) -> None:
    spark.execute(f"CREATE SCHEMA IF NOT EXISTS {schema.sql}", repeatable=True)
