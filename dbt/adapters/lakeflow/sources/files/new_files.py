"""Which of a location's files an update loads, which it passes over, and which it leaves to the next step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.sources.files.ledger import Ledger
from dbt.adapters.lakeflow.sources.files.listing import File, list_files, oldest_first
from dbt.adapters.lakeflow.sources.files.moves import Move, find_moves, packed_twins
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True)
class FileSelection:
    files: list[File]
    later: list[File] = field(default_factory=list)
    # The files that were there before a stream that takes only new files began.
    passed_over: list[File] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def select_new_files(spark: Spark, spec: FilesSpec, table: TableName | None, has_begun: bool) -> FileSelection:
    """List a location, and pick the files that this update loads. `table` is the model's ledger."""
    policy, warnings = spec.policy, []
    ledger = Ledger(spark, spec, table) if table and not policy.loaded else None
    listing = list_files(spark, spec, ledger.entries if ledger else None)
    if not listing.folder_exists:
        warnings.append(f"Spark finds nothing at {spec.folder}.")
    if absent := set(map(spec.relative, spec.selection.only)) - {file.name for file in listing.new}:
        absent -= Ledger(spark, spec, table).among(sorted(absent)) if table else set()
        absent -= set(map(spec.relative, spec.selection.excluded))
        warnings += [f"`files` names {spec.shown(name)}, which is missing or empty." for name in sorted(absent)[:1]]
    if not (policy.existing or has_begun):
        return FileSelection([], passed_over=listing.new, warnings=warnings)

    arrivals = listing.new + listing.changed
    moves = find_moves(ledger, arrivals) if ledger and arrivals else []
    known = {move.file for move in moves} | packed_twins(listing.new)
    # The name that a file has left is free for a new one.
    freed = {move.origin.file.name for move in moves if not move.is_copy}
    changed = {file for file in listing.changed if file not in known and file.name not in freed}
    if changed and not policy.overwritten:
        warnings.append(
            f"Files that changed after they were loaded are not loaded again ({len(changed):,}), "
            f"such as {spec.shown(min(changed).name)}. Deliver its new rows in a file with a new name, and list this "
            "one in `exclude_files`. allowOverwrites => true would load all of it again, beside the rows that it gave."
        )
        known |= changed
    selection = next_selection(spec, oldest_first(file for file in arrivals if file not in known))
    return replace(selection, moves=moves, warnings=warnings)


def next_selection(spec: FilesSpec, waiting: Sequence[File]) -> FileSelection:
    """Pick the oldest files that fit the rate limit, and always at least one."""
    count, size = 0, 0
    for file in waiting[: spec.policy.max_files]:
        size += file.size
        if count and spec.policy.max_bytes is not None and size > spec.policy.max_bytes:
            break
        count += 1
    return FileSelection(sorted(waiting[:count]), list(waiting[count:]))
