"""Estimate in seconds what a refresh and a recompute would take, and pick the cheaper.

The constants were measured on two cores. A view's own recent timings correct them for its engine and its data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2
from statistics import median_low

from dbt.adapters.lakeflow.ivm.statistics import PlanStatistics

_MEGABYTE = 1024 * 1024
_READ_RATE = 80 * _MEGABYTE
_WRITE_RATE = 20 * _MEGABYTE
_COMMIT_SECONDS = 1.0
_STAGE_SECONDS = 0.7
_COMPARISON_SECONDS = 0.4
# Each read of a large table has its keys looked up, its files picked, and its rows broadcast or shuffled.
_LOOK_UP_SECONDS = 0.3
# A comparison decodes and hashes every column of both versions, and reads parts of them again.
_COMPARISON_READS = 3.5
# To add a changed row to its group's totals takes this many times as long as to aggregate a row in a recompute.
_TOTALLING_SLOWNESS = 3
# The cost of scanning a table for the few rows that match a change, as a share of computing from all its rows.
_SEARCH_SHARE = 0.35
# New rows often have new keys, by which most files are skipped.
_SEARCH_SHARE_FOR_NEW_ROWS = 0.15
# A merge rewrites whole files, most of whose rows did not change, and takes longer over each than a plain write.
_REWRITE_FACTOR = 10
_MERGE_SLOWNESS = 5
# Timings of updates that were estimated at under a quarter or over four times as much say little about this one.
_ALIKE = 4
_NEAREST_TIMINGS = 3
# A recompute must save this much, as it also shows every row as changed to readers of the table's changes.
_LEAST_SAVING_SECONDS = 0.5
_LEAST_SAVING_SHARE = 0.1
_WORTH_A_LOOK_SECONDS = 0.5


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
        """Scale each way's estimate by its past updates that were nearest in size. They come newest first."""
        refreshes = _paces(timings, "incremental", self.incremental)
        recomputes = _paces(timings, "full", self.full)
        incremental, full = _pace(refreshes, recomputes), _pace(recomputes, refreshes)
        return Estimate(self.incremental * incremental, self.full * full, self.downstream * full)

    def __str__(self) -> str:
        downstream = f" and {self.downstream:,.0f} s downstream" if self.downstream >= 0.5 else ""
        return f"about {self.full:,.0f} s{downstream} to recompute, {self.incremental:,.0f} s to refresh"


def _paces(timings: Sequence[Timing], refresh: str, estimated: float) -> list[float]:
    """Return measured over estimated seconds for the nearest timings of one way, the newer ones among equals."""
    alike = [each for each in timings if each.refresh == refresh and 1 / _ALIKE < each.estimated / estimated < _ALIKE]
    alike.sort(key=lambda each: round(4 * abs(log2(each.estimated / estimated))))
    return [each.measured / each.estimated for each in alike[:_NEAREST_TIMINGS]]


def _pace(own: Sequence[float], others: Sequence[float]) -> float:
    """Return one way's correction, given the paces of both ways.

    A single timing may be of a cold engine, so it can only speak for its way. With none, the way gets another try.
    """
    if len(own) > 1:
        return median_low(own)
    return min([*own, median_low(others)] if others else own, default=1)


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
    is_totalled = work.technique == "group_aggregate" and not work.sweeping
    changed = share * work.source_bytes * (_TOTALLING_SLOWNESS if is_totalled else 1)
    seconds = fixed + (changed + searched) / _READ_RATE
    # Of a join's terms over new rows, about half turn out to be empty.
    seconds += work.look_ups * _LOOK_UP_SECONDS * (0.5 if work.scattered_share is None else 1)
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
