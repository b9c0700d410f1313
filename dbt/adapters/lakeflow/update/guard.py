"""The guard of a full refresh, which goes ahead only where it can show that all of the table's input is still there.

Each loss is the rest of a sentence about the rebuild, as in "would lose the rows of ...".
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.checkpoint.side_status import QUARANTINE
from dbt.adapters.lakeflow.checkpoint.state import Backfill
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS, KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.delta.ddl import MAPPING, needs_mapping
from dbt.adapters.lakeflow.delta.description import HAS_FROZEN_ROWS, IDENTITY, KIND, SAMPLE, Description
from dbt.adapters.lakeflow.delta.history import Commit
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.sources.base import RebuildContext
from dbt.adapters.lakeflow.sources.delta.losses import lost_rows
from dbt.adapters.lakeflow.sources.delta.renamed import with_present_names
from dbt.adapters.lakeflow.sources.files.listing import list_files
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.registry import kind_of, source_of
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.names import TableName, by_name
from dbt.adapters.lakeflow.update.rebuild import changed_kind
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.wording import a

# Each run of these makes its table anew.
_REBUILT_BY_DBT = ("table", "view", "seed")


class Risk(Enum):
    """What a rebuild puts at stake, as far as the stored table alone tells."""

    NONE = auto()
    # It accumulates rows, and nothing is left that says where they came from.
    UNKNOWN_INPUTS = auto()
    # It is not a table of ours.
    FOREIGN_ROWS = auto()
    # It is a view with a frozen region.
    FROZEN_ROWS = auto()
    # The inputs that its last checkpoint names must be checked.
    INPUTS = auto()


def guard_rebuild(spark: Spark, run: Run, model: ModelSpec, stored: StoredTable) -> list[str] | None:
    """Stop a rebuild that may lose rows, unless the user allows that. Return the losses, or None if unknown."""
    # As in dbt, a `table` replaces whatever is not ours.
    if model.kind == "table" and stored.kind not in ACCUMULATING_KINDS:
        return []
    try:
        losses = losses_of_rebuild(spark, run, model.table, stored, model)
    except (SparkError, ConfigError, DataError):
        if not model.allow_data_loss:
            raise
        return None
    if losses and not model.allow_data_loss:
        raise data_loss_error(spark, model.name, model.table, losses, "A full refresh" if model.full_refresh else "It")
    return losses


def protect_stored_rows(
    spark: Spark, name: str, table: TableName, kind: str, full_refresh: bool, may_lose_data: bool, run: Run
) -> None:
    """Stop one of dbt's own materializations from replacing rows that may exist nowhere else."""
    found = Table(spark, table).describe()
    if found and (was := found.plain_properties.get(KIND)) in KINDS:
        stored = run.log.stored_table(spark, table)
        if was == "materialized_view" and risk_of_rebuild(stored) is not Risk.FROZEN_ROWS:
            return
        if not (full_refresh or stored.is_sample):
            raise changed_kind(was, kind)
        if not may_lose_data and (losses := losses_of_rebuild(spark, run, table, stored)):
            raise data_loss_error(spark, name, table, losses)


def allow_data_loss(model_name: str) -> str:
    return f"add --vars '{{lakeflow_allow_data_loss: [{model_name}]}}'"


def data_loss_error(
    spark: Spark, model_name: str, table: TableName, losses: Sequence[str], cause: str = "A full refresh"
) -> StateError:
    copies = []
    for each in (table, quarantine_of(table)):
        if found := Table(spark, each).describe():
            mapped = f" TBLPROPERTIES ('{MAPPING}' = 'name')" if needs_mapping(found.columns) else ""
            copies.append(f"CREATE TABLE {each}__kept USING delta{mapped} AS SELECT * FROM {each};")
    return StateError(
        f"{cause} {'. It '.join(losses)}. Nothing was changed.\n",
        f"To keep those rows, put their input back, or first make a copy: {' '.join(copies)}\n"
        f"To rebuild it without them, {allow_data_loss(model_name)}.",
    )


def risk_of_rebuild(stored: StoredTable) -> Risk:
    """Tell what a rebuild puts at risk.

    It goes by the last checkpoint even if that is invalid, since that is when users are told to refresh.
    """
    last = stored.last_checkpoint
    if stored.description is None or stored.description.is_view:
        return Risk.NONE
    if HAS_FROZEN_ROWS in stored.properties and not stored.is_sample:
        return Risk.FROZEN_ROWS
    if stored.has_expired:
        return Risk.UNKNOWN_INPUTS if stored.kind in ACCUMULATING_KINDS else Risk.NONE
    if last is None or (stored.checkpoint is None and IDENTITY not in stored.properties):
        return Risk.FOREIGN_ROWS
    if last.kind not in ACCUMULATING_KINDS or (stored.is_sample and not _is_shared(stored)):
        return Risk.NONE
    return Risk.INPUTS


