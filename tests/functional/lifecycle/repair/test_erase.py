"""`dbt-lakeflow erase`."""

import subprocess
from pathlib import Path

import pytest

from tests.support.project import DBT, expect, model, unique
from tests.support.repairs import FILES, follow_advice, ids, land, repair, streaming


def test_a_key_loses_its_whole_history_and_no_event_brings_it_back(thrift_project):
    project = thrift_project
    project.source("events", "id int, n int, name string", "1, 1, 'ann'", "1, 3, 'secret'", "1, 4, ''", "2, 1, 'bob'")
    config = {"keys": "id", "sequence_by": "n", "stored_as_scd_type": 2, "ignore_null_updates": True}
    project.models(
        history=model("apply_changes", "select * from stream($s.events)", **config),
        kept=model("incremental", "select * from {{ ref('history') }}"),
    )
    project.rules(history=[expect("named", "name is null or name <> ''", "quarantine")])
    project.run()
    assert "matches no row" in repair(project, "erase", "history", "--where", "id = 5", exits=2)

    command = [Path(DBT).with_name("dbt-lakeflow"), "erase", "-s", "history", "--where", "name = 'secret'", "--yes"]
    output = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=True).stdout
    assert "2 rows out of its table" in output and "kept [incremental] remains" in output
    assert (ids(project, "history"), ids(project, "history__quarantine")) == ([2], [])
    assert not [file for file in project.folder.rglob("*") if file.is_file() and b"secret" in file.read_bytes()]
    stored = ("$s__lakeflow.event_log", project.hidden("history__erasures"), project.hidden("history__journal"))
    assert "secret" not in str([project.sql(f"select * from {table}") for table in stored])
    assert "secret" not in str([project.sql(f"describe history {table}") for table in (*stored, "$s.`history`")])

    project.insert("events", "1, 2, 'late'", "1, 5, null", "2, 0, 'early'")
    assert "1 erased" in project.run("-s", "history")["history"].message
    history = [(1, 5, None), (2, 0, "early"), (2, 1, "bob")]
    assert project.rows("history", "id, n, name") == history
    assert "would bring back 4 rows" in project.run("-s", "history", "--full-refresh", ok=False).error("history")
    project.run("-s", "history", "--full-refresh", "--vars", "{lakeflow_allow_data_loss: [history]}")
    assert project.rows("history", "id, n, name") == history
    assert "would bring back" in project.run("-s", "history", "--full-refresh", ok=False).error("history")


def test_it_reaches_models_that_no_correction_could(project):
    raw = "stream({{ ref('raw') }})"
    project.models(
        raw=streaming(f"select * from stream {FILES}"),
        renamed=streaming(f"select id as customer, n from {raw} with (ignoreDeletes = true)"),
        different=streaming(f"select distinct id from {raw} with (ignoreDeletes = true)"),
        blind=streaming(f"select distinct n from {raw} with (ignoreDeletes = true)"),
    )
    land(project, a="id,n 7,1 8,2", b="id,n 7,3")
    project.run()
    project.sql("delete from $s.raw where n = 1")
    project.run()
    project.models(renamed=streaming(f"select id as customer, -n as n from {raw} with (ignoreDeletes = true)"))
    stop = repair(project, "erase", "raw", "--where", "id = 7", exits=2)
    assert "blind [streaming_table] remains" in stop and "run this command again" in stop
    assert (project.rows("renamed"), ids(project, "different")) == ([(8, 2)], [8])
    assert project.sql(f"select * from {project.hidden('different__state')}") == [(8,)]

    allowed = ("--vars", "{lakeflow_allow_data_loss: [blind]}")
    repair(project, "restate", "blind", "--where", "true", *allowed)
    assert "already erased" in repair(project, "erase", "raw", "--where", "id = 7")
    assert project.rows("blind") == [(2,)]

    land(project, b="id,n 7,30 9,4")
    assert "leaves out 1 row: erased before" in repair(project, "reload", "raw", "--file", "b.csv")
    land(project, c="id,n 7,5")
    project.run()
    assert project.rows("raw", "id, n") == [(7, 5), (8, 2), (9, 4)]


