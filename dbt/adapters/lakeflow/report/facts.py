"""All that the page shows, as plain data."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.delta.schemas import table_names
from dbt.adapters.lakeflow.report.history import read_history
from dbt.adapters.lakeflow.report.outline import Outline
from dbt.adapters.lakeflow.report.quarantines import read_quarantine
from dbt.adapters.lakeflow.report.status import Status
from dbt.adapters.lakeflow.spark.client import Spark

_ERROR = re.compile(r"(?<=^Failed): .*| \(.*", re.DOTALL)


def gather(spark: Spark, outline: Outline, statuses: Sequence[Status], days: int, sample_rows: int) -> dict[str, Any]:
    """Collect each model's declaration, status, history and quarantine for the page."""
    history = read_history(spark, outline.event_log, (str(each.table) for each in outline.datasets), days)
    schemas = {each.table.schema for each in outline.datasets if each.kind != "source"}
    existing = {schema.child(name) for schema in schemas for name in table_names(spark, schema)}
    # The page has each failure among a model's updates.
    shown = {each.table: each.as_dict() | {"summary": each.summary, "failure_cause": None} for each in statuses}
    models = []
    for dataset in outline.datasets:
        quarantine_table = quarantine_of(dataset.table)
        quarantine = read_quarantine(spark, quarantine_table, sample_rows) if quarantine_table in existing else None
        models.append({**asdict(dataset), "table": str(dataset.table), "quarantine": quarantine})
        models[-1] |= history[str(dataset.table)] | {"status": shown.get(str(dataset.table))}
        if sample_rows:
            continue
        for update in models[-1]["updates"]:
            # An error of dbt's, or one that an earlier release logged, may quote a row.
            if not update.get("holds_no_values"):
                update |= {key: _ERROR.sub("", update[key]) for key in ("message", "reason") if key in update}
    written = time.time_ns() // 1_000_000
    return {"project": outline.project, "target": outline.target, "written": written, "days": days, "models": models}
