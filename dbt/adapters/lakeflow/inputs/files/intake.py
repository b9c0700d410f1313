"""Which of a location's files an update loads, which it passes over, and which it leaves to the next step."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.inputs.files.listing import File, list_files, names_in_ledger
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.transport.client import Spark


@dataclass(frozen=True)
class Step:
    files: list[File]
    later: list[File] = field(default_factory=list)
    # There before a stream that takes only new files began.
    passed_over: list[File] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def first_step(spark: Spark, spec: FilesSpec, ledger: TableName | None, has_begun: bool) -> Step:
    intake, warnings = spec.intake, []
    listing = list_files(spark, spec, None if intake.loaded else ledger)
    if not listing.folder_exists:
        warnings.append(f"Spark finds nothing at {spec.folder}.")
    if absent := set(map(spec.relative, spec.selection.only)) - {file.name for file in listing.new}:
        absent -= names_in_ledger(spark, spec, ledger, sorted(absent)) if ledger else set()
        absent -= set(map(spec.relative, spec.selection.excluded))
        warnings += [f"`files` names {spec.shown(name)}, which is missing or empty." for name in sorted(absent)[:1]]
    if not (intake.existing or has_begun):
        return Step([], passed_over=listing.new, warnings=warnings)
    if listing.changed and not intake.overwritten:
        warnings.append(
            f"Files that changed after they were loaded are not loaded again ({len(listing.changed):,}), "
            f"such as {spec.shown(listing.changed[0].name)}. Set allowOverwrites => true to load each new version."
        )
    waiting = listing.new + (listing.changed if intake.overwritten else [])
    step = next_step(spec, sorted(waiting, key=lambda file: (file.modified, file.name)))
    return Step(step.files, step.later, warnings=warnings)


def next_step(spec: FilesSpec, waiting: Sequence[File]) -> Step:
    """The oldest that fit the limits, and always at least one."""
    count, size = 0, 0
    for file in waiting[: spec.intake.max_files]:
        size += file.size
        if count and spec.intake.max_bytes is not None and size > spec.intake.max_bytes:
            break
        count += 1
    return Step(sorted(waiting[:count]), list(waiting[count:]))
