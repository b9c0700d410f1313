"""Within one commit of a change feed, what goes comes before what comes.

An overwrite shows as a delete and an insert of each row. Where they tie, the delete would win and empty the table.
"""

from dbt.adapters.lakeflow.cdc.events import DELETE, KIND, SEQUENCE, UPSERT
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.inputs.feed import Feed
from dbt.adapters.lakeflow.sql.names import by_name
from dbt.adapters.lakeflow.updates.new_events import NewEvents

_UNDONE = "__lakeflow_undone"


def without_undone_deletes(new: NewEvents, feed: Feed) -> str:
    """The new events, less each delete that would beat an upsert of its key from the same commit."""
    rewrites = [commit for commit in feed.commits if commit.removes_rows and commit.new_files]
    if not (feed.reads_change_feed and rewrites and new.shape.spec.deletes):
        return new.query
    of_commit = [name for name in ("_commit_version", "_commit_timestamp") if name in by_name(new.rows.columns)][:1]
    window = f"PARTITION BY {', '.join((new.shape.keys, *of_commit))}"
    first_upsert = f"min(if({KIND} = {UPSERT}, {SEQUENCE}, NULL)) OVER ({window})"
    marked = f"SELECT *, {KIND} = {DELETE} AND {first_upsert} <= {SEQUENCE} AS {_UNDONE} FROM ({new.query})"
    if of_commit or len(feed.commits) == 1:
        return f"SELECT * EXCEPT ({_UNDONE}) FROM ({marked}) WHERE {_UNDONE} IS NOT TRUE"
    overwrite = next((commit for commit in rewrites if commit.operation not in ("UPDATE", "DELETE", "MERGE")), None)
    if overwrite and new.attempt.spark.count(f"SELECT 1 FROM ({marked}) WHERE {_UNDONE} LIMIT 1"):
        raise ConfigError(
            f"Its source was overwritten ({overwrite}), and the query does not show which commit an event is from.",
            "Select `_commit_version` too, and name it in `except_column_list`.",
        )
    return new.query
