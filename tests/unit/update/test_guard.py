"""What the guard of a full refresh must check, and the losses that it can tell without asking Spark."""

from dataclasses import replace

import pytest

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.state import ChangesState, FlowsState, ModelState, Stream
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.sources.delta.losses import certain_loss, mirrors_its_source
from dbt.adapters.lakeflow.update.guard import Risk, loses_snapshot_history, origin_of_foreign_rows, risk_of_rebuild
from tests.support.states import checkpoint_of, commit_of, description_of, model_spec_of, stored_as

SAMPLED = checkpoint_of(sample_flag="--sample")
CREATED, WRITTEN = commit_of(0, "CREATE OR REPLACE TABLE AS SELECT"), commit_of(1, "MERGE")
AT = TablePosition("id", version=9, commit_time="", change_feed=True, columns_hash="")
FOLLOWS_DELETES = {"apply_as_deletes": "_change_type = 'delete'"}


@pytest.mark.parametrize(
    ("stored", "risk"),
    [
        (StoredTable(), Risk.NONE),
        (StoredTable(description_of(Type="VIEW")), Risk.NONE),
        (stored_as("materialized_view"), Risk.NONE),
        (stored_as(checkpoint=SAMPLED), Risk.NONE),
        (stored_as(checkpoint=SAMPLED, foreign_write=WRITTEN), Risk.INPUTS),
        (stored_as(), Risk.INPUTS),
        (replace(stored_as(), checkpoint=None, invalid_because="RESTORE"), Risk.INPUTS),
        (StoredTable(description_of("copy_into"), has_expired=True), Risk.UNKNOWN_INPUTS),
        (StoredTable(description_of("materialized_view"), has_expired=True), Risk.NONE),
        (StoredTable(description_of()), Risk.FOREIGN_ROWS),
        # Someone has replaced it since our last commit.
        (StoredTable(description_of(), last_checkpoint=checkpoint_of()), Risk.FOREIGN_ROWS),
    ],
)
def test_the_stored_table_says_what_is_at_risk(stored, risk):
    assert risk_of_rebuild(stored) is risk


@pytest.mark.parametrize(
    ("found", "last_write", "built_as", "becomes_view", "origin"),
    [
        (description_of(), CREATED, "table", False, None),
        (description_of(), CREATED, "seed", False, None),
        (description_of(provider="parquet"), None, "table", False, None),
        (description_of(), commit_of(0, "CLONE"), None, False, None),
        (description_of(), CREATED, None, True, None),
        (description_of(), CREATED, None, False, "was written by something else"),
        (description_of(), WRITTEN, "table", True, "was written by something else"),
        (description_of(), None, "table", False, "was written by something else"),
        (description_of(), CREATED, "incremental", True, "was built as an incremental"),
        (description_of(columns=["dbt_valid_to"]), CREATED, None, True, "was built as a snapshot"),
    ],
)
def test_a_table_of_others_is_replaced_only_if_a_query_made_it_whole(found, last_write, built_as, becomes_view, origin):
    assert origin_of_foreign_rows(found, last_write, built_as, becomes_view) == origin


@pytest.mark.parametrize(
    ("position", "is_mirror", "loss"),
    [
        (AT, False, None),
        (replace(AT, began_at=9), False, None),
        (replace(AT, began_at=4), True, None),
        (replace(AT, began_at=4), False, "since version 4"),
        (replace(AT, began_at=4, began_empty=True), True, "since version 4"),
        (replace(AT, skipped=True), True, "changed or deleted"),
    ],
)
def test_a_position_shows_changes_that_cannot_be_read_again(position, is_mirror, loss):
    said = certain_loss("source", position, is_mirror)
    assert said is None if loss is None else loss in said


@pytest.mark.parametrize(
    ("config", "stored_type", "streams", "is_mirror"),
    [
        (FOLLOWS_DELETES, 1, "a", True),
        (FOLLOWS_DELETES, 1, "ab", False),
        (FOLLOWS_DELETES, 2, "a", False),
        (FOLLOWS_DELETES | {"stored_as_scd_type": 2}, 1, "a", False),
        (FOLLOWS_DELETES | {"ignore_null_updates": True}, 1, "a", False),
        ({"apply_as_deletes": "op = 'D'"}, 1, "a", False),
    ],
)
def test_only_a_plain_copy_of_one_table_can_be_rebuilt_from_its_rows(config, stored_type, streams, is_mirror):
    state = ModelState("", flows=FlowsState([*map(Stream, streams)]), changes=ChangesState("int", stored_type))
    assert mirrors_its_source(checkpoint_of(state=state), model_spec_of("apply_changes", config)) == is_mirror


@pytest.mark.parametrize(
    ("holds_history", "config", "loses"),
    [(False, {"sequence_by": None}, False), (True, {"sequence_by": None}, True), (True, {}, False)],
)
def test_the_history_of_snapshots_with_no_version_cannot_be_rebuilt(holds_history, config, loses):
    checkpoint = checkpoint_of(
        state=ModelState("", changes=ChangesState("int", 2, holds_snapshot_history=holds_history))
    )
    assert (
        loses_snapshot_history(checkpoint, model_spec_of("apply_changes", {"from_snapshot": True, **config})) == loses
    )
