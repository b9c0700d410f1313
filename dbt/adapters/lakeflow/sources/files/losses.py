"""Show that a folder still holds all the files that a model has loaded from it."""

from collections.abc import Iterator, Sequence

from dbt.adapters.lakeflow.sources.files.digests import digests_of
from dbt.adapters.lakeflow.sources.files.ledger import Ledger
from dbt.adapters.lakeflow.sources.files.listing import list_files
from dbt.adapters.lakeflow.sources.files.moves import find_moves, unpacked
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec


def lost_files(ledger: Ledger, selections: Sequence[FilesSpec]) -> Iterator[str]:
    """Yield a loss for the loaded files that are gone, and one for those that were overwritten.

    Each loaded version of a file must be there, or a file with the same content that one of `selections` reads.
    """
    spec = ledger.spec
    present = {file.name: file for file in list_files(ledger.spark, spec).new}
    loaded = ledger.loaded()
    kept = {e for e in loaded if e.file.name in present and e.file.is_same_version(present[e.file.name])}
    missing = [entry for entry in loaded if entry not in kept]
    if not missing:
        return
    selected = {file for each in selections for file in list_files(ledger.spark, each).new}
    others = sorted(selected - {present[entry.file.name] for entry in kept})
    moved = {move.origin.file for move in find_moves(ledger, others)} if others else set()
    # By name, as each of two files with the same content has rows of its own.
    contents = {(unpacked(entry.file.name), entry.digest) for entry in kept}
    for kind in {entry.digest[0] for entry in missing if entry.digest and entry.file.name in present}:
        touched = [present[entry.file.name] for entry in missing if entry.file.name in present]
        digests = digests_of(ledger.spark, spec, sorted(set(touched)), kind)
        contents |= {(unpacked(name), digest) for name, digest in digests.items()}
    unmoved = (entry for entry in missing if entry.file not in moved)
    lost = [e.file.name for e in unmoved if not (e.digest and (unpacked(e.file.name), e.digest) in contents)]
    if gone := [name for name in lost if name not in present]:
        yield f"would lose the rows of loaded files that are gone ({len(gone):,}), such as {spec.shown(gone[0])}"
    if overwritten := [name for name in lost if name in present]:
        yield (
            f"would lose the rows of earlier versions of files ({len(overwritten):,}), "
            f"such as {spec.shown(overwritten[0])}"
        )
