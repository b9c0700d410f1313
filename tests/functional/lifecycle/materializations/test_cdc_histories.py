"""Random histories through `apply_changes`, against a plain-Python model."""

import json
import random
from collections import Counter
from itertools import pairwise, product

import pytest

from tests.support.cdc_model import current_rows, history_rows
from tests.support.project import model

KEYS = 1000
FEED = "id int, site int, lsn int, op string, name string, address struct<zip: int, street: string>, city string"
# Each with the model's word for it. The model's values are (address, city, name).
NULL_RULES = {
    "overwrite": ({}, False),
    "keep": ({"ignore_null_updates": True}, True),
    "keepsome": ({"ignore_null_updates_column_list": ["address.zip", "name"]}, ((True, False), False, True)),
    "keepmost": ({"ignore_null_updates_except_column_list": ["name"]}, (True, True, False)),
}
HISTORIES = {
    "scd1": ({}, None),
    "scd2": ({"stored_as_scd_type": 2}, lambda values: values),
    "city": ({"stored_as_scd_type": 2, "track_history_column_list": "city"}, lambda values: values[1]),
    "noname": ({"stored_as_scd_type": 2, "track_history_except_column_list": "name"}, lambda values: values[:2]),
}
EVERY_COMBINATION = list(product(HISTORIES, NULL_RULES, ("truncated", "whole")))
SOME_COMBINATIONS = [("scd1", "keepsome", "whole"), ("noname", "keep", "truncated")]


def random_runs(seed):
    """Each run's events, and whether they all come after the earlier ones."""
    chance = random.Random(seed)

    def events(low, high, most):
        for number in range(KEYS):
            for _ in range(chance.randint(0, most)):
                address = chance.choice([None, (chance.choice([None, 1, 2]), chance.choice([None, "s"]))])
                values = (address, chance.choice([None, "x", "y"]), chance.choice([None, "p", "q"]))
                key = (number // 2 or None, number % 2 or None)
                yield key, chance.randint(low, high), chance.choice("UUUUD"), values

    def truncate(sequence):
        return (None, None), sequence, "T", (None, None, None)

    runs = [
        ([*events(1, 10, 4), truncate(3)], True),
        ([*events(1, 10, 4), truncate(5)], False),
        ([*events(1, 10, 3)], False),
        ([*events(11, 13, 3)], True),
        ([*events(14, 17, 3), truncate(15)], True),
        ([*events(1, 18, 3)], False),
    ]
    seen = []
    for batch, in_order in runs:
        seen += batch
        batch += chance.sample(batch if in_order else seen, len(batch) // 4)
        chance.shuffle(batch)
    return runs


def append(project, events):
    rows = [
        {"id": id_, "site": site, "lsn": lsn, "op": op, "name": name, "city": city}
        | ({"address": dict(zip(("zip", "street"), address, strict=True))} if address else {})
        for (id_, site), lsn, op, (address, city, name) in events
    ]
    project.sql(f"insert into $s.feed select inline(from_json('{json.dumps(rows)}', 'array<struct<{FEED}>>'))")


def stored(project, name, is_history):
    columns = "id, site, address is null, address.zip, address.street, city, name"
    rows = project.sql(f"select {columns}{', __START_AT, __END_AT' * is_history} from $s.{name}")
    return [(id_, site, None if absent else (zip_, street), *rest) for id_, site, absent, zip_, street, *rest in rows]


def assert_no_overlap(rows):
    intervals = sorted((repr(row[:2]), row[-2], row[-1] or 99) for row in rows)
    assert all(start < end for _, start, end in intervals)
    assert all(one[0] != other[0] or one[2] <= other[1] for one, other in pairwise(intervals))


def journal_sizes(project, names):
    return [project.sql(f"select count(*) from {project.hidden(f'{name}__journal')}")[0][0] for name in names]


@pytest.mark.parametrize(
    "combinations",
    [pytest.param(SOME_COMBINATIONS, id="some"), pytest.param(EVERY_COMBINATION, id="every", marks=pytest.mark.long)],
)
@pytest.mark.essential
def test_the_table_depends_only_on_the_set_of_events(thrift_project, monkeypatch, combinations):
    project, models = thrift_project, {"_".join(combination): combination for combination in combinations}
    project.source("feed", FEED)
    for name, (history, null_rule, truncates) in models.items():
        config = {"keys": ["id", "site"], "sequence_by": "lsn", "except_column_list": ["op", "lsn"]}
        config |= {"apply_as_deletes": "op = 'D'", **HISTORIES[history][0], **NULL_RULES[null_rule][0]}
        sql = "select * from stream($s.feed)"
        if truncates == "truncated":
            config["apply_as_truncates"] = "op = 'T'"
        project.models(**{name: model("apply_changes", sql + " where op <> 'T'" * (truncates == "whole"), **config)})

    seen = []
    for number, (events, in_order) in enumerate(random_runs(seed=len(combinations))):
        append(project, events)
        seen += events
        compacts = number == 1
        monkeypatch.setattr(
            "dbt.adapters.lakeflow.materializations.apply_changes.journal._EVENTS_WORTH_COMPACTING",
            0 if compacts else 10**9,
        )
        monkeypatch.setattr(
            "dbt.adapters.lakeflow.materializations.apply_changes.journal._GROWTH_BETWEEN_COMPACTIONS", 0
        )
        outcome = project.run()
        if compacts:
            assert max(journal_sizes(project, models)) <= len(set(seen)) < len(seen) - 2
        for name, (history, null_rule, truncates) in models.items():
            reason = "new events" if in_order else "new events, some of them out of order"
            assert outcome.response(name)["reason"] == (reason if number else "first build")
            own = [event for event in seen if event[2] != "T" or truncates == "truncated"]
            keeps, tracked = NULL_RULES[null_rule][1], HISTORIES[history][1]
            rows = stored(project, name, tracked is not None)
            expected = history_rows(own, keeps, tracked) if tracked else current_rows(own, keeps)
            assert Counter(rows) == Counter(expected), (name, number)
            if tracked:
                assert_no_overlap(rows)