def test_later_facts_of_an_erased_customer_are_loaded_and_restated(project):
    raw = "stream({{ ref('raw') }})"
    keyed = "select id, item, n + {} as at from stream " + FILES
    config = {"keys": "id", "sequence_by": "at", "except_column_list": ["at"]}
    project.models(
        raw=streaming(f"select * from stream {FILES}"),
        items=streaming(f"select id, item from {raw}"),
        keyed=model("apply_changes", keyed.format(0), **config),
    )
    land(project, a="id,item,n 7,tea,1 8,tea,2")
    project.run()
    for name in ("raw", "keyed"):
        repair(project, "erase", name, "--where", "id = 7")
    project.models(keyed=model("apply_changes", keyed.format(10), **config))
    repair(project, "restate", "keyed", "--where", "true")
    assert ids(project, "keyed") == [8]

    land(project, b="id,item,n 7,ink,3 7,tea,4")
    project.run()
    assert project.rows("keyed") == [(7, "tea"), (8, "tea")]
    project.models(items=streaming(f"select id, upper(item) as item from {raw}"))
    repair(project, "restate", "items", "--where", "true")
    assert project.rows("items") == [(7, "INK"), (7, "TEA"), (8, "TEA")]
    assert "finds 2 rows as they should be" in repair(project, "restate", "raw", "--where", "id = 7")

    project.models(raw=streaming(f"select id, upper(item) as item, n from stream {FILES}"))
    assert "cannot restate 2 rows" in repair(project, "restate", "raw", "--where", "true", exits=2)
    for edited in ("id as customer", "id + 100 as id"):
        project.models(raw=streaming(f"select {edited}, item, n from stream {FILES}"))
        refresh = ("-s", "raw", "--full-refresh", "--vars")
        assert "could come back" in project.run(*refresh, "{lakeflow_allow_data_loss: raw}", ok=False).error("raw")
    land(project, a="id,item,n 8,tea,2")
    project.run(*refresh, "{lakeflow_allow_data_loss: raw, lakeflow_input_is_erased: raw}")
    assert ids(project, "raw") == [107, 107, 108]


@pytest.mark.essential
def test_a_model_whose_older_rows_lack_the_column_does_not_keep_them_unseen(project):
    raw = "stream({{ ref('raw') }})"
    project.models(raw=streaming(f"select * from stream {FILES}"), names=streaming(f"select id from {raw}"))
    land(project, a="id,email 7,ann 8,bob")
    project.run()
    project.models(names=streaming(f"select id, email from {raw}"))
    land(project, b="id,email 9,cy")
    project.run()
    follow_advice(project, repair(project, "erase", "raw", "--where", "email = 'ann'", exits=2))
    assert ids(project, "names") == [8, 9]


def test_a_state_loses_the_rows_for_good_and_no_others(project):
    timed = f"stream {FILES} watermark timestamp_seconds(second) as at delay of interval 1 minute"
    project.models(
        different=streaming(f"select distinct id from stream {FILES}"),
        recent=streaming(f"select distinct id, at from {timed}"),
        once=streaming(f"select id, at from {timed}", deduplicate_by="id"),
        renamed=streaming(f"select who as id, count(*) as n from {timed} group by who, window(at, '10 seconds')"),
    )
    land(project, a="id,who,second 7,9,1 8,7,2")
    project.run()
    assert "cannot pick the rows" in repair(project, "erase", "renamed", "--where", "id = 7", exits=2)
    for name in ("different", "recent", "once"):
        repair(project, "erase", name, "--where", "id = 7")
    repair(project, "restate", "recent", "--where", "true")
    land(project, b="id,who,second 7,9,1 9,9,3")
    project.run()
    for name in ("different", "recent", "once"):
        state = project.sql(f"select id from {project.hidden(f'{name}__state')} order by id")
        assert (ids(project, name), state) == ([8, 9], [(8,), (9,)])


