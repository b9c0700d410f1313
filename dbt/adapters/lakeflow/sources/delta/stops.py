"""What a stream of a table says when it cannot go on, with the way past that loses least."""

import shlex
from collections.abc import Iterable

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.log import LogEntry
from dbt.adapters.lakeflow.errors import FULL_REFRESH, StateError
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable, is_plain_delete
from dbt.adapters.lakeflow.sources.delta.new_rows import ChangedRows
from dbt.adapters.lakeflow.sources.delta.resets import passable_commits
from dbt.adapters.lakeflow.sources.delta.snapshot import TableSnapshot
from dbt.adapters.lakeflow.sources.delta.spec import TableStream
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms

_VERSIONS_NAMED = 20


def reset_command(model: ModelSpec | None, stream: Stream) -> str:
    """Return the command that moves this stream, without the option that says where to."""
    assert model is not None
    has_others = sum(form.streamed for form in find_forms(model.sql)) > 1
    flow = ["--flow", stream.flow or stream.input] if has_others else []
    return shlex.join(["dbt-lakeflow", "reset", "--select", model.name, *flow])


def past(commits: Iterable[LogEntry]) -> str:
    """Return the options with which that command passes over these commits."""
    return " ".join(f"--past {entry.version}" for entry in commits)


def refresh_or_reset(reset: str) -> str:
    """Return the remedy for a stream that can no longer read what it has missed."""
    return (
        f"{FULL_REFRESH} Or keep its rows and go on without those that it has not read: `{reset} --to latest`. "
        "With `--to earliest`, it takes all the rows that the source has now as new."
    )


def stop_of_stream(
    spark: Spark, stream: TableStream, snapshot: TableSnapshot, since: TablePosition, why: Unreadable, reset: str
) -> StateError:
    opening = (
        "A stream takes only new rows, but" if isinstance(why, ChangedRows) else "The stream cannot go on, because"
    )
    change = passable_commits(spark, stream, snapshot, since)
    obstacles = change.without(since.passes or ()).obstacles if change else []
    if not obstacles:
        return StateError(f"{opening} {why}.", refresh_or_reset(reset))
    only_deletes = all(map(is_plain_delete, obstacles))
    cost, option = ("", "ignoreDeletes") if only_deletes else (", and any rows that they add", "skipChangeCommits")
    ways = (
        f"To keep its rows and go on, run `{reset} {past(obstacles[:_VERSIONS_NAMED])}`, which passes over those "
        f"commits{cost}. To pass over all such commits, stream it with ({option} = true). To follow them, make it a "
        "materialized_view, or apply_changes over (readChangeFeed = true)."
    )
    # After a full refresh that lost nothing, another loses nothing either, where a reset would skip the new rows.
    is_rebuilt = all(entry.loses_nothing for entry in obstacles)
    return StateError(f"{opening} {why}.", f"{FULL_REFRESH} Or: {ways}" if is_rebuilt else f"{ways} Or: {FULL_REFRESH}")
