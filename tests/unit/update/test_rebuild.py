"""Whether an update goes on from the stored table, rebuilds it, or stops."""

from dataclasses import replace

import pytest

from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.update.rebuild import reason_to_rebuild
from tests.support.states import checkpoint_of, commit_of, description_of, model_spec_of, stored_as

VIEW, COPY = "materialized_view", "copy_into"
FOREIGN = StoredTable(description_of(), 0)
RESTORED = {"checkpoint": None, "invalid_because": "its history shows RESTORE"}
OPERATION = replace(model_spec_of(COPY).copy, is_operation=True, adopt_existing=True)


def restored(kind):
    return replace(stored_as(kind), **RESTORED)


@pytest.mark.parametrize(
    ("model", "stored", "reason"),
    [
        (model_spec_of(), stored_as(), None),
        (model_spec_of(), stored_as(foreign_write=commit_of(4, "DELETE")), None),
        (model_spec_of(), StoredTable(), "first build"),
        (model_spec_of(), StoredTable(description_of(Type="VIEW")), "first build"),
        (model_spec_of(full_refresh=True), restored("apply_changes"), "full refresh"),
        (model_spec_of(), stored_as(checkpoint=checkpoint_of(sample_flag="--empty")), "it was built with --empty"),
        (model_spec_of(COPY, {"adopt_existing": True}), FOREIGN, None),
        (model_spec_of(COPY, copy=OPERATION), replace(FOREIGN, **RESTORED), None),
        (model_spec_of(VIEW), stored_as(VIEW), None),
        (model_spec_of(VIEW), FOREIGN, "first build"),
        (model_spec_of(VIEW), restored(VIEW), "its history shows RESTORE"),
        (
            model_spec_of(VIEW),
            stored_as(VIEW, foreign_write=commit_of(4)),
            "something else wrote to it (WRITE at version 4)",
        ),
        (model_spec_of(VIEW, {"partition_by": "id"}), stored_as(VIEW), "its partition_by changed"),
        (model_spec_of("table"), stored_as(VIEW), "a table is built whole"),
    ],
)
def test_it_goes_on_or_rebuilds(model, stored, reason):
    assert reason_to_rebuild(model, stored, has_rows=lambda: True) == reason


@pytest.mark.parametrize(
    ("model", "stored", "cause"),
    [
        (model_spec_of(), restored("streaming_table"), "cannot be proved, because its history shows RESTORE"),
        (model_spec_of(), FOREIGN, "was not built as a streaming_table"),
        (model_spec_of(), stored_as(COPY), "was built as a copy_into"),
        (model_spec_of(), stored_as(VIEW), "would now append to it"),
        (model_spec_of(config={"partition_by": "id"}), stored_as(), "Its `partition_by` changed"),
        (model_spec_of("apply_changes", {"keys": "other"}), stored_as("apply_changes"), "Its `keys` changed"),
        (model_spec_of("apply_changes"), stored_as(VIEW), "the model is now an apply_changes"),
        (model_spec_of(VIEW), stored_as(), "may hold rows that exist nowhere else"),
        (model_spec_of(VIEW, stands_for_stream=True), stored_as(), "added an aggregate with no watermark"),
        (model_spec_of("table"), restored("apply_changes"), "may hold rows that exist nowhere else"),
        (model_spec_of(COPY), FOREIGN, "already has rows"),
        (model_spec_of(COPY), StoredTable(description_of(provider="parquet")), "was not built as a copy_into"),
        (model_spec_of(COPY, copy=OPERATION), stored_as(), "is kept by its streaming_table model"),
    ],
)
def test_it_stops_where_rows_could_be_lost_or_repeated(model, stored, cause):
    with pytest.raises(StateError, match=cause):
        reason_to_rebuild(model, stored, has_rows=lambda: True)


def test_a_copy_into_takes_over_an_empty_table_unasked():
    assert reason_to_rebuild(model_spec_of(COPY), FOREIGN, has_rows=lambda: False) is None
