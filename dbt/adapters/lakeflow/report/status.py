"""How far behind each model is, and how it last fared. Nothing here writes."""

import json
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER, QUARANTINE
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError, StateError, without_values
from dbt.adapters.lakeflow.materializations.parts import parts_of
from dbt.adapters.lakeflow.sources.base import ReadContext, Waiting
from dbt.adapters.lakeflow.sources.delta.waiting import waiting_commits
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import NOT_FOUND
from dbt.adapters.lakeflow.spark.sizing import FEW_FILES
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.streaming.stateful import watermark_of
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


def read_status(spark: Spark, model: ModelSpec, run: Run) -> Status:
    """Read what a model's tables and sources tell. `completed` adds the rest."""
    status = Status(model.name, model.kind, str(model.table), model.max_lag)
    try:
        checkpoint = run.log.stored_table(spark, model.table).last_checkpoint
        if checkpoint is None:
            return status
        watermarks = [watermark_of(flow.watermarks) for flow in checkpoint.state.flows.stateful if flow.watermarks]
        status = replace(status, is_built=True, last_success=checkpoint.clock, watermark=watermark_of(watermarks))
        if side := checkpoint.side_tables.get(QUARANTINE):
            with spark.sized(FEW_FILES):
                count = spark.row(f"SELECT count(*) FROM {TableName(side.name).sql}", no_codegen=True)[0]
            status = replace(status, quarantined=count)
        return replace(
            status, waiting=list(_waiting(spark, model, run, checkpoint)) if checkpoint.state.positions else None
        )
    except (ConfigError, DataError, SparkError, StateError) as error:
        return replace(status, error=without_values(error))


def completed(
    spark: Spark, log: TableName, statuses: Sequence[Status], upstream: Mapping[str, Collection[str]]
) -> list[Status]:
    """Add each model's last results from the event log, and its lag, which includes that of the models `upstream`."""
    results, own = _last_results(spark, log), {}
    for status in statuses:
        success, failure, cause = results.get(status.table, (None, None, None))
        success = max(filter(None, (success, status.last_success)), default=None)
        since = success if status.waiting is None else min((each.since for each in status.waiting), default=None)
        own[status.name] = replace(
            status, last_success=success, last_failure=failure, failure_cause=cause, behind_since=since
        )
    return [
        _with_lag_of(status, [own[name] for name in upstream[status.name] if name in own]) for status in own.values()
    ]


def _with_lag_of(status: Status, upstream: Sequence[Status]) -> Status:
    late = [each for each in (status, *upstream) if each.behind_since is not None]
    latest = min(late, key=lambda each: each.behind_since or 0, default=status)
    return status if latest is status else replace(status, behind_since=latest.behind_since, held_up_by=latest.name)


def _waiting(spark: Spark, model: ModelSpec, run: Run, checkpoint: Checkpoint) -> Iterator[Waiting]:
    state = checkpoint.state
    names = {stream.key: stream.input for stream in state.flows.streams if not stream.removed}
    names = names or {key: key for key in state.positions}
    tables = {key: TableName(tuple(name.split("."))) for key, name in names.items() if key in state.table_positions}
    for key, table in tables.items():
        yield from filter(None, [waiting_commits(spark, table, state.table_positions[key])])
    # Only files and topics need the options in the model's query. Beneath a running total, hidden tables read them.
    if len(tables) == len(names) and all(table.schema != model.table.state_schema for table in tables.values()):
        return
    for part in parts_of(spark, model, run):
        own = checkpoint if part.table == model.table else run.log.stored_table(spark, part.table).last_checkpoint
        if own is not None and part.kind != "materialized_view":
            yield from _waiting_in_streams(spark, part, run, own, skips_tables=own is checkpoint)


def _waiting_in_streams(
    spark: Spark, part: ModelSpec, run: Run, checkpoint: Checkpoint, skips_tables: bool
) -> Iterator[Waiting]:
    state, ledger = checkpoint.state, checkpoint.side_tables.get(LEDGER)
    reading = ReadContext(spark, part.sql, part, TableName(ledger.name) if ledger else None)
    for stream, source in find_streams(part, run.resolver, state.flows.streams).sources.items():
        if stream.key in state.positions and not (skips_tables and stream.key in state.table_positions):
            with spark.sized(FEW_FILES):
                waiting = source.waiting_after(reading, stream, state.positions[stream.key])
            yield from filter(None, [waiting])


def _last_results(spark: Spark, log: TableName) -> dict[str, tuple[int | None, int | None, str | None]]:
    """Return, by table, the times of its last success and its last failure, and the cause of that."""
    query = f"""SELECT model, max(time) FILTER (WHERE status IN ('COMPLETED', 'IDLE')),
          to_json(max(struct(time, message)) FILTER (WHERE status = 'FAILED'))
        FROM (
          SELECT origin.table_name AS model, unix_millis(timestamp) AS time, message,
            get_json_object(details, '$.flow_progress.status') AS status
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
    return str(failure["message"]).removeprefix("Failed: ") if failure else None
