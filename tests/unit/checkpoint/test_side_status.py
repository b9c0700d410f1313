"""What recovery concludes from a side table's history."""

import pytest

from dbt.adapters.lakeflow.checkpoint.checkpoint import SideTable
from dbt.adapters.lakeflow.checkpoint.outbox import Outbox
from dbt.adapters.lakeflow.checkpoint.side_status import SideStatus, mismatch, should_apply
from tests.support.states import LEDGER_NAME, commit_of

APPEND = SideTable(LEDGER_NAME, "built", 7, Outbox(1), after=5)
CREATE = SideTable(LEDGER_NAME, "built", 7, Outbox(1))
SETTLED = SideTable(LEDGER_NAME, "built", 7)


def status(sequence, identity="built", kind="ledger", **facts):
    return SideStatus(identity, kind, sequence, **facts)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([commit_of(1, lakeflow_sequence=7), commit_of(0, "DELETE")], status(7)),
        ([commit_of(1, "OPTIMIZE"), commit_of(0, lakeflow_sequence=7)], status(7)),
        ([commit_of(1, "UPDATE"), commit_of(0, lakeflow_sequence=7)], status(7, edit="UPDATE at version 1")),
        ([commit_of(1, "RESTORE"), commit_of(0, lakeflow_sequence=7)], status(7, restart="RESTORE at version 1")),
        ([commit_of(9, "OPTIMIZE")], status(None, is_cleaned=True)),
    ],
)
def test_the_status_comes_from_the_commits_since_our_last(history, expected):
    assert SideStatus.of({"lakeflow.identity": "built", "lakeflow.kind": "ledger"}, history) == expected


@pytest.mark.parametrize(
    ("side", "found", "applies"),
    [
        (APPEND, status(5), True),
        (APPEND, status(None, is_cleaned=True), True),
        (APPEND, status(7), False),
        # It lacks an earlier write too, which this one would hide.
        (APPEND, status(4), False),
        (APPEND, status(5, edit="DELETE"), False),
        (APPEND, status(5, restart="RESTORE"), False),
        (APPEND, status(5, identity="other"), False),
        (APPEND, None, False),
        (CREATE, None, True),
        (CREATE, status(3, identity="before the rebuild", edit="DELETE"), True),
        (CREATE, status(9, identity="of a later rebuild"), False),
        (CREATE, status(7), False),
        (SETTLED, None, False),
    ],
)
def test_a_write_is_applied_only_to_the_table_that_it_expects(side, found, applies):
    assert should_apply(found, side, users_may_edit=False) == applies


def test_a_write_is_applied_past_the_repairs_in_a_quarantine():
    assert should_apply(status(5, edit="UPDATE"), APPEND, users_may_edit=True)


@pytest.mark.parametrize(
    ("role", "found", "users_may_edit", "problem"),
    [
        ("ledger", status(7), False, None),
        ("ledger", status(None, is_cleaned=True), False, None),
        ("ledger", None, False, "is missing"),
        ("ledger", status(7, identity="other"), False, "was replaced"),
        ("ledger", status(7, edit="DELETE"), False, "shows DELETE"),
        ("ledger", status(5), False, "lacks the rows of an update"),
        ("ledger", status(8), False, "has a later update"),
        ("quarantine", status(7, edit="UPDATE"), True, None),
        ("quarantine", status(8), True, None),
        ("quarantine", status(7, restart="RESTORE"), True, "shows RESTORE"),
        ("quarantine", status(None, identity=None, kind=None), True, "must first rename or drop"),
        ("state12345", None, False, "its state shop__lakeflow"),
    ],
)
def test_a_side_table_must_match_the_checkpoint(role, found, users_may_edit, problem):
    said = mismatch(role, found, SETTLED, users_may_edit)
    assert said is None if problem is None else problem in said
