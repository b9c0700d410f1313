"""One event, in the shape of Lakeflow's."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.config.profile.hooks import FAILURE, LAG, LAG_EVENT, QUALITY
from dbt.adapters.lakeflow.errors import SparkError, without_values
from dbt.adapters.lakeflow.sql.names import TableName

# The fields that mean nothing outside Databricks are NULL. They exist so that queries written for it run.
_ORIGIN = (
    *("cloud", "region", "org_id", "pipeline_id", "pipeline_type", "pipeline_name", "cluster_id", "update_id"),
    *("table_name", "dataset_name", "sink_name", "flow_id", "flow_name", "request_id"),
)
FIELDS = (
    "id: string, "
    "sequence: struct<data_plane_id: struct<instance: string, seq_no: bigint>, control_plane_seq_no: bigint>, "
    f"origin: struct<{', '.join(f'{name}: string' for name in _ORIGIN)}, batch_id: bigint>, "
    "timestamp: timestamp, message: string, level: string, maturity_level: string, "
    "error: struct<fatal: boolean, "
    "exceptions: array<struct<class_name: string, message: string, error_class: string>>>, "
    "details: string, event_type: string"
)


def id_of(checkpoint: Checkpoint) -> str:
    """Return the id of the event that reports a commit. It is the same whichever run writes that event."""
    return str(uuid.UUID(checkpoint.attempt))


@dataclass(frozen=True)
class Event:
    event_type: str
    message: str
    details: Mapping[str, Any]
    table: TableName | None = None
    checkpoint: Checkpoint | None = None
    level: str = "INFO"
    maturity_level: str = "STABLE"
    error: BaseException | None = None
    # Whether a rule went above its `alert_above`, or rows were late, rescued or skipped.
    alerts: bool = False
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    time: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    # The run that it belongs to, if that is another than the one which logs it.
    invocation: str | None = None

    @property
    def occasions(self) -> set[str]:
        """The values of a hook's `when` that select this event."""
        occasions = {self.event_type}
        if self.error is not None:
            occasions.add(FAILURE)
        if self.alerts:
            occasions.add(QUALITY)
        if self.event_type == LAG_EVENT:
            occasions.add(LAG)
        return occasions

    def as_dict(self, project: str, invocation: str, number: int) -> dict[str, Any]:
        origin = {
            "pipeline_id": str(uuid.uuid5(uuid.NAMESPACE_OID, project)),
            "pipeline_type": "DBT",
            "pipeline_name": project,
            "update_id": self.invocation or invocation,
            "table_name": self.table and str(self.table),
            "dataset_name": self.table and self.table.name,
            "flow_name": self.table and self.table.name,
            "flow_id": self.checkpoint and self.checkpoint.identity,
            "batch_id": self.checkpoint and self.checkpoint.sequence,
        }
        return {
            "id": self.id,
            "sequence": {"data_plane_id": {"instance": invocation, "seq_no": number}, "control_plane_seq_no": number},
            "origin": origin,
            "timestamp": self.time.isoformat(timespec="microseconds"),
            "message": self.message,
            "level": self.level,
            "maturity_level": self.maturity_level,
            "error": self.error and {"fatal": True, "exceptions": [_exception(self.error)]},
            "details": {self.event_type: self.details},
            "event_type": self.event_type,
        }


def _exception(error: BaseException) -> dict[str, str | None]:
    condition = min(error.conditions, default=None) if isinstance(error, SparkError) else None
    return {"class_name": type(error).__name__, "message": without_values(error), "error_class": condition}
