"""What a damaged side table means for a model's checkpoint, and when an idle update commits."""

import pytest

from dbt.adapters.lakeflow.checkpoint.checkpoint import SideTable
from dbt.adapters.lakeflow.checkpoint.side_status import SideStatus
from dbt.adapters.lakeflow.checkpoint.state import Backfill, FlowsState, Stream
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.streaming.commit import needs_checkpoint
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.recovery import after_check
from tests.support.states import LEDGER_NAME, checkpoint_of, description_of, model_spec_of, stored_as

SIDES = {role: SideTable(LEDGER_NAME, "built", 7) for role in ("ledger", "quarantine")}


def checked(role, problem, kind="streaming_table", status=None, **model):
    stored = stored_as(kind, checkpoint_of(kind, side_tables=SIDES))
    return after_check(stored, model_spec_of(kind, **model), role, status, problem)


@pytest.mark.parametrize(
    ("role", "kind", "allow_data_loss", "kept"),
    [
        ("ledger", "streaming_table", False, None),
        # Without its ledger it would load every file again, which no one has allowed.
        ("ledger", "streaming_table", True, None),
        ("quarantine", "streaming_table", False, None),
        ("quarantine", "streaming_table", True, {"ledger"}),
        ("quarantine", "materialized_view", True, None),
    ],
)
def test_only_a_quarantine_of_accumulated_rows_can_be_written_off(role, kind, allow_data_loss, kept):
    stored = checked(role, "it is missing", kind, allow_data_loss=allow_data_loss)
    assert (stored.checkpoint and stored.checkpoint.side_tables.keys()) == kept
    assert bool(stored.invalid_because) == (kept is None)


def test_the_stop_for_a_lost_quarantine_says_how_to_go_on():
    assert "lakeflow_allow_data_loss: [orders]" in checked("quarantine", "it is missing").invalid_because


def test_a_repair_in_the_quarantine_is_noted_and_is_no_damage():
    stored = checked("quarantine", None, status=SideStatus("built", "quarantine", 7, edit="UPDATE"))
    assert stored.is_quarantine_edited and stored.checkpoint.side_tables == SIDES


@pytest.mark.parametrize(
    ("stored", "batch", "commits"),
    [
        (stored_as(), MicroBatch(), False),
        (stored_as(), MicroBatch(state=FlowsState(streams=[Stream("new")])), True),
        (stored_as(), MicroBatch(state=FlowsState(backfills=[Backfill("old", removed=True)])), True),
        (stored_as(last_checkpoint=checkpoint_of(side_tables=SIDES)), MicroBatch(), True),
    ],
)
def test_an_update_with_no_rows_commits_only_what_must_be_remembered(stored, batch, commits):
    assert needs_checkpoint(stored, batch, clock=0) == commits


@pytest.mark.parametrize(
    ("stored", "rebuild", "sequence"),
    [
        (stored_as(), None, 8),
        (stored_as(), "full refresh", 8),
        (StoredTable(description_of()), None, 1),
        (StoredTable(), "first build", 5000),
    ],
)
def test_an_attempt_takes_the_next_sequence_number(stored, rebuild, sequence):
    assert Context(None, model_spec_of(), None, stored, rebuild, clock=5000).sequence == sequence
