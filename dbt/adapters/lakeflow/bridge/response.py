"""What an update adds to its entry in run_results.json."""

from dataclasses import dataclass

from dbt.adapters.contracts.connection import AdapterResponse

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.update.outcome import Outcome


@dataclass
class LakeflowResponse(AdapterResponse):
    refresh: str | None = None
    technique: str | None = None
    reason: str | None = None
    statements: int | None = None
    files_loaded: int | None = None
    rows_dropped: int | None = None
    rows_quarantined: int | None = None
    rows_rescued: int | None = None
    rows_late: int | None = None
    rows_duplicate: int | None = None
    rows_upserted: int | None = None
    rows_deleted: int | None = None

    @classmethod
    def of(cls, model: ModelSpec, outcome: Outcome, statements: int) -> "LakeflowResponse":
        return cls(
            _message=f"OK {outcome}",
            rows_affected=outcome.rows.total,
            refresh=outcome.refresh.value,
            technique=outcome.technique,
            reason=outcome.reason,
            statements=statements,
            files_loaded=outcome.counts.files,
            rows_dropped=outcome.counts.dropped,
            rows_quarantined=outcome.counts.quarantined,
            rows_rescued=outcome.counts.rescued,
            rows_late=outcome.counts.late,
            rows_duplicate=outcome.counts.duplicates,
            rows_upserted=outcome.rows.upserted if model.changes else None,
            rows_deleted=outcome.rows.deleted if model.changes else None,
        )
