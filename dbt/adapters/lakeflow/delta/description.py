"""What the catalog says about a table or a view, and the table properties that the adapter uses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import NOT_FOUND
from dbt.adapters.lakeflow.sql.names import Column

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
SAMPLE = "lakeflow.trial"
# On a view with a frozen region, whose rows must be protected even once its checkpoint is gone.
HAS_FROZEN_ROWS = "lakeflow.has_frozen_rows"
# On a `table` model: a hash of its SQL, its configs and the versions of its inputs.
BUILT_FROM = "lakeflow.built_from"
_CATALOG_MANAGED = r"[\[,]delta\.feature\.(catalogManaged|catalogOwned-preview|coordinatedCommits-preview)="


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
        """The table's properties, with each value cut short at a comma or a bracket.

        This saves a statement. Our own properties and Delta's switches have no such character.
        """
        return dict(re.findall(r"[\[,]([\w.]+)=([^,\]]*)", self.details.get("Table Properties", "")))

    @property
    def is_catalog_managed(self) -> bool:
        """Whether a catalog, and not the table's folder, has the say over its commits."""
        return re.search(_CATALOG_MANAGED, self.details.get("Table Properties", "")) is not None

    @property
    def is_delta(self) -> bool:
        return self.provider == "delta"


def read_description(spark: Spark, relation: str) -> Description | None:
    """Ask the catalog about a table or a view. None means that it has none; any other failure is raised."""
    try:
        rows = spark.execute(f"DESCRIBE TABLE EXTENDED {relation}").rows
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
