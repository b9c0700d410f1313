"""Recover: finish the last update's side effects, then decide whether to go on from it, rebuild, or stop."""

from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.side_tables import QUARANTINE
from dbt.adapters.lakeflow.checkpoint.stored_table import Progress
from dbt.adapters.lakeflow.config.model import ACCUMULATING_KINDS, ModelSpec
from dbt.adapters.lakeflow.delta.table import IDENTITY, KIND, describe
from dbt.adapters.lakeflow.errors import FULL_REFRESH, StateError
from dbt.adapters.lakeflow.sources.delta.renamed import with_present_names
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.guard import allow_data_loss, losses_of_rebuild, refusal
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.transaction import Attempt
from dbt.adapters.lakeflow.wording import a


def next_attempt(spark: Spark, model: ModelSpec, run: Run, progress: Progress) -> Attempt:
    """Writes only if the last update `is_unfinished`."""
    recovered = recover_side_tables(spark, model, progress)
    return Attempt(spark, model, run.places, run.log, recovered, reason_to_rebuild(spark, model, recovered))


def recover_side_tables(spark: Spark, model: ModelSpec, progress: Progress) -> Progress:
    record = progress.record
    if record is None:
        return progress
    for role, side in record.sides.items():
        # Users repair and discard the rows that accumulate in a quarantine; the other side tables are ours alone.
        can_write_off = role == QUARANTINE and record.kind in ACCUMULATING_KINDS
        stamp = side_tables.read_stamp(spark, TableName(side.name))
        doubt = side_tables.recover(spark, role, side, stamp, users_may_edit=can_write_off)
        if can_write_off and stamp and stamp.edit:
            progress = replace(progress, is_quarantine_edited=True)
        if doubt and can_write_off and model.allow_data_loss:
            record = replace(record, sides={r: s for r, s in record.sides.items() if r != QUARANTINE})
        elif doubt:
            way_on = f" (to go on without its rows, {allow_data_loss(model.name)})" if can_write_off else ""
            return replace(progress, record=None, doubt=doubt + way_on)
    return replace(progress, record=with_present_names(spark, record, model.sql) if record.streams else record)


def is_unfinished(spark: Spark, progress: Progress) -> bool:
    """Whether recovery would write."""
    sides = progress.record.sides.values() if progress.record else ()
    return any(side_tables.is_owed(spark, side) for side in sides)


def reason_to_rebuild(spark: Spark, model: ModelSpec, progress: Progress) -> str | None:
    """None if the table can be updated. Raises if it can neither be updated nor be rebuilt unasked."""
    if progress.description is None or progress.description.is_view:
        return "first build"
    if model.full_refresh:
        return "full refresh"
    if progress.record and progress.record.trial:
        return f"it was built with {progress.record.trial}"
    record, was = progress.record, progress.kind
    if (was, model.stands_for_stream) == ("streaming_table", True):
        raise StateError(
            "An edit added an aggregate with no watermark, which its stored rows do not fit.", FULL_REFRESH
        )
    if (was, model.kind) == ("materialized_view", "streaming_table"):
        raise StateError(
            "Its table was built as a materialized view, or for an aggregate with no watermark, and the model would "
            "now append to it.",
            f"Undo the edit. Or: {FULL_REFRESH}",
        )
    if model.is_operation and (owner := progress.properties.get(KIND)):
        raise StateError(f"{model.table} is kept by its {owner} model.", "Copy the files into another table.")
    if was in ACCUMULATING_KINDS and was != model.kind:
        raise _changed_kind(was, model.kind)
    if model.kind == "table":
        return "a table is rebuilt by each run"
    changed = [key for key, value in model.fixed_settings.items() if record and record.fixed_settings.get(key) != value]

    if model.kind not in ACCUMULATING_KINDS:
        if record is None:
            return progress.doubt if was and progress.doubt else "first build"
        if progress.foreign_write:
            return f"something else wrote to it ({progress.foreign_write})"
        return f"its {changed[0]} changed" if changed else None

    if was and was != model.kind:
        raise _changed_kind(was, model.kind)
    # A table that its owner has replaced has none of the rows that the operation copied.
    if record is None and progress.doubt and not (model.is_operation and IDENTITY not in progress.properties):
        raise StateError(
            f"What it has loaded cannot be proved, because {progress.doubt}. Going on could repeat or skip rows.",
            FULL_REFRESH,
        )
    if record is None:
        _check_adoption(spark, model, progress)
    if changed:
        raise StateError(
            f"Its `{changed[0]}` changed, which cannot be applied to the stored rows.",
            f"Change it back. Or: {FULL_REFRESH}",
        )
    return None


def protect_stored_rows(
    spark: Spark, name: str, table: TableName, kind: str, full_refresh: bool, may_lose_data: bool, run: Run
) -> None:
    """Stop one of dbt's own materializations from replacing rows that may exist nowhere else."""
    found = describe(spark, table)
    if found and (was := found.plain_properties.get(KIND)) in ACCUMULATING_KINDS:
        progress = run.log.progress_of(spark, table)
        if not (full_refresh or progress.is_trial):
            raise _changed_kind(was, kind)
        if not may_lose_data and (losses := losses_of_rebuild(spark, run, table, progress)):
            raise refusal(spark, name, table, losses)


def _changed_kind(was: str, now: str) -> StateError:
    return StateError(
        f"The table was built as {a(was)} and may hold rows that exist nowhere else, but the model is now {a(now)}.",
        "Change `materialized` back, or run it with --full-refresh to replace the table.",
    )


def _check_adoption(spark: Spark, model: ModelSpec, progress: Progress) -> None:
    assert progress.description is not None
    if model.copy is None or not progress.description.is_delta:
        raise StateError(
            f"{model.table} exists, and it was not built as {a(model.kind)}.",
            "Run it with --full-refresh to replace the table.",
        )
    if not model.copy.adopt_existing and spark.count(f"SELECT 1 FROM {model.table.sql} LIMIT 1"):
        raise StateError(
            f"{model.table} already has rows, and there is no record of which files they came from.",
            "To keep them, list the files that they came from in `exclude_files`, and set `adopt_existing: true`. "
            f"Every other file is then loaded beside them. Or: {FULL_REFRESH}",
        )
