"""A streamed table that has another name now, which Delta's id for it shows."""

from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Record
from dbt.adapters.lakeflow.delta.table import describe, detail_of
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.names import TableName


def with_present_names(spark: Spark, record: Record, sql: str) -> Record:
    """Each stream keeps its key, and with that its position and its state."""
    read = {str(f.source): f.source for f in find_forms(sql) if f.streamed and isinstance(f.source, TableName)}
    lost = [stream for stream in record.streams if stream.key in record.tables and stream.input not in read]
    new = read.keys() - {stream.input for stream in record.streams} if lost else ()
    by_id = {_id_of(spark, read[name]): name for name in new}
    moved = {stream.input: name for stream in lost if (name := by_id.get(record.tables[stream.key].table_id))}
    if not moved:
        return record
    streams = [
        replace(stream, input=moved[stream.input], first_name=stream.stem) if stream.input in moved else stream
        for stream in record.streams
    ]
    backfills = [
        replace(
            each,
            inputs=sorted(moved.get(name, name) for name in each.inputs),
            tables=each.tables and {moved.get(name, name): at for name, at in each.tables.items()},
        )
        for each in record.backfills
    ]
    return replace(record, streams=streams, backfills=backfills)


def _id_of(spark: Spark, table: TableName) -> str | None:
    found = describe(spark, table)
    if found is None or not found.is_delta:
        return None
    return str(detail_of(spark, table)["id"])
