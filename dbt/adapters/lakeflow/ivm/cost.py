"""Estimate in seconds what a refresh and a recompute would take, and pick the cheaper.

The constants were measured on two cores. A view's own recent timings correct them for its engine and its data.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.statistics import PlanStatistics

_MEGABYTE = 1024 * 1024
_READ_RATE = 45 * _MEGABYTE
_WRITE_RATE = 20 * _MEGABYTE
_COMMIT_SECONDS = 1.0
_STAGE_SECONDS = 0.7
_COMPARISON_SECONDS = 0.4
# A comparison hashes both versions, which goes faster than a query over them, and reads parts of them again.
_COMPARISON_READS = 2
# The cost of scanning a table for the few rows that match a change, as a share of computing from all its rows.
_SEARCH_SHARE = 0.35
# New rows often have new keys, by which most files are skipped.
_SEARCH_SHARE_FOR_NEW_ROWS = 0.15
# A merge rewrites whole files, most of whose rows did not change, and takes longer over each than a plain write.
_REWRITE_FACTOR = 10
_MERGE_SLOWNESS = 5
# Timings of updates that were estimated at under half or over twice as much say little about this one.
_ALIKE = 2
# A recompute must save this much, as it also shows every row as changed to readers of the table's changes.
_LEAST_SAVING_SECONDS = 0.5
_LEAST_SAVING_SHARE = 0.1
_WORTH_A_LOOK_SECONDS = 1.0


@dataclass(frozen=True)
class Timing:
    """The estimated and the measured seconds of a past update."""

    # incremental or full.
    refresh: str
    estimated: float
    measured: float


@dataclass(frozen=True)
class Estimate:
    """The seconds that an incremental refresh and a full recompute would take."""

    incremental: float
    full: float
    # What a recompute would add to the views that read this one.
    downstream: float = 0
    # The part of both that does not depend on the data.
    fixed: float = 0

    @property
    def is_close(self) -> bool:
        """Whether past timings could tip the choice, and so are worth the statement that reads them."""
        return self.full - self.fixed > _WORTH_A_LOOK_SECONDS and self.incremental > self.full * 0.4

    @property
    def favours_full(self) -> bool:
        full = self.full + self.downstream
        return self.incremental > full + max(_LEAST_SAVING_SECONDS, full * _LEAST_SAVING_SHARE)

    def corrected(self, timings: Sequence[Timing]) -> "Estimate":
        """Scale the estimate by the best recent run of each kind, as a cold or busy engine only ever adds time."""
        best = {}
        # It takes two refreshes to count, as the first on a new engine is always slow.
        for kind, estimated, least in (("incremental", self.incremental, 2), ("full", self.full, 1)):
            alike = [
                each for each in timings if each.refresh == kind and 1 / _ALIKE < each.estimated / estimated < _ALIKE
            ]
            if len(alike) >= least:
                best[kind] = min(each.measured / each.estimated for each in alike)
        # A kind with no recent timing takes the other's correction, so that it gets another try.
        pace = min(best.values(), default=1)
        full = best.get("full", pace)
        return Estimate(self.incremental * best.get("incremental", pace), self.full * full, self.downstream * full)

    def __str__(self) -> str:
        downstream = f" and {self.downstream:,.0f} s downstream" if self.downstream >= 0.5 else ""
        return f"about {self.full:,.0f} s{downstream} to recompute, {self.incremental:,.0f} s to refresh"


def recompute_seconds(source_bytes: int, stages: int, stage_bytes: int, own_bytes: int) -> float:
    fixed = _COMMIT_SECONDS + stages * _STAGE_SECONDS
    return fixed + source_bytes / _READ_RATE + (own_bytes + stage_bytes) / _WRITE_RATE


def estimate(work: PlanStatistics, own_bytes: int, downstream_models: int) -> Estimate:
    """Estimate both ways to update a view that has `own_bytes` and is read by `downstream_models` others."""
    full = recompute_seconds(work.source_bytes, work.stages, work.stage_bytes, own_bytes)
    fixed = _COMMIT_SECONDS + work.stages_written * _STAGE_SECONDS + len(work.compared_bytes) * _COMPARISON_SECONDS
    # The changed rows go through the same query as all rows would.
    share = 1 if work.sweeping else work.changed_share
    searching = _SEARCH_SHARE_FOR_NEW_ROWS if work.scattered_share is None else _SEARCH_SHARE
    searched = searching * (work.searched_bytes - work.subquery_bytes) + work.subquery_bytes
    searched += sum(work.compared_bytes) * _COMPARISON_READS
    seconds = fixed + (share * work.source_bytes + searched) / _READ_RATE
    seconds += work.stage_bytes_written * (1 / _READ_RATE + 1 / _WRITE_RATE)
    seconds += work.stage_bytes_patched * (searching / _READ_RATE + min(share, 1) / _WRITE_RATE)
    if work.replaces_rows:
        written = 1.0
    elif work.only_appends:
        written = min(share, 1)
    elif work.scattered_share is None:
        written = min(share * _REWRITE_FACTOR, 1)
    else:
        # The view's rows are taken to lie in its files as they do in the source's.
        written = min(max(work.scattered_share, share), 1) * _MERGE_SLOWNESS
    own_searched = 0 if work.only_appends else searching
    seconds += own_bytes * (written / _WRITE_RATE + own_searched / _READ_RATE)
    # Each downstream view would have to read all of this one, and is taken to be as large.
    downstream = downstream_models * max(1 - share, 0) * own_bytes * (1 / _READ_RATE + 1 / _WRITE_RATE)
    # A comparison may well find no difference, and leave them all idle.
    downstream += downstream_models * _COMMIT_SECONDS if work.compared_bytes else 0
    return Estimate(seconds, full, downstream, fixed)