@pytest.mark.through_dbt
def test_a_duplicate_of_an_erased_row_is_not_left_out_in_silence(project):
    stream = "select * from stream({{ ref('raw') }})"
    project.models(
        raw=streaming(f"select *, timestamp_seconds(id) as at from stream {FILES}"),
        exact=streaming(stream, deduplicate_by="mail"),
        timed=streaming(f"{stream} watermark at delay of interval 1 hour", deduplicate_by="mail"),
        ruled=streaming(stream),
    )
    project.rules(ruled=[unique("one", "mail", "drop")])
    land(project, a="id,mail 1,a 2,a 3,b 3,b 4,c")
    project.run()
    # This one goes with its duplicate.
    repair(project, "erase", "raw", "--where", "id = 3")
    repair(project, "erase", "raw", "--where", "id = 1", exits=2)
    stopped = project.run(ok=False)
    for name in ("exact", "timed", "ruled"):
        assert "left out as their duplicates" in stopped.error(name)
        follow_advice(project, stopped.error(name))
        assert ids(project, name) == [2, 4]
    repair(project, "erase", "raw", "--where", "id = 1")


def test_a_duplicate_that_comes_after_the_erasure_stays_out(project):
    rows = f"select id, who, try, timestamp_seconds(second) as at from stream {FILES}"
    below = "select * from stream({{ ref('raw') }})"
    project.models(
        exact=streaming(rows, deduplicate_by="id"),
        raw=streaming(rows),
        below=streaming(below, deduplicate_by="id"),
        timed=streaming(f"{below} watermark at delay of interval 1 minute", deduplicate_by="id"),
        ruled=streaming(below),
        people=streaming(below, deduplicate_by="who"),
    )
    project.rules(ruled=[unique("one", "id", "drop")])
    land(project, a="id,who,try,second 1,ann,1,10 2,ann,1,10 3,ann,1,10 4,bob,1,10")
    project.run()
    for name in ("exact", "raw"):
        repair(project, "erase", name, "--where", "who = 'ann'")
    land(project, b="id,who,try,second 1,ann,2,70 2,cy,2,20 3,ann,2,71 5,ann,1,20")
    assert "2 erased" in project.run()["exact"].message
    assert ids(project, "exact") == ids(project, "below") == [2, 4, 5]
    # Past the delay, a row is no duplicate.
    assert ids(project, "timed") == [2, 3, 4, 5]
    assert project.sql(f"select id from {project.hidden('timed__state')} where id = 1") == []
    assert ids(project, "ruled") == [1, 2, 3, 4, 5]
    assert project.rows("people", "who, try") == [("ann", 2), ("bob", 1), ("cy", 2)]

    project.models(exact=streaming(rows))
    land(project, c="id,who,try,second 1,ann,3,80")
    project.run("--select", "exact")
    assert ids(project, "exact") == [1, 2, 4, 5]


def test_a_duplicate_that_a_state_has_left_out_is_erased_too(project):
    timed = f"stream {FILES} watermark timestamp_seconds(second) as at delay of interval 1 minute"
    project.models(once=streaming(f"select id, who, at from {timed}", deduplicate_by="id"))
    land(project, a="id,who,second 1,ann,1", b="id,who,second 1,zed,2 2,bob,2")
    project.run()
    assert "keeps out 1 row of its input" in repair(project, "erase", "once", "--where", "who = 'zed'")
    repair(project, "unload", "once", "--file", "a.csv")
    assert project.rows("once", "id, who") == [(2, "bob")]


@pytest.mark.long
def test_a_duplicate_from_any_stream_takes_the_place_of_an_erased_row(project):
    project.write("mails/a.csv", "id,mail\n1,a\n2,a\n4,c\n")
    timed = "watermark timestamp_seconds(id) as at delay of interval 1 minute"
    raw, odd, even = (f"stream({{{{ ref('{name}') }}}})" for name in ("raw", "odd", "even"))
    queries = {
        "united": f"select * from {odd} union all select * from {even}",
        "joined": f"select r.id, r.at, m.mail from {raw} {timed} as r "
        f"join stream read_files('mails', format => 'csv') {timed} as m on r.id = m.id and r.at = m.at",
    }
    project.models(
        raw=streaming(f"select * from stream {FILES}"),
        odd=streaming(f"select * from {raw} where id % 2 = 1"),
        even=streaming(f"select * from {raw} where id % 2 = 0"),
        **{name: streaming(sql, deduplicate_by="mail") for name, sql in queries.items()},
    )
    land(project, a="id,mail 1,a 2,a 4,c")
    project.run()
    repair(project, "erase", "raw", "--where", "id = 1", exits=2)
    stopped = project.run(ok=False)
    for name in queries:
        follow_advice(project, stopped.error(name))
        assert ids(project, name) == [2, 4]
