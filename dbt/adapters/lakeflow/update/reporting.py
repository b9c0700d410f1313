"""Report: turn what an update did into events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Counts, Record
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.errors import DataError, LakeflowError
from dbt.adapters.lakeflow.event_log.event import Event, id_of
from dbt.adapters.lakeflow.event_log.flows import flow_definition, flow_failure
from dbt.adapters.lakeflow.expectations.enforcement import count_routed
from dbt.adapters.lakeflow.expectations.evaluation import routed
from dbt.adapters.lakeflow.ivm.cost import Timing
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.transaction import Attempt


def count_stored(spark: Spark, model: ModelSpec, version: int) -> Counts:
    """For rules that only count, and so were not asked before the commit."""
    rows = routed(f"SELECT * FROM {model.table.sql} VERSION AS OF {version}", model.rules, {})
    return replace(count_routed(spark, f"({rows})", model.rules), late=None)


def definition(model: ModelSpec, columns: Sequence[Column]) -> Event:
    kind = "snapshot" if model.changes and model.changes.from_snapshot else model.kind
    return flow_definition(model.table, kind, model.inputs, model.description, columns)


def report(attempt: Attempt, outcome: Outcome, seconds: float) -> None:
    model, log, record = attempt.model, attempt.log, attempt.committed or attempt.progress.record
    if model.kind == "materialized_view":
        log.add(_planning(model, record, outcome, seconds))
    metrics = attempt.left_over.metrics | {"num_output_bytes": attempt.landed.bytes_added if attempt.landed else 0}
    event = progress_event(model, record, outcome, seconds, metrics)
    log.add(replace(event, id=id_of(attempt.committed)) if attempt.committed else event)
    if record is not None:
        shared = record.shared or (not attempt.committed and attempt.progress.foreign_write is not None)
        log.copy_record(model.table, replace(record, shared=shared), attempt.version)


def failure(model: ModelSpec, attempt: Attempt | None, error: LakeflowError, seconds: float) -> Event:
    details: dict[str, Any] = {"duration_seconds": round(seconds, 3)}
    # The counts of a commit that may have landed are left to the next run, which can tell.
    is_unwritten = attempt and not attempt.committed and (not attempt.commit_sent or isinstance(error, DataError))
    counts = attempt.counts if attempt and is_unwritten else Counts()
    if counts.violations:
        details["data_quality"] = {"expectations": _expectations(model, counts)}
    return flow_failure(model.table, error, details, alerts=bool(_alerting(model, counts)))


def progress_event(
    model: ModelSpec, record: Record | None, outcome: Outcome, seconds: float | None, metrics: dict[str, int]
) -> Event:
    counts, rows = outcome.counts, outcome.rows
    tallies = {"num_output_rows": rows.upserted, "num_upserted_rows": rows.upserted, "num_deleted_rows": rows.deleted}
    optional = {"num_files": counts.files, "num_late_rows": counts.late, "num_rescued_rows": counts.rescued}
    optional |= {"num_replayed_rows": counts.replayed, "num_skipped_rows": counts.skipped}
    optional["num_skipped_commits"] = counts.skipped_commits
    details: dict[str, Any] = {
        "status": "IDLE" if outcome.refresh == "no_op" else "COMPLETED",
        "metrics": tallies | metrics | {name: count for name, count in optional.items() if count is not None},
        "refresh": outcome.refresh,
        "technique": outcome.technique,
        "reason": outcome.reason,
        "duration_seconds": seconds and round(seconds, 3),
    }
    if counts.violations or counts.dropped:
        details["data_quality"] = {
            # As in Lakeflow, these and the output rows add up to the input.
            "dropped_records": (counts.dropped or 0) + (counts.quarantined or 0),
            "quarantined_records": counts.quarantined or 0,
            "warned_records": counts.warned or 0,
            "expectations": _expectations(model, counts),
        }
    alerting = _alerting(model, counts)
    facts = (
        f". {rule.name} is broken by {counts.violations[rule.name]:,} of {counts.evaluated:,}" for rule in alerting
    )
    # With no rules, rows are dropped only by the mode DROPMALFORMED.
    is_left_out = counts.late or counts.rescued or counts.skipped_commits or (counts.dropped and not model.rules)
    alerts = bool(alerting or is_left_out)
    message, level = f"{outcome}{''.join(facts)}", "WARN" if alerts else "INFO"
    return Event("flow_progress", message, details, model.table, record, level, alerts=alerts)


def _alerting(model: ModelSpec, counts: Counts) -> list[Rule]:
    return [rule for rule in model.rules if rule.alerts(counts.violations.get(rule.name, 0), counts.evaluated or 0)]


def _expectations(model: ModelSpec, counts: Counts) -> list[dict[str, object]]:
    return [
        {
            "name": name,
            "dataset": model.table.name,
            "passed_records": (counts.evaluated or 0) - failed,
            "failed_records": failed,
            "alert": name in [rule.name for rule in _alerting(model, counts)],
        }
        for name, failed in counts.violations.items()
    ]


def _planning(model: ModelSpec, record: Record | None, outcome: Outcome, seconds: float) -> Event:
    technique = outcome.technique.upper()
    chosen: dict[str, Any] = {"maintenance_type": f"MAINTENANCE_TYPE_{technique}", "is_chosen": True}
    chosen["is_applicable"] = True
    if outcome.issue:
        chosen["incrementalization_issues"] = [{"issue_type": outcome.issue, "prevent_incrementalization": True}]
    details: dict[str, Any] = {
        "technique_information": [chosen],
        "source_table_information": [{"table_name": name} for name in (record.tables if record else ())],
        "target_table_information": {"table_name": str(model.table)},
    }
    if outcome.estimate is not None:
        details["timing"] = vars(Timing(outcome.refresh, outcome.estimate, seconds))
    message = f"Flow '{model.table.name}' has been planned to be executed as {technique}: {outcome.reason}."
    return Event("planning_information", message, details, model.table, record)