def losses_of_rebuild(
    spark: Spark, run: Run, table: TableName, stored: StoredTable, model: ModelSpec | None = None
) -> list[str]:
    """List every reason why it may lose rows. `model` is what the table is to be rebuilt as, if that is one of ours."""
    risk = risk_of_rebuild(stored)
    if risk is Risk.UNKNOWN_INPUTS:
        return [f"may lose rows that it cannot rebuild, which cannot be checked because {stored.invalid_because}"]
    if risk is Risk.FOREIGN_ROWS:
        return _lost_foreign_rows(spark, run, table, stored, model)
    # A view that stays one checks its frozen rows against its query.
    if risk is Risk.NONE or (risk is Risk.FROZEN_ROWS and model and model.kind == "materialized_view"):
        return []
    if risk is Risk.FROZEN_ROWS:
        return ["may lose its frozen rows"]
    last = stored.last_checkpoint
    assert last is not None
    checkpoint = with_present_names(spark, last, model.sql) if model else last
    losses = [*_lost_inputs(RebuildContext(spark, run.resolver, checkpoint, model))]
    if loses_snapshot_history(last, model):
        losses.append("would lose the history of earlier snapshots")
    if QUARANTINE in last.side_tables and (where := side_tables.repairs_in(spark, quarantine_of(table))):
        losses.append(f"would lose the repairs made in {where}")
    if last.adopted:
        losses.append("may lose the rows that it has adopted")
    if _is_shared(stored):
        losses.append("would lose what others have written to this table")
    return list(dict.fromkeys(losses))


def loses_snapshot_history(checkpoint: Checkpoint, model: ModelSpec | None) -> bool:
    # Snapshots with versions may all be there still, which their update finds out.
    is_versioned = model and model.changes and model.changes.from_snapshot and model.changes.sequence_by
    return bool(checkpoint.state.changes and checkpoint.state.changes.holds_snapshot_history and not is_versioned)


def origin_of_foreign_rows(
    found: Description, last_write: Commit | None, built_as: str | None, becomes_view: bool
) -> str | None:
    """Say where the rows of a table with no checkpoint came from, unless they can be had again.

    `built_as` is the materialization of dbt's own that the event log shows for it.
    """
    if last_write and last_write.operation == "CLONE":
        return None
    kind = built_as or ("snapshot" if "dbt_valid_to" in by_name(found.columns) else None)
    is_written_whole = last_write.starts_over if last_write else not found.is_delta
    # A view takes the place of a table that some tool made from a query, and nothing has written to since.
    is_of_a_query = kind is None and found.is_delta and becomes_view
    if is_written_whole and (kind in _REBUILT_BY_DBT or is_of_a_query):
        return None
    return f"was built as {a(kind)}" if kind and kind not in _REBUILT_BY_DBT else "was written by something else"


def _is_shared(stored: StoredTable) -> bool:
    return stored.foreign_write is not None or (stored.last_checkpoint is not None and stored.last_checkpoint.shared)


def _lost_foreign_rows(
    spark: Spark, run: Run, table: TableName, stored: StoredTable, model: ModelSpec | None
) -> list[str]:
    found = stored.description
    assert found is not None
    if SAMPLE in found.plain_properties or not spark.has_rows(f"SELECT 1 FROM {table.sql}"):
        return []
    commits = Table(spark, table).history() if found.is_delta else ()
    last_write = next((commit for commit in commits if commit.may_change_rows), None)
    becomes_view = model is not None and model.kind == "materialized_view"
    origin = origin_of_foreign_rows(found, last_write, run.log.last_built_as(spark, table), becomes_view)
    return [f"would lose the rows of {table}, which {origin}, and may exist nowhere else"] if origin else []


def _lost_inputs(context: RebuildContext) -> Iterator[str]:
    """Ask the source of each stream and backfill whether it still has all that was read."""
    model, state = context.model, context.checkpoint.state
    forms = find_forms(model.sql) if model else []
    sources = [source_of(form.source, context.resolver, form.options, model) for form in forms]
    for stream in state.flows.streams:
        if (position := state.positions.get(stream.key)) is not None:
            kind = kind_of(position)
            present = [source for source in sources if isinstance(source, kind) and source.name == stream.input]
            yield from kind.losses(context, stream, position, present)
    for backfill in state.flows.backfills:
        yield from _lost_backfill(context.spark, backfill, context.resolver)


def _lost_backfill(spark: Spark, backfill: Backfill, resolver: PathResolver) -> Iterator[str]:
    if backfill.tables is None:
        yield f"may lose the rows of the backfill {backfill.label}, as nothing shows that its input is still the same"
        return
    for name, at in backfill.tables.items():
        yield from lost_rows(spark, name, at)
    for location, (size, newest) in backfill.listings.items():
        listed = list_files(spark, read_files_spec(FileCall(location, ()), resolver)).new
        old = [file for file in listed if file.modified <= newest]
        if (len(old), sum(file.size for file in old)) != (backfill.files[location], size):
            yield f"would lose the rows of files that a backfill loaded from {location}, which are gone or changed"
