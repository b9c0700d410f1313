"""The commits of a table that a model has yet to read."""

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.sources.base import Waiting
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def waiting_commits(spark: Spark, name: TableName, position: TablePosition) -> Waiting | None:
    """Count those that change rows. Of a table that was made anew, all count."""
    table = Table(spark, name)
    latest = next(table.history())
    is_read = position.files_read is None
    if is_read and (latest.version, latest.time) == (position.version, position.commit_time):
        return None
    found, read = table.describe(), table.commit_at(position.version)
    assert found is not None
    is_anew = latest.version < position.version or (read is not None and read.time != position.commit_time)
    first = 0 if is_anew else position.version + is_read
    if read is None:
        # Log clean-up may have taken some.
        first = max(first, min(commit.version for commit in table.history()))
    entries = table.log(found.location, first, latest.version)
    if entries is None:
        raise StateError(f"The log of {name} no longer has the commits that wait.", "Run the model.")
    waiting = [e for e in entries if (e.changes_rows or not is_read) and e.version not in (position.passes or ())]
    return Waiting(str(name), len(waiting), "commit", min(e.timestamp for e in waiting)) if waiting else None
