"""The events that say what a model is, and that it failed, was skipped or is behind."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from dbt.adapters.lakeflow.config.profile.hooks import LAG_EVENT
from dbt.adapters.lakeflow.errors import LakeflowError, without_values
from dbt.adapters.lakeflow.event_log.event import Event
from dbt.adapters.lakeflow.sql.names import Column, TableName

_FLOW_TYPES = {
    **dict.fromkeys(("streaming_table", "copy_into", "incremental"), "APPEND"),
    "apply_changes": "CHANGE",
    "snapshot": "SNAPSHOT_CHANGE",
    "materialized_view": "MATERIALIZED_VIEW",
    "view": "VIEW",
}


def flow_definition(
    table: TableName, kind: str, inputs: Sequence[str], comment: str, columns: Sequence[Column] = ()
) -> Event:
    flow_type = _FLOW_TYPES.get(kind, "COMPLETE")
    details = {
        "input_datasets": list(inputs),
        "output_dataset": str(table),
        "flow_type": flow_type,
        "schema": [{"name": column.name, "data_type": column.type} for column in columns] or None,
        "comment": comment or None,
        "language": "SQL",
    }
    return Event("flow_definition", f"Flow '{table.name}' is defined as {flow_type}.", details, table)


def flow_failure(table: TableName, error: BaseException, details: Mapping[str, Any], alerts: bool = False) -> Event:
    failed = {"status": "FAILED", "holds_no_values": isinstance(error, LakeflowError), **details}
    return Event(
        "flow_progress", f"Failed: {without_values(error)}", failed, table, level="ERROR", error=error, alerts=alerts
    )


def flow_lag(table: TableName, message: str, is_behind: bool, lag: timedelta, max_lag: timedelta | None) -> Event:
    seconds = {"lag_seconds": round(lag.total_seconds()), "max_lag_seconds": max_lag and max_lag.total_seconds()}
    details = {"status": "BEHIND" if is_behind else "CAUGHT_UP", **seconds}
    return Event(LAG_EVENT, message, details, table, level="WARN" if is_behind else "INFO", maturity_level="EVOLVING")
