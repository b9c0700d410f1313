"""`apply_changes` over feeds."""

import json
import re
import time

import pytest

from tests.support.project import expect, model, view

FEED = "id int, site int, lsn int, op string, city string, name string"
BASE = {
    "keys": ["id", "site"],
    "sequence_by": "lsn",
    "apply_as_deletes": "op = 'D'",
    "except_column_list": ["op", "lsn"],
}


def applying(sql="select * from stream($s.feed)", **config):
    return model("apply_changes", sql, **{**BASE, **config})


def upsert(key, sequence, city, name=None):
    return f"{key}, {'null' if key == 4 else 0}, {sequence}, 'U', {city!r}, {name!r}".replace("None", "null")


def delete(key, sequence):
    return f"{key}, 0, {sequence}, 'D', null, null"


@pytest.mark.essential
def test_late_repeated_and_partial_events(slow_project):
    project = slow_project
    at_once, later, revived, null_key, split, gap, partial = range(1, 8)
    project.source("feed", FEED)
    project.models(
        latest=applying(ignore_null_updates=True),
        history=applying(stored_as_scd_type=2),
        totals=view("select city, count(*) as n from {{ ref('history') }} group by 1", refresh_policy="incremental"),
    )
    project.insert(
        "feed",
        *(upsert(at_once, n, city) for n, city in enumerate("abc", 1)),
        *(upsert(revived, 1, "a"), delete(revived, 5), upsert(split, 10, "a"), upsert(split, 30, "c")),
        *(upsert(null_key, 1, "a"), upsert(gap, 1, "a"), delete(gap, 2), upsert(partial, 3, "Oslo")),
    )
    assert "share a key and a sequence value" not in project.run().output
    project.insert(
        "feed",
        *(upsert(later, n, city) for n, city in enumerate("abc", 1)),
        *(upsert(revived, 3, "b"), upsert(split, 20, "b"), upsert(null_key, 1, "a")),
        *(delete(gap, 2), upsert(gap, 3, "a"), upsert(partial, 2, None, "Ann"), upsert(at_once, 3, "b")),
    )
    second = project.run()
    assert 'share a key and a sequence value (1), as at {"id":1,"site":0,"sequence":3}' in second.output

    def versions(key):
        return [row[1:] for row in project.rows("history", "id, city, __START_AT, __END_AT") if row[0] == key]

    assert versions(at_once) == versions(later) == [("a", 1, 2), ("b", 2, 3), ("c", 3, None)]
    assert versions(revived) == [("a", 1, 3), ("b", 3, 5)]
    assert versions(split) == [("a", 10, 20), ("b", 20, 30), ("c", 30, None)]
    assert versions(null_key) == [("a", 1, None)]
    assert versions(gap) == [("a", 1, 2), ("a", 3, None)]
    assert project.rows("latest", "id, city, name") == [
        *((at_once, "c", None), (later, "c", None), (null_key, "a", None)),
        *((split, "c", None), (gap, "a", None), (partial, "Oslo", "Ann")),
    ]
    assert [name for name, _ in project.columns("history")] == ["id", "site", "city", "name", "__START_AT", "__END_AT"]

    written = project.sql(f"select _change_type, id from table_changes('$s.latest', {project.version('latest')})")
    assert sorted(written) == [("insert", 2), ("insert", 6), ("update_postimage", 7), ("update_preimage", 7)]
    counts = [second.response("latest")[f"rows_{kind}"] for kind in ("upserted", "deleted", "late")]
    assert counts == [3, 0, 0]
    assert second.refresh("totals") == "incremental"
    project.assert_equals_query("totals", "select city, count(*) from $s.history group by 1")


