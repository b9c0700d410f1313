"""Recognise a streamed table that has another name now, by Delta's id for it."""

from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import streamed_tables
from dbt.adapters.lakeflow.sql.names import TableName


def with_present_names(spark: Spark, checkpoint: Checkpoint, sql: str) -> Checkpoint:
    """Return the checkpoint with the names that `sql` uses. Each stream keeps its key, position and state."""
    flows, positions = checkpoint.state.flows, checkpoint.state.table_positions
    if not flows.streams:
        return checkpoint
    read = {str(table): table for table in streamed_tables(sql)}
    lost = [stream for stream in flows.streams if stream.key in positions and stream.input not in read]
    if not lost:
        return checkpoint
    by_id = {_id_of(spark, read[name]): name for name in read.keys() - {stream.input for stream in flows.streams}}
    moved = {stream.input: name for stream in lost if (name := by_id.get(positions[stream.key].table_id))}
    if not moved:
        return checkpoint
    streams = [
        replace(stream, input=moved[stream.input], first_name=stream.stem) if stream.input in moved else stream
        for stream in flows.streams
    ]
    backfills = [
        replace(
            each,
            inputs=sorted(moved.get(name, name) for name in each.inputs),
            tables=each.tables and {moved.get(name, name): at for name, at in each.tables.items()},
        )
        for each in flows.backfills
    ]
    renamed = replace(flows, streams=streams, backfills=backfills)
    return replace(checkpoint, state=replace(checkpoint.state, flows=renamed))


def _id_of(spark: Spark, name: TableName) -> str | None:
    table = Table(spark, name)
    found = table.describe()
    return str(table.detail()["id"]) if found and found.is_delta else None
