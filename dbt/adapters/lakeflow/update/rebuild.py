"""Decide whether an update goes on from the stored table, rebuilds it, or stops."""

from collections.abc import Callable

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.side_status import JOURNAL
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.description import IDENTITY, KIND
from dbt.adapters.lakeflow.errors import FULL_REFRESH, StateError
from dbt.adapters.lakeflow.wording import a


def reason_to_rebuild(model: ModelSpec, stored: StoredTable, has_rows: Callable[[], bool]) -> str | None:
    """Return None if the table can be updated. Raise if it can neither be updated nor be rebuilt unasked."""
    if stored.description is None or stored.description.is_view:
        return "first build"
    if model.full_refresh:
        return "full refresh"
    if stored.checkpoint and stored.checkpoint.sample_flag:
        return f"it was built with {stored.checkpoint.sample_flag}"
    _refuse_other_kind(model, stored)
    if model.kind == "table":
        return "a table is built whole"
    if model.kind not in ACCUMULATING_KINDS:
        return _reason_to_recompute(model, stored)
    _require_continuation(model, stored, has_rows)
    return None


def changed_kind(was: str, now: str) -> StateError:
    return StateError(
        f"The table was built as {a(was)} and may hold rows that exist nowhere else, but the model is now {a(now)}.",
        "Change `materialized` back, or run it with --full-refresh to replace the table.",
    )


def _refuse_other_kind(model: ModelSpec, stored: StoredTable) -> None:
    was = stored.kind
    if was == "streaming_table" and model.stands_for_stream:
        raise StateError(
            "An edit added an aggregate with no watermark, which its stored rows do not fit.", FULL_REFRESH
        )
    if (was, model.kind) == ("materialized_view", "streaming_table"):
        raise StateError(
            "Its table was built as a materialized view, or for an aggregate with no watermark, and the model would "
            "now append to it.",
            f"Undo the edit. Or: {FULL_REFRESH}",
        )
    if model.is_operation and (owner := stored.properties.get(KIND)):
        raise StateError(f"{model.table} is kept by its {owner} model.", "Copy the files into another table.")
    if was and was != model.kind and (was in ACCUMULATING_KINDS or model.kind in ACCUMULATING_KINDS):
        raise changed_kind(was, model.kind)


def _reason_to_recompute(model: ModelSpec, stored: StoredTable) -> str | None:
    """Say why a view must be recomputed, if it must. It holds nothing that its query cannot give again."""
    if stored.checkpoint is None:
        return stored.invalid_because if stored.kind and stored.invalid_because else "first build"
    if stored.foreign_write:
        return f"something else wrote to it ({stored.foreign_write})"
    setting = _changed_setting(model, stored.checkpoint)
    return f"its {setting} changed" if setting else None


def _require_continuation(model: ModelSpec, stored: StoredTable, has_rows: Callable[[], bool]) -> None:
    """Stop a model that accumulates rows where it cannot go on, as it is never rebuilt unasked."""
    if stored.checkpoint is not None:
        if setting := _changed_setting(model, stored.checkpoint):
            raise StateError(
                f"Its `{setting}` changed, which cannot be applied to the stored rows.",
                f"Change it back. Or: {FULL_REFRESH}",
            )
        return
    if model.is_being_reset and IDENTITY in stored.properties:
        return
    # A table that its owner has replaced has none of the rows that the checkpoint stood for.
    may_adopt = model.is_operation or (model.adopts_existing and model.copy is None)
    if stored.invalid_because and not (may_adopt and IDENTITY not in stored.properties):
        raise StateError(
            f"What it has loaded cannot be proved, because {stored.invalid_because}. "
            "Going on could repeat or skip rows.",
            _way_past_invalid_checkpoint(model, stored),
        )
    if not (stored.description and stored.description.is_delta):
        raise StateError(
            f"{model.table} exists, and it was not built as {a(model.kind)}.",
            f"To keep its rows, run CONVERT TO DELTA {model.table} if it is Parquet, and set `adopt_existing: true`. "
            "Or run it with --full-refresh to replace the table.",
        )
    if model.copy is None:
        if not model.adopts_existing:
            raise StateError(
                f"{model.table} exists, and it was not built as {a(model.kind)}.",
                "To keep its rows, set `adopt_existing: true`. Or run it with --full-refresh to replace the table.",
            )
        return
    if not model.copy.adopt_existing and has_rows():
        raise StateError(
            f"{model.table} already has rows, and there is no record of which files they came from.",
            "To keep them, list the files that they came from in `exclude_files`, and set `adopt_existing: true`. "
            f"Every other file is then loaded beside them. Or: {FULL_REFRESH}",
        )


def _way_past_invalid_checkpoint(model: ModelSpec, stored: StoredTable) -> str:
    if model.is_operation or IDENTITY not in stored.properties:
        return FULL_REFRESH
    reset = f"dbt-lakeflow reset --select {model.name}"
    if stored.restart and stored.restart.operation == "RESTORE":
        return f"To go on from the restored version, and read the later input again, run `{reset}`. Or: {FULL_REFRESH}"
    if stored.broken_side_table == JOURNAL:
        return f"{FULL_REFRESH} Or go on with a new journal, made from its rows: `{reset}`."
    return f"{FULL_REFRESH} Or keep its rows, and take only the input that comes from now on: `{reset} --to latest`."


def _changed_setting(model: ModelSpec, checkpoint: Checkpoint) -> str | None:
    before, former = checkpoint.fixed_settings, model.with_former_names().fixed_settings
    return next((key for key, now in model.fixed_settings.items() if before.get(key) not in (now, former[key])), None)
