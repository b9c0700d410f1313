"""`apply_changes` with `from_snapshot`."""

import random

import pytest

from tests.support.cdc_model import current_rows, history_rows
from tests.support.project import expect, in_order, model

DATED = "select id, city, to_date(regexp_extract(_metadata.file_name, '[0-9-]{10}', 0)) as day from "


def snapshotting(sql, **config):
    return model("apply_changes", sql, **{"from_snapshot": True, "keys": "id", "stored_as_scd_type": 2, **config})


@pytest.mark.essential
def test_snapshots_of_a_table(slow_project):
    project = slow_project
    project.source("people", "id int, city string", "1, 'a'", "2, 'b'", "3, 'c'", "null, 'n'")
    project.models(history=snapshotting("select * from $s.people"))
    project.rules(history=[expect("has_city", "city is not null", "drop")])
    project.run()
    assert project.run()["history"].message == "OK no_op: no new input"
    project.sql("update $s.people set city = city")
    assert project.run()["history"].message == "OK no_op: the snapshot is as before"
    assert project.version("history") == 0
    assert not project.hidden_tables()

    project.sql("insert overwrite $s.people values (1, 'x'), (3, null), (4, 'd'), (null, 'n')")
    assert project.run()["history"].message == "OK incremental: +2 ~2 rows, 1 dropped"
    assert project.rows("history", "id, city, __END_AT is null") == [
        *((None, "n", True), (1, "a", False), (1, "x", True), (2, "b", False), (3, "c", True), (4, "d", True))
    ]
    (first,), (second,) = project.rows("history", "distinct __START_AT")
    assert project.rows("history", "distinct __END_AT") == [(None,), (second,)] and first < second

    assert "would lose the history of earlier snapshots" in project.run("--full-refresh", ok=False).error("history")
    project.insert("people", "4, 'e'")
    assert 'The key {"id":4} is in the snapshot 2 times' in project.run(ok=False).error("history")
    project.sql("delete from $s.people")
    assert "The snapshot is empty, which would delete every key (4)" in project.run(ok=False).error("history")
    project.models(history=snapshotting("select * from $s.people", allow_empty_snapshot=True))
    project.run()
    assert project.rows("history", "count(*), count(__END_AT)") == [(6, 6)]


@pytest.mark.long
def test_dated_files_apply_in_order(slow_project):
    project, chance, events = slow_project, random.Random(1), []

    def land(day):
        rows = {key: chance.choice("xxxy") for key in range(200) if chance.random() < 0.7}
        project.write(
            f"landing/people_2024-01-0{day}.csv", "id,city\n" + "".join(f"{k},{v}\n" for k, v in rows.items())
        )
        return [((key,), day, "U" if key in rows else "D", (rows.get(key),)) for key in range(200)]

    project.models(
        history=snapshotting(DATED + "read_files('landing')", sequence_by="day"),
        latest=snapshotting(DATED + "stream read_files('landing')", sequence_by="day", stored_as_scd_type=1),
    )
    for days in ((1, 2), (4, 5, 6)):
        events += [event for day in days for event in land(day)]
        assert "skipped" not in project.run().output
        assert project.rows("latest") == in_order(current_rows(events))
        assert project.rows("history", "id, city, day(__START_AT), day(__END_AT)") == in_order(history_rows(events))
    assert [name for name, _ in project.columns("history")] == ["id", "city", "__START_AT", "__END_AT"]

    flows = " union all ".join(f"/* flow: {name} */ {DATED} stream read_files('landing')" for name in "ab")
    project.models(parts=snapshotting(flows, sequence_by="day"))
    idle = project.run(ok=False)
    assert idle["history"].message == "OK no_op: no new input"
    assert "reads only one stream" in idle.error("parts")
    project.remove("models/parts.sql")

    missed = sum(op == "U" for _, _, op, _ in land(3))
    late = project.run()
    assert late.response("latest")["rows_late"] == late.response("history")["rows_late"] == missed
    assert late.refresh("history") == "no_op"
    assert project.rows("latest") == in_order(current_rows(events))

    project.run("--full-refresh", "-s", "history")
    assert len(project.rows("history", "distinct __START_AT")) == 6
    project.remove("landing/people_2024-01-02.csv")
    refused = project.run("--full-refresh", "-s", "history", ok=False)
    assert "no longer gives, such as 2024-01-02" in refused.error("history")
