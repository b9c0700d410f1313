"""Report: turn what an update did into events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.errors import DataError, LakeflowError
from dbt.adapters.lakeflow.event_log.event import Event, id_of
from dbt.adapters.lakeflow.event_log.flows import flow_definition, flow_failure
from dbt.adapters.lakeflow.ivm.cost import Timing
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.transaction import Transaction


def definition(model: ModelSpec, columns: Sequence[Column]) -> Event:
    kind = "snapshot" if model.changes and model.changes.from_snapshot else model.kind
    return flow_definition(model.table, kind, model.inputs, model.description, columns)


def report(plan: Plan, transaction: Transaction, outcome: Outcome, seconds: float) -> None:
    """Add the events of a step that succeeded to the run's log."""
    context, committed, commit = transaction.context, transaction.checkpoint, transaction.commit
    model, log, checkpoint = context.model, context.run.log, committed or context.stored.checkpoint
    if committed:
        context.run.reported.append(committed)
    elif not context.run.logs_idle:
        return
    log.define(definition(model, plan.columns))
    if model.kind == "materialized_view":
        log.add(_planning(model, checkpoint, outcome, seconds))
    metrics = plan.backlog.metrics | {"num_output_bytes": commit.bytes_added if commit else 0}
    event = progress_event(model, checkpoint, outcome, seconds, metrics)
    log.add(replace(event, id=id_of(committed)) if committed else event)
    if checkpoint is not None:
        shared = checkpoint.shared or (not committed and context.stored.foreign_write is not None)
        log.copy_checkpoint(model.table, replace(checkpoint, shared=shared), transaction.version)


def failure(model: ModelSpec, transaction: Transaction | None, error: LakeflowError, seconds: float) -> Event:
    details: dict[str, Any] = {"duration_seconds": round(seconds, 3)}
    counts = Counts()
    # The counts of a commit that may have landed are left to the next run, which can tell.
    if transaction and not transaction.commit and (not transaction.is_sent or isinstance(error, DataError)):
        counts = replace(transaction.counts, checks=transaction.checks)
    if counts.violations or counts.checks:
        details["data_quality"] = {"expectations": _expectations(model, counts)}
    return flow_failure(model.table, error, details, alerts=bool(_alerting(model, counts)))


def progress_event(
    model: ModelSpec, checkpoint: Checkpoint | None, outcome: Outcome, seconds: float | None, metrics: dict[str, int]
) -> Event:
    counts, rows = outcome.counts, outcome.rows
    tallies = {"num_output_rows": rows.upserted, "num_upserted_rows": rows.upserted, "num_deleted_rows": rows.deleted}
    optional = {"num_files": counts.files, "num_late_rows": counts.late, "num_rescued_rows": counts.rescued}
    optional |= {"num_replayed_rows": counts.replayed, "num_skipped_rows": counts.skipped}
    optional |= {"num_skipped_commits": counts.skipped_commits, "num_erased_rows": counts.erased}
    optional |= {"num_duplicate_rows": counts.duplicates}
    details: dict[str, Any] = {
        "status": "IDLE" if outcome.refresh is Refresh.NO_OP else "COMPLETED",
        "metrics": tallies | metrics | {name: count for name, count in optional.items() if count is not None},
        "refresh": outcome.refresh.value,
        "technique": outcome.technique,
        "reason": outcome.reason,
        "duration_seconds": seconds and round(seconds, 3),
    }
    if counts.violations or counts.checks or counts.dropped:
        details["data_quality"] = {
            # As in Lakeflow, these and the output rows add up to the input.
            "dropped_records": (counts.dropped or 0) + (counts.quarantined or 0),
            "quarantined_records": counts.quarantined or 0,
            "warned_records": counts.warned or 0,
            "expectations": _expectations(model, counts),
        }
    alerting = _alerting(model, counts)
    facts = (
        f". {rule.name} is broken by "
        + ("the table" if rule in model.checks else f"{counts.violations[rule.name]:,} of {counts.evaluated:,}")
        for rule in alerting
    )
    # With no rules, rows are dropped only by the mode DROPMALFORMED.
    is_left_out = counts.late or counts.rescued or counts.skipped_commits or (counts.dropped and not model.rules)
    alerts = bool(alerting or is_left_out)
    message, level = f"{outcome}{''.join(facts)}", "WARN" if alerts else "INFO"
    return Event("flow_progress", message, details, model.table, checkpoint, level, alerts=alerts)


def _alerting(model: ModelSpec, counts: Counts) -> list[Rule]:
    found = counts.violations | counts.checks
    return [
        rule for rule in (*model.rules, *model.checks) if rule.alerts(found.get(rule.name, 0), counts.evaluated or 0)
    ]


def _expectations(model: ModelSpec, counts: Counts) -> list[dict[str, object]]:
    """A check of the whole table has that for its one record."""
    results = {name: (counts.evaluated or 0, failed) for name, failed in counts.violations.items()}
    results |= {name: (1, min(failed, 1)) for name, failed in counts.checks.items()}
    return [
        {
            "name": name,
            "dataset": model.table.name,
            "passed_records": records - failed,
            "failed_records": failed,
            "alert": name in [rule.name for rule in _alerting(model, counts)],
        }
        for name, (records, failed) in results.items()
    ]


def _planning(model: ModelSpec, checkpoint: Checkpoint | None, outcome: Outcome, seconds: float) -> Event:
    technique = outcome.technique.upper()
    chosen: dict[str, Any] = {"maintenance_type": f"MAINTENANCE_TYPE_{technique}", "is_chosen": True}
    chosen["is_applicable"] = True
    if outcome.issue:
        chosen["incrementalization_issues"] = [{"issue_type": outcome.issue, "prevent_incrementalization": True}]
    details: dict[str, Any] = {
        "technique_information": [chosen],
        "source_table_information": [
            {"table_name": name} for name in (checkpoint.state.table_positions if checkpoint else ())
        ],
        "target_table_information": {"table_name": str(model.table)},
    }
    if outcome.estimate is not None:
        details["timing"] = vars(Timing(outcome.refresh.value, outcome.estimate, seconds))
    message = f"Flow '{model.table.name}' has been planned to be executed as {technique}: {outcome.reason}."
    return Event("planning_information", message, details, model.table, checkpoint)
