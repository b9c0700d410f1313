"""Leave a `table` alone if building it again would give the same table."""

from contextlib import suppress

from dbt.adapters.lakeflow.delta.description import BUILT_FROM
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.query.snapshot import snapshot_of_query
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens

UNCHANGED = "its SQL and its inputs are unchanged"
# After any other commit, a hook that made it may fail, or do its work twice.
_HARMLESS = ("OPTIMIZE", "REORG", "VACUUM", "SET TBLPROPERTIES", "CHANGE COLUMN", "CLUSTER BY", "COMPUTE STATS")


def origin_of(spark: Spark, sql: str, declaration: str) -> str | None:
    """Return a hash of all that a table is built from, or None if its query may give other rows each time.

    It is taken before the build. So if an input changes in between, the next run only builds the table once more.
    """
    # The build reports a mistake in the query better.
    with suppress(SparkError):
        query = snapshot_of_query(spark, sql, None)
        if not (query.volatile_because or query.evaluation_time):
            positions = {str(name): each.position for name, each in query.snapshots.items()}
            versions = {name: (position.version, position.commit_time) for name, position in positions.items()}
            return fingerprint(normalized_tokens(query.sql), query.settings, query.functions, versions, declaration)
    return None


def is_built_from(spark: Spark, name: TableName, origin: str | None) -> bool:
    """Return whether the table was built from this, and nothing has written to it since."""
    table = Table(spark, name).reload()
    found = table.describe() if origin else None
    if found is None or not found.is_delta or found.plain_properties.get(BUILT_FROM) != origin:
        return False
    last = next((commit for commit in table.history() if not commit.operation.startswith(_HARMLESS)), None)
    return last is not None and last.operation.endswith("TABLE AS SELECT")
