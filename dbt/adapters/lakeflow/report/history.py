"""What the event log says of each model. Spark sums it up, so the page's size does not grow with the number of runs."""

import json
from collections.abc import Iterable
from typing import Any

from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import literal, literals

LATEST_UPDATES = 50
_PROGRESS = (
    "struct<status: string, refresh: string, technique: string, reason: string, duration_seconds: double, "
    "holds_no_values: boolean, "
    "metrics: struct<num_upserted_rows: bigint, num_deleted_rows: bigint, backlog_files: bigint>, "
    "data_quality: struct<dropped_records: bigint, quarantined_records: bigint, "
    "expectations: array<struct<name: string, passed_records: bigint, failed_records: bigint, alert: boolean>>>>"
)


def read_history(spark: Spark, log: TableName, tables: Iterable[str], days: int) -> dict[str, dict[str, Any]]:
    """Return, by table: its `updates`, newest first; its `days`; and its rules' `checks`, by update and by day."""
    found: dict[str, dict[str, Any]] = {table: {"updates": [], "days": [], "checks": {}} for table in tables}
    if not Table(spark, log).exists():
        return found
    updates = f"""SELECT origin.table_name AS model, unix_millis(timestamp) AS time,
        unix_seconds(timestamp) DIV 86400 AS day, sequence.control_plane_seq_no AS turn, message,
        from_json(details, {literal(f"flow_progress {_PROGRESS}")}).flow_progress AS flow
      FROM {log.sql}
      WHERE event_type = 'flow_progress' AND origin.table_name IN ({literals(found)})
        AND timestamp >= current_timestamp() - make_dt_interval({days})"""
    for model, text in spark.execute(_latest(updates)).rows:
        found[model]["updates"].append(json.loads(text))
    for model, text in spark.execute(_by_day(updates)).rows:
        found[model]["days"] = json.loads(text)
    for model, rule, latest, by_day in spark.execute(_checks(updates)).rows:
        found[model]["checks"][rule] = {"latest": json.loads(latest), "days": json.loads(by_day)}
    return found


def _latest(updates: str) -> str:
    """Return a query for each model's latest updates.

    Idle ones have a limit of their own, so as not to crowd out the rest.
    """
    order = "ORDER BY time DESC, turn DESC"
    return f"""SELECT model, to_json(struct(
        time, flow.status, flow.refresh, flow.technique, flow.reason, flow.duration_seconds AS seconds,
        flow.metrics.num_upserted_rows AS written, nullif(flow.metrics.num_deleted_rows, 0) AS deleted,
        nullif(flow.metrics.backlog_files, 0) AS backlog,
        nullif(flow.data_quality.dropped_records - flow.data_quality.quarantined_records, 0) AS dropped,
        nullif(flow.data_quality.quarantined_records, 0) AS quarantined, flow.holds_no_values,
        if(flow.reason IS NULL, left(message, 2000), NULL) AS message))
      FROM (SELECT *, row_number() OVER (PARTITION BY model, flow.status = 'IDLE' {order}) AS place FROM ({updates}))
      WHERE place <= if(flow.status = 'IDLE', {LATEST_UPDATES // 5}, {LATEST_UPDATES})
      {order}"""


def _by_day(updates: str) -> str:
    """Return a query for each model's days.

    Each day is: its number; how many updates were incremental, full, idle and failed; their seconds.
    """
    return f"""SELECT model, to_json(sort_array(collect_list(figures))) FROM (
        SELECT model, array(
          day, count_if(flow.refresh = 'incremental'),
          count_if(flow.status = 'COMPLETED' AND flow.refresh IS DISTINCT FROM 'incremental'),
          count_if(flow.status = 'IDLE'), count_if(flow.status = 'FAILED'),
          CAST(ceil(coalesce(sum(flow.duration_seconds), 0)) AS bigint)) AS figures
        FROM ({updates}) GROUP BY model, day
      ) GROUP BY model"""


def _checks(updates: str) -> str:
    """Return a query for each rule's checks.

    Each check is: its time or day, the rows that passed and failed, and for an update whether it alerted.
    """
    return f"""SELECT model, name,
        to_json(slice(sort_array(flatten(collect_list(latest)), false), 1, {LATEST_UPDATES})),
        to_json(sort_array(collect_list(array(day, passed, failed))))
      FROM (
        SELECT model, name, day, sum(passed_records) AS passed, sum(failed_records) AS failed, slice(sort_array(
          collect_list(array(time, passed_records, failed_records, if(alert, 1L, 0L))), false), 1, {LATEST_UPDATES}
        ) AS latest
        FROM (SELECT model, time, day, inline(flow.data_quality.expectations) FROM ({updates}))
        WHERE passed_records + failed_records > 0
        GROUP BY model, name, day
      ) GROUP BY model, name"""
