"""A correction travels through the streams downstream, or stops one with the `restate` that mends it."""

import re

import pytest

from tests.support.faults import crash_at_every_write
from tests.support.project import expect, model
from tests.support.repairs import FILES, follow_advice, ids, land, streaming

RAW = "stream({{ ref('raw') }})"


@pytest.fixture
def project(project):
    project.models(raw=streaming(f"select * from stream {FILES}", on_file_change="replace"))
    return project


@pytest.mark.essential
def test_streams_that_can_tell_what_the_rows_gave_follow(project):
    project.source("names", "id bigint, name string", "1, 'one'", "2, 'two'", "3, 'three'", "4, 'four'")
    project.models(
        stamped=streaming(f"select id, current_timestamp() as at from {RAW} with (ignoreDeletes = true)"),
        joined=streaming(f"select id, name from {RAW} join $s.names using (id)"),
        strict=streaming(f"select id from {RAW}"),
        edited=streaming(f"select id from {RAW}"),
        below=streaming("select id from stream({{ ref('edited') }})"),
    )
    project.rules(strict=[expect("known", "id < 9", "fail")])
    land(project, a="id 1")
    project.run()
    # Neither bears on the rows that are corrected, which come later.
    project.models(edited=streaming(f"select id, id * 2 as twice from {RAW}"))
    project.sql("update $s.names set name = 'uno' where id = 1")
    land(project, b="id 2 3 99")
    project.run(ok=False).error("strict")

    land(project, b="id 2 4")
    outcome = project.run()
    for name in ("stamped", "joined", "strict", "edited", "below"):
        assert ids(project, name) == [1, 2, 4]
        assert outcome.response(name)["technique"] == ("append" if name == "strict" else "correction")
    assert project.rows("joined", "name") == [("four",), ("one",), ("two",)]


def test_streams_that_cannot_tell_stop_and_name_the_restate(project):
    project.source("names", "id bigint, name string", "1, 'one'", "2, 'two'", "3, 'three'")
    timed = "(select timestamp_seconds(id * 60) as at from " + RAW + ")"
    project.models(
        joined=streaming(f"select id, name from {RAW} join $s.names using (id)"),
        edited=streaming(f"select id from {RAW}"),
        windows=streaming(
            f"""select unix_seconds(window.start) div 60 as id, count(*) as n
            from {timed} watermark at delay of interval 0 seconds group by window(at, '1 minute')"""
        ),
    )
    land(project, a="id 1", b="id 2 9")
    project.run()
    project.models(edited=streaming(f"select id from {RAW} where id <> 2 and id <> 9"))
    project.sql("update $s.names set name = upper(name)")
    land(project, b="id 3")
    stops = project.run(ok=False)
    assert "a table that it joins" in stops.error("joined") and "'id in (2, 3, 9)'" in stops.error("joined")
    assert "was edited" in stops.error("edited") and "--where true`" in stops.error("edited")
    for name in ("joined", "edited", "windows"):
        follow_advice(project, stops.error(name))

    land(project, c="id 4")
    project.run()
    assert project.rows("joined") == [(1, "one"), (3, "THREE")]
    assert (ids(project, "edited"), project.rows("windows")) == ([1, 3, 4], [(1, 1), (3, 1)])


def test_apply_changes_retracts_events_even_after_its_journal_was_compacted(project, monkeypatch):
    monkeypatch.setattr("dbt.adapters.lakeflow.materializations.apply_changes.journal._EVENTS_WORTH_COMPACTING", 1)
    events = {"keys": "id", "sequence_by": "n", "apply_as_deletes": "op = 'D'", "except_column_list": ["op"]}
    project.models(
        latest=model("apply_changes", f"select * from {RAW}", apply_as_truncates="op = 'T'", **events),
        history=model("apply_changes", f"select * from {RAW}", stored_as_scd_type=2, **events),
    )
    land(project, a="id,n,op 1,1,U 2,1,U")
    project.run()
    # An update, a delete, a repeat of an event, a new key, and a truncate that overtakes the repeat.
    land(project, b="id,n,op 1,5,U 2,5,D 2,1,U 3,5,U 4,1,U 9,2,T", c="id,n,op 4,1,U")
    project.run()
    land(project, b="id,n,op 5,5,U")
    outcome = project.run()
    assert {outcome.response(name)["technique"] for name in ("latest", "history")} == {"correction"}
    rows = [(1, 1), (2, 1), (4, 1), (5, 5)]
    assert project.rows("latest", "id, n") == rows
    assert project.rows("history", "id, n, __START_AT, __END_AT") == [(id_, n, n, None) for id_, n in rows]
    # Delta logs a MERGE's condition, which must not name a value that may be erased later.
    for table in ("$s.raw", project.hidden("history__journal")):
        logged = str(project.sql(f"describe history {table}"))
        assert set(re.findall(r"[<>]= (?:cast\()?(\d+)", logged)) == {"0", "1023"}


@pytest.mark.long
def test_a_correction_survives_a_crash_at_every_write(project, monkeypatch):
    project.models(
        own=streaming(f"select * from stream {FILES}", on_file_change="replace"),
        keyed=model("apply_changes", f"select * from {RAW}", keys="id", sequence_by="id"),
    )
    project.rules(own=[expect("positive", "id > 0", "quarantine")])
    land(project, a="id 1 -1")
    project.run()
    rounds = [1]

    def prepare():
        project.run("-s", "own", "keyed")
        rounds.append(rounds[-1] * 3 + 7)
        land(project, a=f"id {rounds[-1]} -{rounds[-1]}")
        project.run("-s", "raw")

    def check(names):
        for name in names:
            stored = ids(project, name) + (ids(project, "own__quarantine") if name == "own" else [])
            assert sorted(stored) == [-rounds[-1], rounds[-1]]

    crashes = crash_at_every_write(project, ["own", "keyed"], monkeypatch, prepare, check)
    assert all(sum("MERGE" in sql for sql in writes) == 2 for writes in crashes.values())
