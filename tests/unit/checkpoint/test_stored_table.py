"""Which checkpoint a table's history gives, and when that is invalid."""

import pytest

from dbt.adapters.lakeflow.checkpoint.checkpoint import SideTable
from dbt.adapters.lakeflow.checkpoint.hidden_tables import obsolete_tables
from dbt.adapters.lakeflow.checkpoint.outbox import Outbox
from dbt.adapters.lakeflow.checkpoint.state import ModelState, StageTable, ViewState
from dbt.adapters.lakeflow.checkpoint.stored_table import find_checkpoint
from tests.support.states import LEDGER_NAME, TABLE, checkpoint_of, commit_of, description_of

OURS = description_of("streaming_table")


def ours(version, sequence, operation="WRITE"):
    return commit_of(version, operation, lakeflow_record=checkpoint_of(sequence=sequence).to_dict())


def found(history, description=OURS, copy=None):
    return find_checkpoint(TABLE, description, history, lambda identity: copy)


@pytest.mark.parametrize(
    ("later", "foreign_write"),
    [
        ([], None),
        (["OPTIMIZE", "SET TBLPROPERTIES", "VACUUM END", "ADD CONSTRAINT"], None),
        (["DELETE", "OPTIMIZE"], "DELETE at version 2"),
        (["WRITE", "MERGE"], "MERGE at version 3"),
        (["an operation of another writer"], "an operation of another writer at version 2"),
    ],
)
def test_the_last_checkpoint_holds_past_the_commits_of_others(later, foreign_write):
    history = [ours(0, 1), ours(1, 2), *(commit_of(n, operation) for n, operation in enumerate(later, 2))][::-1]
    stored = found(history)
    assert (stored.checkpoint.sequence, stored.version, stored.commit.version) == (2, 1 + len(later), 1)
    assert (stored.foreign_write and str(stored.foreign_write)) == foreign_write


@pytest.mark.parametrize("operation", ["RESTORE", "CLONE", "CREATE OR REPLACE TABLE AS SELECT", "REPLACE TABLE"])
def test_a_table_that_started_over_has_no_valid_checkpoint_and_keeps_its_sequence(operation):
    stored = found([commit_of(3, "OPTIMIZE"), commit_of(2, operation), commit_of(1, "DELETE"), ours(0, 5)])
    assert (stored.checkpoint, stored.sequence, stored.foreign_write) == (None, 5, None)
    assert f"{operation} at version 2" in stored.invalid_because


def test_a_compaction_that_repeats_a_checkpoint_is_not_taken_for_its_commit():
    assert found([ours(1, 5, "OPTIMIZE"), ours(0, 5)]).commit.version == 0


@pytest.mark.parametrize(
    ("versions", "copied_at", "is_valid", "has_expired"),
    [
        ([6, 5], 6, True, False),
        ([6, 5], 4, True, False),
        # Version 4 is in neither the log nor the copy.
        ([6, 5], 3, False, True),
        ([6, 5], None, False, True),
        # Nothing was cleaned up, so the table never had this checkpoint.
        ([1, 0], 1, False, False),
    ],
)
def test_the_event_logs_copy_serves_only_if_no_commit_since_is_missing(versions, copied_at, is_valid, has_expired):
    copy = None if copied_at is None else (checkpoint_of(), copied_at)
    stored = found([commit_of(version, "OPTIMIZE") for version in versions], copy=copy)
    assert (stored.checkpoint is not None, stored.invalid_because is None) == (is_valid, is_valid)
    assert stored.has_expired == has_expired


def test_a_table_of_others_is_neither_valid_nor_invalid():
    stored = found([commit_of(0)], description_of())
    assert (stored.checkpoint, stored.invalid_because, stored.kind) == (None, None, None)


def test_a_renamed_table_finds_its_hidden_tables_under_its_new_name():
    sides = {
        "ledger": SideTable(("shop__lakeflow", "old__ledger_1_0a1b2c3d"), "built", 1),
        "quarantine": SideTable(("shop", "old__quarantine"), "built", 1, Outbox(1, ("x", "old__outbox_1_0a1b2c3d"))),
    }
    renamed = found([commit_of(0, lakeflow_record=checkpoint_of(side_tables=sides).to_dict())]).checkpoint.side_tables
    assert (renamed["ledger"].name, renamed["quarantine"].name) == (LEDGER_NAME, ("shop", "orders__quarantine"))
    assert renamed["quarantine"].outbox.table == ("shop__lakeflow", "orders__outbox_1_0a1b2c3d")


@pytest.mark.parametrize(
    ("name", "is_obsolete"),
    [
        ("orders__outbox_7_aaaaaaaa", True),
        ("orders__stage1_6_aaaaaaaa", True),
        (LEDGER_NAME[1], False),
        ("orders__stage_7_bbbbbbbb", False),
        # Another run may be about to commit it.
        ("orders__outbox_8_aaaaaaaa", False),
        ("orders__input_aaaaaaaa", False),
        ("orders__input_aaaaaaaa__outbox_1_aaaaaaaa", False),
        ("orders_2__outbox_7_aaaaaaaa", False),
    ],
)
def test_a_hidden_table_is_dropped_once_no_update_can_need_it(name, is_obsolete):
    view = ViewState({"a": StageTable(("shop__lakeflow", "orders__stage_7_bbbbbbbb"), 1)})
    checkpoint = checkpoint_of(
        state=ModelState("", view=view), side_tables={"ledger": SideTable(LEDGER_NAME, "built", 1)}
    )
    assert bool(obsolete_tables([name], TABLE, checkpoint)) == is_obsolete
