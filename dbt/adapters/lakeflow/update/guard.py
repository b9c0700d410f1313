"""The guard of a full refresh, which goes ahead only where it can show that all of the table's input is still there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import Record, Stream, TablePosition
from dbt.adapters.lakeflow.checkpoint.side_tables import LEDGER, QUARANTINE
from dbt.adapters.lakeflow.checkpoint.stored_table import Progress
from dbt.adapters.lakeflow.config.model import ACCUMULATING_KINDS, ModelSpec
from dbt.adapters.lakeflow.delta.ddl import MAPPING, needs_mapping
from dbt.adapters.lakeflow.delta.history import history
from dbt.adapters.lakeflow.delta.table import IDENTITY, TRIAL, describe
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.expectations.quarantine import quarantine_of
from dbt.adapters.lakeflow.sources.delta import losses as retained
from dbt.adapters.lakeflow.sources.delta.renamed import with_present_names
from dbt.adapters.lakeflow.sources.delta.spec import TableStream
from dbt.adapters.lakeflow.sources.files.ledger import Ledger
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.kafka.new_records import explained, missing_since_read
from dbt.adapters.lakeflow.sources.kafka.spec import LATEST, KafkaSpec
from dbt.adapters.lakeflow.sources.kafka.topic import flat
from dbt.adapters.lakeflow.sources.streams import Source, declared_name, find_streams, source_of
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.names import TableName, by_name
from dbt.adapters.lakeflow.sql.tokens import names_in
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.wording import a

# Each run of these makes its table anew.
_REBUILT_BY_DBT = ("table", "view", "seed")


def allow_data_loss(model_name: str) -> str:
    return f"add --vars '{{lakeflow_allow_data_loss: [{model_name}]}}'"


def refusal(
    spark: Spark, model_name: str, table: TableName, losses: Sequence[str], cause: str = "A full refresh"
) -> StateError:
    copies = []
    for each in (table, quarantine_of(table)):
        if found := describe(spark, each):
            mapped = f" TBLPROPERTIES ('{MAPPING}' = 'name')" if needs_mapping(found.columns) else ""
            copies.append(f"CREATE TABLE {each}__kept USING delta{mapped} AS SELECT * FROM {each};")
    return StateError(
        f"{cause} {'. It '.join(losses)}. Nothing was changed.\n",
        f"To keep those rows, put their input back, or first make a copy: {' '.join(copies)}\n"
        f"To rebuild it without them, {allow_data_loss(model_name)}.",
    )


def losses_of_rebuild(
    spark: Spark, run: Run, table: TableName, progress: Progress, model: ModelSpec | None = None
) -> list[str]:
    """Every reason why it may lose rows. `model` is what the table is to be rebuilt as, if that is one of ours.

    It goes by the last record even if that is in doubt, since doubt is when users are told to refresh.
    """
    found, before = progress.description, progress.last_seen
    if found is None or found.is_view:
        return []
    if progress.has_expired:
        unchecked = f"may lose rows that it cannot rebuild, which cannot be checked because {progress.doubt}"
        return [unchecked] if progress.kind in ACCUMULATING_KINDS else []
    if before is None or (progress.record is None and IDENTITY not in progress.properties):
        return list(_rows_of_others(spark, run, table, progress, model))
    is_shared = before.shared or progress.foreign_write is not None
    if before.kind not in ACCUMULATING_KINDS or (progress.is_trial and not is_shared):
        return []
    sources = _sources(model, run)
    before = with_present_names(spark, before, model.sql) if model else before
    losses = [*_files(spark, run, before, model), *_records(spark, before, sources)]
    for stream in (stream for stream in before.streams if stream.key in before.tables):
        losses += _table(spark, before, stream, before.tables[stream.key], model, sources.get(stream.input))
    for backfill in before.backfills:
        losses += retained.lost_backfill(spark, backfill, run.places)
    # Snapshots with versions may all be there still, which their update finds out.
    is_versioned = model and model.changes and model.changes.from_snapshot and model.changes.sequence_by
    if before.events and before.events.holds_snapshot_history and not is_versioned:
        losses.append("would lose the history of earlier snapshots")
    if QUARANTINE in before.sides and (where := side_tables.repairs_in(spark, quarantine_of(table))):
        losses.append(f"would lose the repairs made in {where}")
    if is_shared:
        losses.append("would lose what others have written to this table")
    return list(dict.fromkeys(losses))


def _rows_of_others(
    spark: Spark, run: Run, table: TableName, progress: Progress, model: ModelSpec | None
) -> Iterator[str]:
    """For a table that has no progress of ours."""
    found = progress.description
    assert found is not None
    if TRIAL in found.plain_properties or not spark.count(f"SELECT 1 FROM {table.sql} LIMIT 1"):
        return
    commits = history(spark, table.sql) if found.is_delta else ()
    last_write = next((commit for commit in commits if commit.may_change_rows), None)
    if last_write and last_write.operation == "CLONE":
        return
    kind = "snapshot" if "dbt_valid_to" in by_name(found.columns) else None
    kind = run.log.last_built_as(spark, table) or kind
    is_whole = last_write.starts_over if last_write else not found.is_delta
    # A view takes the place of a table that some tool made from a query, and nothing has written to since.
    is_of_a_query = kind is None and found.is_delta and model is not None and model.kind == "materialized_view"
    if not (is_whole and (kind in _REBUILT_BY_DBT or is_of_a_query)):
        origin = f"was built as {a(kind)}" if kind and kind not in _REBUILT_BY_DBT else "was written by something else"
        yield f"would lose the rows of {table}, which {origin}, and may exist nowhere else"


def _sources(model: ModelSpec | None, run: Run) -> dict[str, Source]:
    """Those that the model reads now, by the names that the record has for them."""
    forms = find_forms(model.sql) if model else []
    sources = [source_of(form.source, form.options, run.places) for form in forms]
    return {declared_name(source): source for source in sources}


def _files(spark: Spark, run: Run, before: Record, model: ModelSpec | None) -> Iterator[str]:
    if (side := before.sides.get(LEDGER)) is None:
        return
    if doubt := side_tables.recover(spark, LEDGER, side, side_tables.read_stamp(spark, TableName(side.name))):
        yield f"may lose the rows of files that are gone, which cannot be checked because {doubt}"
        return
    folders = find_streams(model, run.places, []).folders if model and model.kind in ACCUMULATING_KINDS else []
    for stream in (stream for stream in before.streams if stream.key in before.folders):
        spec = replace(read_files_spec(FileCall(stream.input, ()), run.places), tag=stream.tag)
        ledger = Ledger(spark, spec, TableName(side.name))
        selections = [each for each in folders if each.declared == stream.input]
        yield from retained.lost_files(ledger, selections or [spec])
        if any(not each.intake.existing for each in selections) and ledger.loaded():
            yield "would lose the rows of every loaded file, as `includeExistingFiles` is false"


def _records(spark: Spark, before: Record, sources: dict[str, Source]) -> Iterator[str]:
    for stream in before.streams:
        position, spec = before.topics.get(stream.key), sources.get(stream.input)
        if position is None or not position.first:
            continue
        if not isinstance(spec, KafkaSpec) or LATEST in _starts_of(spec):
            yield f"would lose the records that it has read from {stream.input}"
            continue
        with explained(spec):
            if partition := missing_since_read(spark, spec, position):
                yield f"would lose records of {partition} that Kafka no longer has"


def _starts_of(spec: KafkaSpec) -> Iterable[int]:
    return [spec.start] if isinstance(spec.start, int) else flat(spec.start).values()


def _table(
    spark: Spark, before: Record, stream: Stream, at: TablePosition, model: ModelSpec | None, now: Source | None
) -> Iterator[str]:
    reads_feed = isinstance(now, TableStream) and now.change_feed
    if at.began_at not in (None, at.version) and (at.began_empty or not _is_mirror(before, model)):
        yield f"would lose the changes that it has read from {stream.input} since version {at.began_at}"
    elif at.skipped:
        yield f"would lose rows that have been changed or deleted in {stream.input} since it read them"
    elif reads_feed and _is_mirror(before, model) and retained.exists(spark, stream.input):
        return
    elif at.began_at is None and (reads_feed or at.first_version is not None):
        start = now.starting_version if isinstance(now, TableStream) else None
        first = (start or 0) if at.first_version is None else at.first_version
        yield from retained.lost_changes(spark, stream.input, at, first)
    else:
        yield from retained.lost_rows(spark, stream.input, at)


def _is_mirror(before: Record, model: ModelSpec | None) -> bool:
    """Whether it is a plain copy of one table, which that table's rows can give again."""
    changes = model and model.changes
    # Where deletes are told by a column of the source, that is a log of events, whose old rows still count.
    follows_deletes = changes and "_change_type" in names_in(changes.deletes or "")
    copies = changes and follows_deletes and changes.scd_type == 1 and not changes.partial
    has_one_flow = len(before.streams) + len(before.backfills) == 1
    return bool(copies and has_one_flow and before.events and before.events.scd_type == 1)
