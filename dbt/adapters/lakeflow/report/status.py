"""How far behind each model is, and how it last fared. Nothing here writes."""

import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER, QUARANTINE
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError, StateError, without_values
from dbt.adapters.lakeflow.materializations.parts import parts_of
from dbt.adapters.lakeflow.sources.base import ReadContext, Waiting
from dbt.adapters.lakeflow.sources.delta.renamed import with_present_names
from dbt.adapters.lakeflow.sources.delta.waiting import waiting_commits
from dbt.adapters.lakeflow.sources.freshness import first_write_after
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import NOT_FOUND
from dbt.adapters.lakeflow.spark.sizing import FEW_FILES
from dbt.adapters.lakeflow.sql.extensions.forms import streamed_tables
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.streaming.stateful import watermark_of
from dbt.adapters.lakeflow.update.renames import awaits_rename
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.wording import counted, duration


@dataclass(frozen=True)
class Status:
    """Its times are in milliseconds since 1970."""

    name: str
    kind: str
    table: str
    max_lag: timedelta | None
    is_built: bool = False
    last_success: int | None = None
    last_failure: int | None = None
    failure_cause: str | None = None
    # None where it cannot be counted, as for a view over files.
    waiting: Sequence[Waiting] | None = None
    watermark: int | None = None
    quarantined: int | None = None
    # Why something could not be read.
    error: str | None = None
    # Since when input has waited to reach it, and the model in which that waits.
    behind_since: int | None = None
    held_up_by: str | None = None
    now: int = field(default_factory=lambda: time.time_ns() // 1_000_000)

    @property
    def lag(self) -> timedelta:
        return timedelta(milliseconds=max(self.now - (self.behind_since or self.now), 0))

    @property
    def is_behind(self) -> bool:
        """Whether it is past its `max_lag`. One that was never built is."""
        return self.max_lag is not None and (not self.is_built or self.lag > self.max_lag)

    @property
    def is_failing(self) -> bool:
        return (self.last_failure or 0) > (self.last_success or 0)

    @property
    def summary(self) -> str:
        """Its lag, in a sentence."""
        limit = f", and its max_lag is {duration(self.max_lag)}" if self.max_lag else ""
        if not self.is_built:
            return f"It has not been built{limit}."
        if self.behind_since is None:
            return "No input waits."
        counts = ", ".join(f"{counted(each.count, each.unit)} of {each.input}" for each in self.waiting or ())
        cause = f"input waits in {self.held_up_by}" if self.held_up_by else counts or "since its last success"
        return f"It is {duration(self.lag)} behind ({cause}){limit}."

    def as_dict(self) -> dict[str, Any]:
        facts = {key: value for key, value in asdict(self).items() if key not in ("max_lag", "now")}
        limit = self.max_lag and self.max_lag.total_seconds()
        derived = {"lag_seconds": round(self.lag.total_seconds()), "max_lag_seconds": limit}
        return facts | derived | {"is_behind": self.is_behind, "is_failing": self.is_failing}


@dataclass(frozen=True)
class Builtin:
    """A `table`, `incremental` model or snapshot, which keeps no positions, and the tables that it reads."""

    name: str
    table: TableName
    inputs: tuple[TableName, ...]


def read_status(spark: Spark, model: ModelSpec, run: Run) -> Status:
    """Read what a model's tables and sources tell. `completed` adds the rest."""
    status = Status(model.name, model.kind, str(model.table), model.max_lag)
    try:
        if model.renamed_from and awaits_rename(spark, model):
            model = replace(model, table=model.renamed_from)
        checkpoint = run.log.stored_table(spark, model.table).last_checkpoint
        if checkpoint is None:
            return status
        watermarks = [watermark_of(flow.watermarks) for flow in checkpoint.state.flows.stateful if flow.watermarks]
        status = replace(status, is_built=True, last_success=checkpoint.clock, watermark=watermark_of(watermarks))
        if side := checkpoint.side_tables.get(QUARANTINE):
            with spark.sized(FEW_FILES):
                count = spark.row(f"SELECT count(*) FROM {TableName(side.name).sql}", no_codegen=True)[0]
            status = replace(status, quarantined=count)
        return replace(status, waiting=_waiting(spark, model, run, checkpoint))
    except (ConfigError, DataError, SparkError, StateError) as error:
        return replace(status, error=without_values(error))


def completed(
    spark: Spark,
    log: TableName,
    statuses: Sequence[Status],
    upstream: Mapping[str, Collection[str]],
    between: Collection[Builtin],
) -> list[Status]:
    """Add each model's last results from the event log, and its lag, which includes that of the models `upstream`."""
    results, own = _last_results(spark, log), dict[str, Status]()
    for status in statuses:
        success, failure, cause = results.get(status.table, (None, None, None))
        success = max(filter(None, (success, status.last_success)), default=None)
        since = success if status.waiting is None else min((each.since for each in status.waiting), default=None)
        own[status.name] = replace(
            status, last_success=success, last_failure=failure, failure_cause=cause, behind_since=since
        )
        if status.error and success:
            own[status.name] = replace(own[status.name], is_built=True)
    known = own | {each.name: _of_builtin(spark, each, results.get(str(each.table), (None,))[0]) for each in between}
    return [_with_lag_of(each, [known[name] for name in upstream[each.name] if name in known]) for each in own.values()]


def _with_lag_of(status: Status, upstream: Sequence[Status]) -> Status:
    late = [each for each in (status, *upstream) if each.behind_since is not None]
    latest = min(late, key=lambda each: each.behind_since or 0, default=status)
    return status if latest is status else replace(status, behind_since=latest.behind_since, held_up_by=latest.name)


def _waiting(spark: Spark, model: ModelSpec, run: Run, checkpoint: Checkpoint) -> list[Waiting] | None:
    state = checkpoint.state
    if not state.positions:
        return [] if checkpoint.settled_as else None
    names = state.streamed_inputs
    if model.kind == "materialized_view":
        return _waiting_in_view(spark, model, checkpoint)
    # Only files, topics and new flows need the model's query. Beneath a running total, hidden tables have the streams.
    is_plain_stream = names.keys() <= state.table_positions.keys() and state.definition == model.data_hash
    if names and is_plain_stream:
        return _waiting_commits(spark, names, state.table_positions)
    found = list[Waiting]()
    for part in parts_of(spark, model, run):
        own = checkpoint if part.table == model.table else run.log.stored_table(spark, part.table).last_checkpoint
        if own is None:
            return None
        if part.kind == "materialized_view":
            waiting = _waiting_in_view(spark, part, own)
        else:
            waiting = _waiting_in_streams(spark, part, run, own)
        if waiting is None:
            return None
        found += waiting
    return found


def _waiting_commits(spark: Spark, names: Mapping[str, str], positions: Mapping[str, TablePosition]) -> list[Waiting]:
    found = (waiting_commits(spark, TableName.from_text(name), positions[key]) for key, name in names.items())
    return list(filter(None, found))


def _waiting_in_view(spark: Spark, view: ModelSpec, checkpoint: Checkpoint) -> list[Waiting] | None:
    """Return None if it has been edited and a table that it last read is gone, as after that table's rename."""
    state = checkpoint.state
    names = state.streamed_inputs or {key: key for key in state.positions}
    tables = (TableName.from_text(name) for name in names.values())
    if state.definition != view.data_hash and not _all_exist(spark, tables):
        return None
    return _waiting_commits(spark, names, state.table_positions)


def _waiting_in_streams(spark: Spark, part: ModelSpec, run: Run, checkpoint: Checkpoint) -> list[Waiting] | None:
    """Return None if a flow has yet to begin, or an edit streams a table that has yet to be built or renamed."""
    if checkpoint.state.definition != part.data_hash and not _all_exist(spark, streamed_tables(part.sql)):
        return None
    state, ledger = with_present_names(spark, checkpoint, part.sql).state, checkpoint.side_tables.get(LEDGER)
    reading = ReadContext(spark, part.sql, part, TableName(ledger.name) if ledger else None)
    sources = find_streams(part, run.resolver, state.flows.streams).sources
    if any(stream.key not in state.positions for stream in sources):
        return None
    with spark.sized(FEW_FILES):
        found = [
            source.waiting_after(reading, stream, state.positions[stream.key]) for stream, source in sources.items()
        ]
    return list(filter(None, found))


def _all_exist(spark: Spark, names: Iterable[TableName]) -> bool:
    return all(Table(spark, name).exists() for name in names)


def _of_builtin(spark: Spark, model: Builtin, success: int | None) -> Status:
    """Return as much of the status of one of dbt's own tables as bears on the models below it."""
    times = [first_write_after(spark, name, success) for name in model.inputs] if success else []
    since = min((time for time in times if time is not None), default=None)
    return Status(model.name, "table", str(model.table), None, behind_since=since)


def _last_results(spark: Spark, log: TableName) -> dict[str, tuple[int | None, int | None, str | None]]:
    """Return, by table, the times of its last success and its last failure, and the cause of that."""
    query = f"""SELECT model, max(time) FILTER (WHERE status IN ('COMPLETED', 'IDLE')),
          to_json(max(struct(time, message, holds_no_values)) FILTER (WHERE status = 'FAILED'))
        FROM (
          SELECT origin.table_name AS model, unix_millis(timestamp) AS time, message,
            get_json_object(details, '$.flow_progress.status') AS status,
            boolean(get_json_object(details, '$.flow_progress.holds_no_values')) AS holds_no_values
          FROM {log.sql}
          WHERE event_type = 'flow_progress' AND NOT get_json_object(details, '$.flow_progress.technique') <=> 'replay'
        ) GROUP BY model"""
    try:
        with spark.sized(FEW_FILES):
            rows = spark.execute(query, no_codegen=True).rows
    except SparkError as error:
        if not error.is_any(*NOT_FOUND):
            raise
        return {}
    failures = {model: json.loads(failure) if failure else {} for model, _, failure in rows}
    return {model: (success, failures[model].get("time"), _cause(failures[model])) for model, success, _ in rows}


def _cause(failure: Mapping[str, Any]) -> str | None:
    if failure and not failure.get("holds_no_values"):
        return "Its cause may show rows, and is in the event log."
    return str(failure["message"]).removeprefix("Failed: ") if failure else None
