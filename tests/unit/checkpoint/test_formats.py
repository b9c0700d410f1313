"""Checkpoints that earlier releases wrote are read whole."""

import json
from collections import Counter

import pytest

from dbt.adapters.lakeflow.checkpoint.checkpoint import FORMAT, read_checkpoint
from dbt.adapters.lakeflow.checkpoint.outbox import Content, Outbox
from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition, TopicPosition
from dbt.adapters.lakeflow.errors import StateError
from tests.support.paths import FIXTURES

FORMAT_1 = json.loads((FIXTURES / "checkpoints_of_format_1.json").read_text())


def leaves(value):
    if isinstance(value, dict):
        return [leaf for each in value.values() for leaf in leaves(each)]
    return [leaf for each in value for leaf in leaves(each)] if isinstance(value, list) else [value]


@pytest.mark.parametrize("name", FORMAT_1)
def test_no_value_of_format_1_is_lost(name):
    old = FORMAT_1[name]
    new = json.loads(json.dumps(read_checkpoint(old).to_dict()))
    assert not Counter(leaves({**old, "format": FORMAT})) - Counter(leaves(new))
    assert read_checkpoint(new) == read_checkpoint(old)


def test_each_field_of_format_1_lands_in_its_part():
    state = {name: read_checkpoint(stored).state for name, stored in FORMAT_1.items()}
    assert state["files"].positions == {"landing": FolderPosition("csv", [("id", "bigint")])}
    assert state["kafka"].positions == {"kafka:trimmed": TopicPosition({"trimmed": {"0": -2}}, {})}
    assert state["windows"].flows.stateful[0].watermarks == [7384000000000]
    assert state["backfill"].flows.backfills[0].files == {"old": 2}
    assert (state["snapshots"].changes.scd_type, state["view"].changes) == (2, None)
    assert (state["view"].view.sizes, state["view"].table_positions["shop.facts"].version) == ({"shop.facts": 972}, 1)


def test_the_fields_that_format_2_renamed_keep_their_values():
    results = {"count": 1, "table": ["a", "b"], "route": "quarantine", "holds": "verdicts"}
    old = FORMAT_1["snapshots"]
    checkpoint = read_checkpoint(
        {
            **old,
            "trial": "--empty",
            "moment": {"__lakeflow_today": 5},
            "events": {**old["events"], "marks": [[1, "2"]]},
            "sides": {"quarantine": {"name": ["a", "b"], "identity": "x", "sequence": 1, "outbox": results}},
        }
    )
    assert (checkpoint.sample_flag, checkpoint.state.view.evaluation_time) == ("--empty", {"__lakeflow_today": 5})
    assert checkpoint.state.changes.arrivals == [(1, "2")]
    assert checkpoint.side_tables["quarantine"].outbox == Outbox(1, ("a", "b"), "quarantine", content=Content.RESULTS)


def test_a_newer_format_is_refused():
    with pytest.raises(StateError, match="Upgrade dbt-lakeflow"):
        read_checkpoint({"format": FORMAT + 1})
