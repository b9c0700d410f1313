"""The event log: a Delta table with Lakeflow's columns, written once at the end of a run."""

import json
import threading
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint, read_checkpoint
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable, read_stored_table
from dbt.adapters.lakeflow.delta.compaction import compact
from dbt.adapters.lakeflow.delta.schemas import create_schema
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import SparkError, without_values
from dbt.adapters.lakeflow.event_log.event import FIELDS, Event, id_of
from dbt.adapters.lakeflow.event_log.hooks import Hooks
from dbt.adapters.lakeflow.ivm.cost import Timing
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import NOT_FOUND, is_conflict
from dbt.adapters.lakeflow.spark.sizing import FEW_FILES
from dbt.adapters.lakeflow.spark.transport import user_name
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import literal, literals, rows_from_json, timestamp

BUILT_AS = "Built as "
_RECENT_UPDATES = 30
_RECENT_DAYS = 90
_CHECKPOINT_COPY = "progress_record"


class EventLog:
    """Holds a run's events until `flush`. Its hooks get them at once."""

    def __init__(self, table: TableName, project: str, invocation: str, command: str, hooks: Hooks) -> None:
        self.table = table
        self.invocation = invocation
        # The latest status of each model in this run.
        self.statuses: dict[TableName, str] = {}
        self._defined: set[TableName | None] = set()
        self._project = project
        self._hooks = hooks
        self._events: list[dict[str, Any]] = []
        self._lock = threading.Lock()
        started = {"cause": "USER_ACTION", "run_as": user_name(), "command": command}
        self._opening = [Event("create_update", f"`{command}` started.", started), _progress("RUNNING")]

    @property
    def pending(self) -> bool:
        return bool(self._events)

    def define(self, definition: Event) -> None:
        """Log a model's definition, only once however many steps its update takes."""
        if definition.table not in self._defined:
            self._defined.add(definition.table)
            self.add(definition)

    def add(self, event: Event) -> None:
        with self._lock:
            for each in (*self._opening, event):
                self._events.append(each.as_dict(self._project, self.invocation, len(self._events)))
                self._hooks.offer(self._events[-1], each.occasions)
            self._opening = []
            if event.event_type == "flow_progress" and event.table and event.invocation is None:
                self.statuses[event.table] = event.details["status"]

    def end(self, cancelled: bool, error: BaseException | None) -> list[str]:
        """Close the update and wait for the hooks. Return a warning for each hook that missed events."""
        if self.pending or error:
            failed = error is not None or "FAILED" in self.statuses.values()
            self.add(_progress("CANCELED" if cancelled else "FAILED" if failed else "COMPLETED", error))
        ends = self._hooks.finish()
        if self.pending:
            for event in ends:
                self.add(event)
        return [event.message for event in ends if event.level == "WARN"]

    def flush(self, spark: Spark, but: Collection[str] = ()) -> None:
        """Write the pending events to the table.

        `but` has the ids of events that another run has written for this one.
        """
        events, self._events = [event for event in self._events if event["id"] not in but], []
        if create_log(spark, self.table, events):
            return
        # Before the write, Delta still has the table's state from the reads of this run.
        with spark.sized(FEW_FILES):
            with suppress(SparkError):
                compact(spark, self.table, each_write=True)
            spark.execute(f"INSERT INTO {self.table.sql} BY NAME {_rows(events)}", no_codegen=True)

    def has_run(self, spark: Spark, invocation: str) -> bool:
        """Return whether the log has this invocation as a run of this project."""
        own = f"origin.update_id = {literal(invocation)} AND origin.pipeline_name = {literal(self._project)}"
        return bool(self._find(spark, "1", f"{own} LIMIT 1"))

    def last_builders(self, spark: Spark) -> dict[TableName, bool]:
        """Return, for each table that a run has updated, whether the latest such run was of this project."""
        latest = "to_json(array(origin.table_name, max_by(origin.pipeline_name, timestamp)))"
        pairs = map(json.loads, self._find(spark, latest, "event_type = 'flow_progress' GROUP BY origin.table_name"))
        return {TableName.from_text(name): project == self._project for name, project in pairs if name}

    def last_built_as(self, spark: Spark, table: TableName) -> str | None:
        """Return the materialization that last built the table if it is one of dbt's own, or else None."""
        completed = "get_json_object(details, '$.flow_progress.status') = 'COMPLETED'"
        latest = f"origin.table_name = {literal(str(table))} AND {completed} ORDER BY timestamp DESC LIMIT 1"
        messages = self._find(spark, "message", latest)
        return next((each.removeprefix(BUILT_AS) for each in messages if each.startswith(BUILT_AS)), None)

    def logged(self, spark: Spark, checkpoints: Sequence[Checkpoint]) -> set[str]:
        """Return the event ids of those of these commits that a run has reported.

        A copy of a checkpoint counts too, as it outlasts the clearing of old events.
        """
        ids, sequences = (
            literals(map(id_of, checkpoints)),
            ", ".join(str(checkpoint.sequence) for checkpoint in checkpoints),
        )
        copied = f"get_json_object(details, '$.{_CHECKPOINT_COPY}.record.attempt')"
        since = f"timestamp >= {timestamp(min(checkpoint.clock for checkpoint in checkpoints))}"
        reports = f"id IN ({ids}) OR {copied} IN ({literals(checkpoint.attempt for checkpoint in checkpoints)})"
        found = self._find(
            spark, f"DISTINCT coalesce({copied}, id)", f"{since} AND origin.batch_id IN ({sequences}) AND ({reports})"
        )
        return {str(uuid.UUID(each)) for each in found}

    def recent_timings(self, spark: Spark, model: TableName) -> list[Timing]:
        """Return the timings of a model's latest updates, newest first."""
        timing = "get_json_object(details, '$.planning_information.timing')"
        newest = f"slice(sort_array(collect_list(struct(timestamp, {timing} AS timing)), false), 1, {_RECENT_UPDATES})"
        recent = f"timestamp > current_date() - INTERVAL {_RECENT_DAYS} DAYS"
        timed = f"{recent} AND event_type = 'planning_information' AND {timing} IS NOT NULL GROUP BY origin.table_name"
        # The timings of all models, so that a run asks once.
        timings = f"to_json(struct(origin.table_name, {newest}.timing AS timings))"
        found = spark.cached(self.table, "timings", partial(self._find, spark, timings, timed))
        own = (each["timings"] for each in map(json.loads, found) if each["table_name"] == str(model))
        return [Timing(**json.loads(each)) for each in next(own, ())]

    def copy_checkpoint(self, model: TableName, checkpoint: Checkpoint, checked_version: int) -> None:
        """Log a copy of a checkpoint.

        Delta's log clean-up takes the original from a table that has had no input for a month.
        """
        details = {"version": checked_version, "record": checkpoint.to_dict()}
        self.add(Event(_CHECKPOINT_COPY, f"Checkpoint of {model}", details, model, checkpoint, "METRICS", "EVOLVING"))

    def stored_table(self, spark: Spark, table: TableName) -> StoredTable:
        """Read what is stored of a model's table, with the log's copy of its checkpoint to fall back on."""
        return read_stored_table(spark, table, lambda identity: self._find_copy(spark, identity))

    def _find_copy(self, spark: Spark, identity: str) -> tuple[Checkpoint, int] | None:
        version = f"CAST(get_json_object(details, '$.{_CHECKPOINT_COPY}.version') AS bigint)"
        of_table = f"event_type = {literal(_CHECKPOINT_COPY)} AND origin.flow_id = {literal(identity)}"
        for details in self._find(spark, "details", f"{of_table} ORDER BY {version} DESC LIMIT 1"):
            copy = json.loads(details)[_CHECKPOINT_COPY]
            return read_checkpoint(copy["record"]), copy["version"]
        return None

    def _find(self, spark: Spark, value: str, condition: str) -> list[Any]:
        try:
            with spark.sized(FEW_FILES):
                rows = spark.execute(f"SELECT {value} FROM {self.table.sql} WHERE {condition}", no_codegen=True).rows
            return [row[0] for row in rows]
        except SparkError as error:
            if error.is_any(*NOT_FOUND):
                return []
            raise