def test_rules_edits_and_null_sequences(project):
    project.source("feed", FEED, "1, 1, 1, 'U', 'a', 'ann'", "2, 1, 1, 'U', 'b', 'bob'")
    narrow = "select id, site, lsn, op, city from stream($s.feed)"
    project.models(
        judged=applying(apply_as_truncates="op = 'T'"),
        unordered=applying(),
        reshaped=applying(f"{narrow} where id > 0", sequence_by=["lsn", "site + 0"], stored_as_scd_type=2),
    )
    has_lsn = expect("has_lsn", "lsn is not null", "drop")
    project.rules(judged=[expect("has_city", "city is not null", "quarantine"), has_lsn], reshaped=[has_lsn])
    project.run()

    project.insert("feed", "1, 1, 2, 'D', null, null", "2, 1, 2, 'U', null, 'bea'", "3, 1, null, 'D', null, null")
    project.insert("feed", "null, null, 0, 'T', null, null")
    edited = narrow.replace("city", "name") + " where id > 0"
    project.models(reshaped=applying(edited, sequence_by=["lsn", "site + 0"], stored_as_scd_type=2))
    second = project.run(ok=False)
    assert project.rows("judged") == [(2, 1, "b", "bob")]
    assert project.rows("judged__quarantine", "id, op, lsn") == [(2, "U", 2)], "only upserts answer to a rule on values"
    assert second["judged"].message == "OK incremental: -1 row, 1 dropped, 1 quarantined"
    assert second.response("judged")["rows_deleted"] == 1
    assert '{"id":3,"site":1,"lsn":null,"op":"D","city":null,"name":null}' in second.error("unordered")
    assert project.rows("reshaped", "id, city, name, __START_AT.lsn, __END_AT.lsn") == [
        (1, "a", None, 1, 2),
        (2, None, "bea", 2, None),
        (2, "b", None, 1, 2),
    ]

    project.models(
        judged=applying(ignore_null_updates=True),
        unordered=applying(narrow.replace("lsn", "cast(lsn as string) as lsn")),
        reshaped=applying(keys="id", sequence_by=["lsn", "site + 0"], stored_as_scd_type=2),
    )
    stopped = project.run(ok=False)
    assert "`ignore_null_updates` changed" in stopped.error("judged")
    assert "`sequence_by` gave int, and now gives string" in stopped.error("unordered")
    assert "`keys` changed" in stopped.error("reshaped")


def test_a_key_of_nulls_is_merged_beside_deletion_vectors(project):
    project.source("feed", "id int, lsn int, op string", "1, 1, 'U'")
    config = {"keys": "id", "column_list": "id", "except_column_list": None}
    project.models(
        inserted=applying("select * from stream($s.feed) where lsn < 3", **config),
        deleted=applying(**config),
        grouped=view(
            "select id, max(if(id is null, null, lsn)) as last from $s.feed group by id",
            refresh_policy="incremental",
            tblproperties={"delta.enableDeletionVectors": True},
        ),
    )
    project.run()
    project.insert("feed", "1, 2, 'D'", "null, 2, 'U'", "null, 3, 'D'")
    assert project.run().refresh("grouped") == "incremental"
    assert project.rows("inserted") == [(None,)]
    assert project.rows("deleted") == []
    assert project.rows("grouped") == [(None, None), (1, 2)]


@pytest.mark.essential
def test_wrong_configs_are_refused_before_anything_is_written(project):
    project.source("feed", f"{FEED}, tags map<string, int>, __end_at int")
    cases = {
        "`column_list` names `cty`": {"column_list": ["id", "site", "cty"], "except_column_list": None},
        "`ignore_null_updates_column_list` names `city.x`": {"ignore_null_updates_column_list": "city.x"},
        "`sequence_by` is not valid": {"sequence_by": "lsm"},
        "`apply_as_truncates` is not valid": {"apply_as_truncates": "op"},
        "which has no order": {"sequence_by": ["lsn", "tags"]},
        "The key `tags` is map<string,int>": {"keys": "tags"},
        "needs the column name `__end_at`": {"stored_as_scd_type": 2},
        "is a number, and the sequence is string": {"sequence_by": "name", "history_retention": 5},
    }
    project.models(**{f"case_{n}": applying(**config) for n, config in enumerate(cases.values())})
    refused = project.run(ok=False)
    for n, message in enumerate(cases):
        assert message in refused.error(f"case_{n}")
    assert [row[1] for row in project.sql("show tables in $s")] == ["feed"]


