"""The event log: a Delta table with Lakeflow's columns, written once at the end of a run."""

import json
import threading
import time
import uuid
from collections.abc import Mapping
from typing import Any

from dbt.adapters.lakeflow.delta.commit import is_conflict
from dbt.adapters.lakeflow.delta.record import Record, read_record
from dbt.adapters.lakeflow.delta.tables import NOT_FOUND, create_schema, describe
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sql.names import STATE_SCHEMA_SUFFIX, TableName
from dbt.adapters.lakeflow.sql.quoting import literal, rows_from_json
from dbt.adapters.lakeflow.transport.client import Spark
from dbt.adapters.lakeflow.views.cost import Timing

_PLANNING = "planning_information"
_RECENT_UPDATES = 10
_RECORD_COPY = "progress_record"
_FIELDS = (
    "id: string, sequence: bigint, "
    "origin: struct<pipeline_name: string, update_id: string, table_name: string, dataset_name: string, "
    "flow_id: string, flow_name: string, batch_id: bigint>, "
    "timestamp: bigint, message: string, level: string, maturity_level: string, "
    "error: struct<fatal: boolean, exceptions: array<struct<class_name: string, message: string>>>, "
    "event_type: string, details: string"
)


class EventLog:
    def __init__(self, schema: str, project: str, invocation: str) -> None:
        self.table = TableName.of(schema + STATE_SCHEMA_SUFFIX, "event_log")
        self.invocation = invocation
        self._project = project
        self._events: list[dict[str, Any]] = []
        self._lock = threading.Lock()

    def flow_progress(self, model: TableName, record: Record | None, message: str, details: Mapping[str, Any]) -> None:
        self._add(model, record, "flow_progress", message, details)

    def flow_failed(self, model: TableName, error: Exception) -> None:
        failure = {"fatal": True, "exceptions": [{"class_name": type(error).__name__, "message": str(error)}]}
        self._add(model, None, "flow_progress", str(error), {"status": "FAILED"}, level="ERROR", error=failure)

    def planning_information(self, model: TableName, record: Record, technique: str, reason: str, took: Timing) -> None:
        chosen = {"maintenance_type": f"MAINTENANCE_TYPE_{technique.upper()}", "is_chosen": True, "is_applicable": True}
        self._add(model, record, _PLANNING, reason, {"technique_information": [chosen], "timing": vars(took)})

    def recent_timings(self, spark: Spark, model: TableName) -> list[Timing]:
        of_model = f"origin.table_name = {literal(str(model))}"
        events = self._find(spark, _PLANNING, of_model, "timestamp", _RECENT_UPDATES)
        return [Timing(**details["timing"]) for details in events]

    def copy_record(self, model: TableName, record: Record, checked_version: int) -> None:
        """Delta's log clean-up takes the original from a table that has had no input for a month."""
        details = {"version": checked_version, "record": record.to_dict()}
        self._add(model, record, _RECORD_COPY, f"Progress of {model}", details, maturity_level="EVOLVING")

    def find_copy(self, spark: Spark, identity: str) -> tuple[Record, int] | None:
        version = f"CAST(get_json_object(details, '$.{_RECORD_COPY}.version') AS bigint)"
        copies = self._find(spark, _RECORD_COPY, f"origin.flow_id = {literal(identity)}", version, 1)
        return next(((read_record(copy["record"]), copy["version"]) for copy in copies), None)

    @property
    def pending(self) -> bool:
        return bool(self._events)

    def flush(self, spark: Spark) -> None:
        events, self._events = self._events, []
        query = (
            "SELECT id, sequence, origin, timestamp_millis(timestamp) AS timestamp, message, level, "
            f"maturity_level, error, event_type, details FROM ({rows_from_json(events, _FIELDS)})"
        )
        if describe(spark, self.table) is None:
            create_schema(spark, self.table.schema)
            try:
                spark.execute(f"CREATE TABLE {self.table.sql} USING delta AS {query}", light=True)
                return
            except SparkError as error:
                if error.is_any("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION"):
                    self._register_folder(spark)
                elif not is_conflict(error):
                    raise
        spark.execute(f"INSERT INTO {self.table.sql} BY NAME {query}", light=True)

    def _find(self, spark: Spark, event_type: str, condition: str, latest_by: str, limit: int) -> list[Any]:
        try:
            rows = spark.execute(
                f"SELECT details FROM {self.table.sql} WHERE event_type = {literal(event_type)} AND {condition} "
                f"ORDER BY {latest_by} DESC LIMIT {limit}"
            ).rows
        except SparkError as error:
            if error.is_any(*NOT_FOUND):
                return []
            raise
        return [json.loads(details)[event_type] for (details,) in rows]

    def _register_folder(self, spark: Spark) -> None:
        """Take over the log of a run that was killed between Delta's commit and the catalog's."""
        schema = dict(spark.execute(f"DESCRIBE SCHEMA {self.table.schema.sql}").rows)
        folder = f"{schema['Location']}/{self.table.name}"
        spark.execute(f"CREATE TABLE IF NOT EXISTS {self.table.sql} USING delta LOCATION {literal(folder)}")

    def _add(
        self,
        model: TableName,
        record: Record | None,
        event_type: str,
        message: str,
        details: Mapping[str, Any],
        **overrides: object,
    ) -> None:
        origin = {
            "pipeline_name": self._project,
            "update_id": self.invocation,
            "table_name": str(model),
            "dataset_name": model.name,
            "flow_name": model.name,
            "flow_id": record and record.identity,
            "batch_id": record and record.sequence,
        }
        event = {
            "id": str(uuid.uuid4()),
            "origin": origin,
            "timestamp": time.time_ns() // 1_000_000,
            "message": message,
            "level": "INFO",
            "maturity_level": "STABLE",
            "event_type": event_type,
            "details": json.dumps({event_type: details}),
        }
        with self._lock:
            self._events.append(event | {"sequence": len(self._events)} | overrides)
