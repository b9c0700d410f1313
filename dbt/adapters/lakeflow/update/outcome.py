"""What an update did, and how dbt says so."""

import operator
from dataclasses import astuple, dataclass, field, replace

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.delta.history import Commit
from dbt.adapters.lakeflow.wording import TextEnum, counted

RECOMPUTE = "complete_recompute"


class Refresh(TextEnum):
    NO_OP = "no_op"
    INCREMENTAL = "incremental"
    FULL = "full"


@dataclass(frozen=True)
class RowChanges:
    inserted: int = 0
    updated: int = 0
    deleted: int = 0

    @classmethod
    def of(cls, commit: Commit) -> "RowChanges":
        if commit.operation != "MERGE":
            return cls(commit.metric("numOutputRows"))
        return cls(*(commit.metric(f"numTargetRows{verb}") for verb in ("Inserted", "Updated", "Deleted")))

    @property
    def upserted(self) -> int:
        return self.inserted + self.updated

    @property
    def total(self) -> int:
        return self.inserted + self.updated + self.deleted

    def __str__(self) -> str:
        signed = [
            f"{sign}{n:,}" for sign, n in zip("+~-", (self.inserted, self.updated, self.deleted), strict=True) if n
        ]
        return f"{' '.join(signed) or 0} {'row' if self.total == 1 else 'rows'}"


@dataclass(frozen=True)
class Outcome:
    refresh: Refresh
    technique: str
    reason: str
    rows: RowChanges = field(default_factory=RowChanges)
    counts: Counts = field(default_factory=Counts)
    # How many seconds the cost model gave it, before any correction by past timings.
    estimate: float | None = None
    steps: int = 1
    # Why a view was recomputed, by Lakeflow's name for it.
    issue: str | None = None
    # All that it reads, if that is tables alone; and whether it may have work though no input shows any.
    tables_read: frozenset[str] | None = None
    is_volatile: bool = False

    @classmethod
    def idle(cls, reason: str) -> "Outcome":
        return cls(Refresh.NO_OP, "no_op", reason)

    def then(self, step: "Outcome") -> "Outcome":
        """Combine this and a later step of the same run into one outcome."""
        if Refresh.NO_OP in (self.refresh, step.refresh):
            return step if self.refresh is Refresh.NO_OP else self
        rows = RowChanges(*map(operator.add, astuple(self.rows), astuple(step.rows)))
        return replace(self, rows=rows, counts=self.counts.plus(step.counts), steps=self.steps + 1)

    def __str__(self) -> str:
        if self.refresh is Refresh.NO_OP:
            return f"no_op: {self.reason}"
        counts = self.counts
        details = [str(self.rows)]
        if counts.files:
            details[0] += f" from {counted(counts.files, 'file')}"
        if self.steps > 1:
            details[0] += f" in {self.steps:,} steps"
        tallies = {"dropped": counts.dropped, "quarantined": counts.quarantined, "rescued": counts.rescued}
        tallies |= {"late": counts.late, "skipped": counts.skipped, "replayed": counts.replayed}
        tallies |= {"erased": counts.erased, "duplicate": counts.duplicates}
        details += [f"{count:,} {name}" for name, count in tallies.items() if count]
        return f"{self.refresh}: {self.reason + ', ' if self.refresh is Refresh.FULL else ''}{', '.join(details)}"