def create_log(spark: Spark, table: TableName, events: Sequence[Mapping[str, Any]] = ()) -> bool:
    """Create the log's table with these events. Return False if it exists, and so has not got them."""
    if Table(spark, table).exists():
        return False
    create_schema(spark, table.schema)
    try:
        spark.execute(f"CREATE TABLE {table.sql} USING delta AS {_rows(events)}", no_codegen=True)
        return True
    except SparkError as error:
        if error.is_any("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION"):
            # A run was killed between Delta's commit and the catalog's.
            folder = f"{dict(spark.execute(f'DESCRIBE SCHEMA {table.schema.sql}').rows)['Location']}/{table.name}"
            spark.execute(f"CREATE TABLE IF NOT EXISTS {table.sql} USING delta LOCATION {literal(folder)}")
        elif not is_conflict(error):
            raise
    return False


def _rows(events: Sequence[Mapping[str, Any]]) -> str:
    return rows_from_json([{**event, "details": json.dumps(event["details"])} for event in events], FIELDS)


def _progress(state: str, error: BaseException | None = None) -> Event:
    message, level = (
        f"The update is {state}. {without_values(error) if error else ''}".strip(),
        "ERROR" if state == "FAILED" else "INFO",
    )
    return Event("update_progress", message, {"state": state}, level=level, error=error)