@pytest.mark.long
def test_retention_forgets_events_and_keeps_versions(project, monkeypatch):
    monkeypatch.setattr("dbt.adapters.lakeflow.materializations.apply_changes.journal._EVENTS_WORTH_COMPACTING", 0)
    monkeypatch.setattr("dbt.adapters.lakeflow.materializations.apply_changes.journal._GROWTH_BETWEEN_COMPACTIONS", 0)
    first = [upsert(1, 1, "a"), upsert(1, 2, "b", "Ann"), upsert(1, 3, "b"), upsert(2, 1, "a"), delete(2, 2)]
    project.source("feed", FEED, *first, upsert(3, 20, "a"))
    days = "timestamp '2020-01-01 00:00:00.000001' + make_interval(0, 0, 0, lsn)"
    project.models(
        history=applying(stored_as_scd_type=2, ignore_null_updates=True, history_retention=10),
        dated=applying(sequence_by=days, history_retention="10 days"),
        by_arrival=applying(history_retention="1 hour"),
    )
    project.run()

    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 2 * 3600 * 10**9)
    project.insert("feed", upsert(1, 9, "late"), upsert(2, 1, "late"), upsert(3, 10, "z"))
    second = project.run()
    assert [second.response(name)["rows_late"] for name in ("history", "dated", "by_arrival")] == [2, 2, 3]
    assert second["history"].message == "OK incremental: +1 row, 2 late"
    assert "Events older than `history_retention` allows were not applied (2)" in second.output
    assert project.rows("dated", "id, city") == project.rows("by_arrival", "id, city") == [(1, "b"), (3, "a")]
    for name, keys in (("history", [1, 3, 3]), ("dated", [1, 3])):
        assert sorted(id_ for (id_,) in project.sql(f"select id from {project.hidden(f'{name}__journal')}")) == keys

    project.models(history=applying(stored_as_scd_type=2, ignore_null_updates=True))
    project.insert("feed", upsert(1, 9, "late"), upsert(1, 11, "c"))
    assert project.run("-s", "history").response("history")["rows_late"] == 1
    assert project.rows("history", "id, __START_AT, __END_AT, city, name") == [
        *((1, 1, 2, "a", None), (1, 2, 11, "b", "Ann"), (1, 11, None, "c", "Ann")),
        *((2, 1, 2, "a", None), (3, 10, 20, "z", None), (3, 20, None, "a", None)),
    ]


def debezium(op, lsn, before=None, after=None):
    return json.dumps({"before": before, "after": after, "op": op, "source": {"lsn": lsn}}) + "\n"


@pytest.mark.long
def test_a_debezium_feed_with_new_columns_and_fields(slow_project, documented):
    project = slow_project
    project.models(customers=documented("cdc.md", "debezium"))
    ann, bob = {"id": 1, "name": "Ann", "home": {"city": "Oslo"}}, {"id": 2, "name": "Bob", "home": None}
    project.write("landing/customers/1.json", debezium("r", 1, after=ann) + debezium("c", 2, after=bob))
    project.run()

    moved = {**ann, "home": {"city": "Oslo", "zip": "0150"}, "tier": 3}
    changes = debezium("u", 5, ann, moved) + debezium("u", 6, bob, {**bob, "tier": None})
    project.write("landing/customers/2.json", changes + debezium("d", 7, before={"id": 2}))
    assert project.run().refresh("customers") == "incremental"
    project.write("landing/customers/3.json", debezium("u", 3, after={**ann, "name": "Anne"}) + debezium("t", 9))
    project.run()
    assert project.rows("customers", "id, __START_AT, __END_AT, name, home.zip, tier") == [
        *((1, 1, 3, "Ann", None, None), (1, 3, 5, "Anne", None, None), (1, 5, 9, "Ann", "0150", 3)),
        (2, 2, 7, "Bob", None, None),
    ]


@pytest.mark.long
def test_values_that_spark_cannot_compare(project):
    columns = "id int, lsn int, tags map<string, int>, doc variant, deep array<struct<m: map<int, int>>>"
    same = "parse_json('[1]'), array(named_struct('m', map(1, 2)))"
    project.source("feed", columns, f"1, 1, map('a', 1, 'b', 2), {same}")
    config = {"keys": "id", "sequence_by": "lsn", "except_column_list": "lsn", "stored_as_scd_type": 2}
    project.models(history=model("apply_changes", "select * from stream($s.feed)", **config))
    project.run()
    project.insert("feed", f"1, 2, map('b', 2, 'a', 1), {same}", f"1, 3, map('a', 1), {same}")
    project.run()
    assert project.rows("history", "__START_AT, __END_AT, size(tags)") == [(1, 3, 2), (3, None, 1)]


@pytest.mark.long
def test_the_worked_example(project, documented, request):
    project.models(people=documented("cdc.md", "worked"))
    runs = re.findall(r"^\| (\d) \| `(.*)` \| (.*) \|$", documented.page("cdc.md"), re.M)
    assert len(runs) == 3
    for number, events, table in runs:
        project.write(f"landing/people/{number}.csv", "lsn,op,id,city\n" + events.replace("` `", "\n"))
        project.run()
        rows = project.rows("people", "__START_AT, city, __END_AT")
        assert "; ".join(f"{city} {start} {end or 'NULL'}" for start, city, end in rows) == table
