"""Plan a refresh without running it, to find which steps it takes and how many bytes they read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.bounds import is_worth_skipping
from dbt.adapters.lakeflow.ivm.plan import Changes, Read, Reads, Step, reads_sources
from dbt.adapters.lakeflow.ivm.view import ViewPlan, technique_of
from dbt.adapters.lakeflow.sql.names import Column, TableName

# One new file of a small table says nothing about its share of the rows.
_LEAST_TABLE_BYTES = 1024 * 1024


@dataclass(frozen=True)
class PlanStatistics:
    """The work that an incremental refresh would do, from which its cost is estimated."""

    technique: str
    # Why it takes as much work as a recompute, if it does.
    sweeping: str | None
    only_appends: bool
    replaces_rows: bool
    # The size of the sources, each counted as often as the query reads it.
    source_bytes: int
    # The size of the sources in which rows are looked up, each counted as often as that happens.
    searched_bytes: int
    # The part of those that is read as a recompute would read it.
    subquery_bytes: int
    # How often rows are looked up in a large source.
    look_ups: int
    # What is read to find the changes themselves. One that is not tiny is counted as its whole table.
    change_bytes: int
    # The share of the sources that changed. It counts both the rows that went and those that came, so is up to 2.
    changed_share: float
    # The largest share of a source's files that had rows updated or deleted. None if the sources only gained rows.
    scattered_share: float | None
    # The size of each source of which two versions are compared first.
    compared_bytes: Sequence[int]
    stages: int
    stage_bytes: int
    stages_written: int
    # The size of those that are written whole, and of those that get a patch.
    stage_bytes_written: int
    stage_bytes_patched: int


def plan_statistics(
    plan: ViewPlan,
    reads: Reads,
    stage_bytes: Mapping[TableName, int],
    columns: Sequence[Column],
    patchable: Collection[TableName] = (),
) -> PlanStatistics:
    """Generate a refresh's SQL over placeholders, and count the bytes that it would read and write.

    Raises NotUnderstood for a change that the plan cannot apply. A stage is taken to change if its inputs do.
    """
    sources = {name: read for name, read in reads.tables.items() if reads_sources([name])}
    placeholders = {name: f"<whole table {number}>" for number, name in enumerate(sources)}
    dry = {name: _with_placeholder(read, placeholders[name]) for name, read in sources.items()}
    dry_reads = Reads({**reads.tables, **dry}, has_narrow_change=reads.has_narrow_change)
    stage_steps: dict[TableName, Step] = {}

    def store(name: TableName, step: Step) -> Read:
        stage_steps[name] = step
        return Read("stage", "stage", Changes("change", step.technique == "append_only", step.changes.small))

    def bytes_read(sql: str) -> int:
        return sum(sql.count(placeholders[name]) * read.bytes for name, read in sources.items())

    staged = plan.refresh_stages(dry_reads, dict.fromkeys(plan.stages, Read("stage", "stage")), store, patchable)
    last = plan.write(staged, "view", "view", columns)
    steps = [*stage_steps.values(), last]
    changed = [(read, read.changes, max(read.bytes, _LEAST_TABLE_BYTES)) for read in sources.values() if read.changes]
    shares = [changes.bytes / size for _, changes, size in changed]
    scattered = [min(read.rewritten_bytes / size, 1) for read, changes, size in changed if not changes.only_inserts]
    large = [name for name in sources if is_worth_skipping(reads, [name])]
    return PlanStatistics(
        technique=technique_of(steps),
        sweeping=next((step.changes.sweeping for step in steps if step.changes.sweeping), None),
        only_appends=last.technique == "append_only",
        replaces_rows=last.replaces_rows,
        source_bytes=bytes_read(plan.built(dry_reads, lambda _, rows: Read(rows))),
        searched_bytes=sum(bytes_read(step.sql) for step in steps),
        subquery_bytes=sum(min(step.changes.subquery_bytes, bytes_read(step.sql)) for step in steps),
        look_ups=sum(step.sql.count(placeholders[name]) for step in steps for name in large),
        change_bytes=sum(changes.bytes if changes.tiny else size for _, changes, size in changed),
        # New rows of one table mostly join the new rows of another.
        changed_share=min(sum(shares) if scattered else max(shares, default=0), 2),
        scattered_share=max(scattered, default=None),
        compared_bytes=[read.compared_bytes for read in sources.values() if read.compared_bytes],
        stages=len(plan.stages),
        stage_bytes=sum(stage_bytes.values()),
        stages_written=len(stage_steps),
        stage_bytes_written=sum(stage_bytes.get(name, 0) for name, step in stage_steps.items() if not step.keys),
        stage_bytes_patched=sum(stage_bytes.get(name, 0) for name, step in stage_steps.items() if step.keys),
    )


def _with_placeholder(read: Read, placeholder: str) -> Read:
    return replace(read, new=placeholder, old=placeholder, changes=read.changes and replace(read.changes, sql="change"))
