"""Stop a full refresh that would lose rows which it cannot rebuild."""

from dataclasses import replace

from dbt.adapters.lakeflow.delta import side_tables
from dbt.adapters.lakeflow.delta.progress import Progress
from dbt.adapters.lakeflow.delta.record import Record
from dbt.adapters.lakeflow.delta.side_tables import LEDGER, QUARANTINE
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.inputs.backfills import count_files
from dbt.adapters.lakeflow.inputs.files.ledger import Ledger
from dbt.adapters.lakeflow.inputs.kafka import explained, missing_since_read
from dbt.adapters.lakeflow.inputs.streams import find_streams
from dbt.adapters.lakeflow.spec.changes import ChangesSpec
from dbt.adapters.lakeflow.spec.files import read_files_spec
from dbt.adapters.lakeflow.spec.kafka import LATEST, read_kafka_spec
from dbt.adapters.lakeflow.spec.model import ACCUMULATING_KINDS, ModelSpec
from dbt.adapters.lakeflow.spec.places import Places
from dbt.adapters.lakeflow.sql.forms import FileCall, KafkaCall, find_forms
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.transport.client import Spark


def allow_data_loss(model_name: str) -> str:
    return f"add --vars '{{lakeflow_allow_data_loss: [{model_name}]}}'"


def refuse_data_loss(
    spark: Spark,
    model_name: str,
    progress: Progress,
    places: Places,
    model: ModelSpec | None = None,
    cause: str = "A full refresh",
) -> None:
    """Goes by the last record even if that is in doubt, since doubt is when users are told to refresh.

    `model` is what it is to be rebuilt as, if that is one of ours.
    """
    if loss := _rows_at_risk(spark, progress, places, model):
        raise StateError(f"{cause} {loss}.", f"To rebuild it all the same, {allow_data_loss(model_name)}.")


def refuse_to_pass_over_loaded_files(spark: Spark, model: ModelSpec, progress: Progress, places: Places) -> None:
    """A stream that takes only new files starts again from nothing."""
    if model.kind not in ACCUMULATING_KINDS or progress.kind not in ACCUMULATING_KINDS or progress.is_trial:
        return
    folders = find_streams(model, places, []).folders if any(form.streamed for form in find_forms(model.sql)) else []
    if any(not spec.intake.existing for spec in folders) and spark.count(f"SELECT 1 FROM {model.table.sql} LIMIT 1"):
        raise StateError(
            "A full refresh would lose the rows of every loaded file, as `includeExistingFiles` is false.",
            f"To rebuild it all the same, {allow_data_loss(model.name)}.",
        )


def _rows_at_risk(spark: Spark, progress: Progress, places: Places, model: ModelSpec | None) -> str | None:
    if progress.has_expired and progress.kind in ACCUMULATING_KINDS:
        return f"may lose rows that it cannot rebuild, which cannot be checked because {progress.doubt}"
    before = progress.last_seen
    if before is None or before.kind not in ACCUMULATING_KINDS:
        return None
    shared = before.shared or progress.foreign_write is not None
    if progress.is_trial and not shared:
        return None
    return (
        _files_at_risk(spark, before, places)
        or _repairs_at_risk(spark, before)
        or _history_at_risk(before, model.changes if model else None)
        or _records_at_risk(spark, before, model, places)
        or ("would lose what others have written to this table" if shared else None)
    )


def _files_at_risk(spark: Spark, before: Record, places: Places) -> str | None:
    for backfill in before.backfills:
        for location, count in backfill.files.items():
            if count_files(spark, location, places) < count:
                return f"would lose the rows of files that a backfill loaded from {location}, which are gone"
    ledger = before.sides.get(LEDGER)
    if ledger is None:
        return None
    if doubt := side_tables.recover(spark, LEDGER, ledger, side_tables.read_stamp(spark, TableName(ledger.name))):
        return f"may lose the rows of files that are gone, which cannot be checked because {doubt}"
    for stream in (stream for stream in before.streams if stream.key in before.folders):
        spec = replace(read_files_spec(FileCall(stream.input, ()), places), tag=stream.tag)
        files = Ledger(spark, spec, TableName(ledger.name))
        if gone := files.loaded_and_gone():
            return f"would lose the rows of loaded files that are gone ({len(gone):,}), such as {spec.shown(gone[0])}"
        if overwritten := files.loaded_in_several_versions():
            return f"would lose the rows of earlier versions of files, such as {spec.shown(overwritten[0])}"
    return None


def _history_at_risk(before: Record, changes: ChangesSpec | None) -> str | None:
    # Snapshots with versions may all be there still, which their update finds out.
    is_versioned = changes is not None and changes.from_snapshot and changes.sequence_by
    if before.events and before.events.holds_snapshot_history and not is_versioned:
        return "would lose the history of earlier snapshots"
    # Only a plain copy of one table can be rebuilt from that table's rows.
    mirrors = changes is not None and changes.scd_type == 1 and changes.deletes and not changes.partial
    has_one_flow = len(before.streams) + len(before.backfills) == 1
    is_mirror = mirrors and has_one_flow and before.events is not None and before.events.scd_type == 1
    for stream in before.streams:
        at = before.tables.get(stream.key)
        if at and at.began_at not in (None, at.version) and (at.began_empty or not is_mirror):
            return f"would lose the changes that it has read from {stream.input} since version {at.began_at}"
        if at and at.skipped:
            return f"would lose rows that have been changed or deleted in {stream.input} since it read them"
    return None


def _records_at_risk(spark: Spark, before: Record, model: ModelSpec | None, places: Places) -> str | None:
    read = {stream: at for stream in before.streams if (at := before.topics.get(stream.key)) and at.first}
    sources = (form.source for form in find_forms(model.sql)) if model and read else ()
    calls = [read_kafka_spec(source, places) for source in sources if isinstance(source, KafkaCall)]
    specs = {call.declared: call for call in calls}
    for stream, position in read.items():
        spec = specs.get(stream.input)
        if spec is None or spec.start == LATEST:
            return f"would lose the records that it has read from {stream.input}"
        with explained(spec):
            if partition := missing_since_read(spark, spec, position):
                return f"would lose records of {partition} that Kafka no longer has"
    return None


def _repairs_at_risk(spark: Spark, before: Record) -> str | None:
    side = before.sides.get(QUARANTINE)
    repairs = side_tables.repairs_in(spark, TableName(side.name)) if side else None
    return repairs and f"would lose the repairs made in {repairs}"
