"""Within one commit of a change feed, what goes comes before what comes.

An overwrite shows as a delete and an insert of each row. Where they tie, the delete would win and empty the table.
"""

from dbt.adapters.lakeflow.cdc.events import DELETE, EVENT_KIND, SEQUENCE, UPSERT
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import NewEvents
from dbt.adapters.lakeflow.sources.delta.source import NewCommits
from dbt.adapters.lakeflow.sql.names import by_name
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch

_UNDONE = "__lakeflow_undone"


def without_undone_deletes(new: NewEvents, batch: MicroBatch) -> str:
    """Return the new events, less each delete that would beat an upsert of its key from the same commit."""
    tables = [each for each in batch.inputs.values() if isinstance(each, NewCommits)]
    commits = [commit for table in tables for commit in table.commits]
    rewrites = [commit for commit in commits if commit.removes_rows and commit.new_files]
    if not (any(table.reads_change_feed for table in tables) and rewrites and new.shape.spec.deletes):
        return new.query
    selected = by_name(new.rows.columns)
    of_commit = [name for name in ("_commit_version", "_commit_timestamp") if name in selected][:1]
    partition = ", ".join((new.shape.keys, *of_commit))
    if "_change_type" in selected:
        goes = "_change_type IN ('delete', 'update_preimage')"
        first_upsert = (
            f"min(if({EVENT_KIND} = {UPSERT} AND NOT {goes}, {SEQUENCE}, NULL)) OVER (PARTITION BY {partition})"
        )
        is_undone = f"{goes} AND {first_upsert} <= {SEQUENCE}"
    else:
        # The source may be a log with deletes of its own, so only a tie is taken for an overwrite.
        is_undone = f"bool_or({EVENT_KIND} = {UPSERT}) OVER (PARTITION BY {partition}, {SEQUENCE})"
    marked = f"SELECT *, {EVENT_KIND} = {DELETE} AND {is_undone} AS {_UNDONE} FROM ({new.query})"
    if of_commit or len(commits) == 1:
        return f"SELECT * EXCEPT ({_UNDONE}) FROM ({marked}) WHERE {_UNDONE} IS NOT TRUE"
    overwrite = next((commit for commit in rewrites if commit.operation not in ("UPDATE", "DELETE", "MERGE")), None)
    if overwrite and new.context.spark.count(f"SELECT 1 FROM ({marked}) WHERE {_UNDONE} LIMIT 1"):
        raise ConfigError(
            f"Its source was overwritten ({overwrite}), and the query does not show which commit an event is from.",
            "Select `_commit_version` too, and name it in `except_column_list`.",
        )
    return new.query
