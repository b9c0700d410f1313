"""`apply_changes`."""

import random

from tests.support.cdc_model import current_rows, history_rows
from tests.support.project import expect, in_order, model

FEED = "id int, site int, lsn int, op string, city string, name string"
BASE = {
    "keys": ["id", "site"],
    "sequence_by": "lsn",
    "apply_as_deletes": "op = 'D'",
    "except_column_list": ["op", "lsn"],
}


def applying(sql="select * from stream($s.feed)", **config):
    return model("apply_changes", sql, **{**BASE, **config})


def feed(project, events):
    rows = [(*key, sequence, "D" if is_delete else "U", *values) for key, sequence, is_delete, values in events]
    project.insert("feed", *(", ".join("null" if value is None else repr(value) for value in row) for row in rows))


def upsert(key, sequence, city):
    return key, sequence, False, (city, None)


def delete(key, sequence):
    return key, sequence, True, (None, None)


def test_the_table_depends_only_on_the_set_of_events(slow_project):
    project = slow_project
    at_once, later, revived, split, null_key, gap = [(-n, 0) for n in range(1, 5)] + [(1, None), (-6, 0)]
    runs = [
        [
            *(upsert(at_once, n, city) for n, city in enumerate("abc", 1)),
            *(upsert(revived, 1, "a"), delete(revived, 5), upsert(split, 10, "a"), upsert(split, 30, "c")),
            *(upsert(null_key, 1, "a"), upsert(gap, 1, "a"), delete(gap, 2)),
        ],
        [
            *(upsert(later, n, city) for n, city in enumerate("abc", 1)),
            *(upsert(revived, 3, "b"), upsert(split, 20, "b"), upsert(null_key, 1, "a"), delete(gap, 2)),
        ],
        [upsert(gap, 3, "a")],
    ]
    chance = random.Random(1)
    for number in range(100, 400):
        for _ in range(chance.randint(1, 8)):
            values = (chance.choice([None, "x", "y"]), chance.choice([None, "p", "q"]))
            event = ((number, chance.choice([None, 1])), chance.randint(1, 6), chance.random() < 0.25, values)
            for _ in range(chance.choice([1, 1, 2])):
                chance.choice(runs).append(event)

    project.source("feed", FEED)
    project.models(
        latest=applying(),
        history=applying(stored_as_scd_type=2),
        cities=applying(stored_as_scd_type="2", track_history_except_column_list=["name"]),
    )
    seen = []
    for number, events in enumerate(runs):
        feed(project, events)
        seen += events
        outcome = project.run()
        assert outcome.refresh("history") == ("incremental" if number else "full")
        assert project.rows("latest") == in_order(current_rows(seen))
        assert project.rows("history") == in_order(history_rows(seen))
        assert project.rows("cities") == in_order(history_rows(seen, tracked=slice(0, 1)))

    def versions(key):
        return [(city, start, end) for *found, city, _, start, end in project_history if tuple(found) == key]

    project_history = project.rows("history")
    assert versions(at_once) == versions(later) == [("a", 1, 2), ("b", 2, 3), ("c", 3, None)]
    assert versions(revived) == [("a", 1, 3), ("b", 3, 5)]
    assert versions(split) == [("a", 10, 20), ("b", 20, 30), ("c", 30, None)]
    assert versions(null_key) == [("a", 1, None)]
    assert versions(gap) == [("a", 1, 2), ("a", 3, None)]
    assert [row[:3] for row in project.rows("latest") if row[0] in (-1, -2, -3)] == [(-2, 0, "c"), (-1, 0, "c")]
    assert [name for name, _ in project.columns("history")] == ["id", "site", "city", "name", "__START_AT", "__END_AT"]

    feed(project, seen)
    replayed = project.run()
    assert {result.adapter_response["rows_affected"] for result in replayed.results.values()} == {0}


def test_rules_edits_and_null_sequences(project):
    project.source("feed", FEED, "1, 1, 1, 'U', 'a', 'ann'", "2, 1, 1, 'U', 'b', 'bob'")
    narrow = "select id, site, lsn, op, city from stream($s.feed)"
    project.models(
        judged=applying(),
        unordered=applying(),
        reshaped=applying(narrow, sequence_by=["lsn", "site + 0"], stored_as_scd_type=2),
        rekeyed=applying(),
    )
    has_lsn = expect("has_lsn", "lsn is not null", "drop")
    project.rules(judged=[expect("has_city", "city is not null", "quarantine"), has_lsn], reshaped=[has_lsn])
    project.run()

    project.insert("feed", "1, 1, 2, 'D', null, null", "2, 1, 2, 'U', null, 'bea'", "3, 1, null, 'D', null, null")
    project.models(
        reshaped=applying(narrow.replace("city", "name"), sequence_by=["lsn", "site + 0"], stored_as_scd_type=2),
        rekeyed=applying(keys="id"),
    )
    second = project.run(ok=False)
    assert project.rows("judged") == [(2, 1, "b", "bob")], "a delete does not answer to a rule on values"
    assert project.rows("judged__quarantine", "id, op, lsn") == [(2, "U", 2)]
    assert second["judged"].message == "OK incremental: -1 row, 1 dropped, 1 quarantined"
    assert '{"id":3,"site":1,"op":"D"}' in second.error("unordered")
    assert "`keys` changed" in second.error("rekeyed")
    assert project.rows("reshaped", "id, city, name, __START_AT.lsn, __END_AT.lsn") == [
        (1, "a", None, 1, 2),
        (2, None, "bea", 2, None),
        (2, "b", None, 1, 2),
    ]
