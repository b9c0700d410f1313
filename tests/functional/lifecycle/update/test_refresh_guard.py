"""A full refresh goes ahead only where all the input is still there."""

import gzip
import re

import pytest

from tests.support.files import deliver, from_files
from tests.support.project import model, view

REFRESH = "--full-refresh"
FOLDERS = ("changed", "tidied", "globbed", "old")


def stream_of(name, options=""):
    return model("streaming_table", f"select id from stream({name}) {options}")


def allowing(*names):
    return "--vars", f"{{lakeflow_allow_data_loss: [{', '.join(names)}]}}"


def copy_as_advised(project, message):
    project.sql(*re.findall(r"CREATE TABLE [^;]*", message))


def test_the_guard_names_each_input_that_is_not_whole(project):
    deliver(project, {f"{folder}/{n}.csv": f"id\n{n}\n" for folder in FOLDERS for n in (1, 2)})
    for name in ("purged", "rewritten", "archive"):
        project.source(name, "id int", "1", "2")
    live = "select id from stream($s.rewritten)"
    project.models(
        changed=from_files("'changed'", columns="id"),
        tidied=from_files("'tidied'", columns="id"),
        globbed=from_files("'globbed/*.csv'", columns="id"),
        of_purged=stream_of("$s.purged"),
        of_rewritten=stream_of("$s.rewritten"),
        backfilled=model("streaming_table", f"{live} union all select -id from $s.archive"),
        from_old=model("streaming_table", f"{live} union all select int(-id) from read_files('old')"),
    )
    project.run()
    deliver(project, {"changed/1.csv": "id\n7\n", "old/1.csv": "id\n7\n", "tidied/1.csv": "id\n1\n"})
    deliver(project, {"tidied/2.csv.gz": gzip.compress(b"id\n2\n")})
    for name in ("changed/2.csv", "tidied/2.csv"):
        project.remove(name)
    project.sql("delete from $s.purged where id = 1", "insert overwrite $s.rewritten values (2), (1), (3)")
    project.sql("drop table $s.archive")
    (project.folder / "globbed/1.csv").rename(project.folder / "globbed/1.csv.done")
    project.models(backfilled=model("streaming_table", live))

    outcome = project.run(REFRESH, ok=False)
    assert "that are gone (1), such as changed/2.csv" in outcome.error("changed")
    assert "earlier versions of files (1), such as changed/1.csv" in outcome.error("changed")
    assert "purged since it read them (DELETE at version 2)" in outcome.error("of_purged")
    assert "archive, which is gone" in outcome.error("backfilled")
    assert "a backfill loaded from old, which are gone or changed" in outcome.error("from_old")
    assert "that are gone (1), such as globbed/1.csv" in outcome.error("globbed")
    assert (outcome.refresh("tidied"), outcome.refresh("of_rewritten")) == ("full", "full")
    assert project.rows("tidied") == project.rows("changed") == project.rows("of_purged") == [(1,), (2,)]

    copy_as_advised(project, outcome.error("of_purged"))
    project.run(REFRESH, "-s", "of_purged", *allowing("of_purged"))
    assert (project.rows("of_purged"), project.rows("of_purged__kept")) == ([(2,)], [(1,), (2,)])


@pytest.mark.essential
def test_a_loss_at_the_top_of_a_chain_is_not_passed_down_unasked(project):
    deliver(project, {"landing/1.csv": "id\n1\n", "landing/2.csv": "id\n2\n"})
    project.models(top=from_files("'landing'", columns="id"), below=stream_of("{{ ref('top') }}"))
    project.run()
    project.models(top=from_files("'landing'", columns="id * 10 as id"))
    project.run(REFRESH)
    assert project.rows("below") == [(10,), (20,)]

    project.remove("landing/1.csv")
    outcome = project.run(REFRESH, *allowing("top"), ok=False)
    assert "would lose rows that have been changed or deleted in" in outcome.error("below")
    assert (project.rows("top"), project.rows("below")) == ([(20,)], [(10,), (20,)])


@pytest.mark.through_dbt
def test_a_renamed_source_and_a_view_with_no_record_stop_nothing(project):
    project.source("facts", "id int", "1")
    project.models(old=stream_of("$s.facts"), below=stream_of("{{ ref('old') }}"), whole=view("select * from $s.facts"))
    project.run()
    project.remove("models/old.sql")
    project.models(new=model("streaming_table", "select id from stream($s.facts)", renamed_from="old"))
    project.models(below=stream_of("{{ ref('new') }}"))
    project.clean_log("$s.whole")
    project.sql("delete from $s__lakeflow.event_log")
    assert project.run("-s", "new", "whole").refresh("whole") == "full"
    project.run(REFRESH, "-s", "below")
    assert project.rows("below") == project.rows("whole") == [(1,)]


def test_the_history_in_a_table_of_dbts_own_is_not_replaced_unasked(project):
    project.source("facts", "id int, n int", "1, 1")
    rows = "select * from $s.facts"
    project.models(merged=model("incremental", rows), viewed=model("incremental", rows), whole=model("table", rows))
    config = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    project.write(
        "snapshots/s.sql", f"{{% snapshot history %}}{config} select * from {project.schema}.facts {{% endsnapshot %}}"
    )
    project.dbt("build")
    project.remove("snapshots")
    changes = model("apply_changes", "select * from stream($s.facts)", keys="id", sequence_by="n")
    project.models(merged=stream_of("$s.facts"), viewed=view(rows), whole=stream_of("$s.facts"), history=changes)
    outcome = project.run(REFRESH, ok=False)
    assert "was built as an incremental" in outcome.error("merged") and "an incremental" in outcome.error("viewed")
    assert "was built as a snapshot" in outcome.error("history")
    assert outcome.refresh("whole") == "full"


def test_rows_whose_match_a_joined_table_has_lost_are_guarded(project):
    project.source("rows", "id int, k int", "1, 1", "2, 2")
    project.source("names", "k int, name string", "1, 'a'", "2, 'b'")
    joins = {kind: f"select id, name from stream($s.rows) {kind} join $s.names using (k)" for kind in ("inner", "left")}
    project.models(**{f"{kind}_joined": model("streaming_table", sql) for kind, sql in joins.items()})
    project.run()
    project.sql("update $s.names set name = upper(name)")
    project.run("--full-refresh")
    project.sql("delete from $s.names where k = 2")
    project.insert("rows", "3, 1")
    assert "would lose 1 row whose matches" in project.run("--full-refresh", ok=False).error("inner_joined")
    assert project.rows("inner_joined") == [(1, "A"), (2, "B")]
    assert project.rows("left_joined") == [(1, "A"), (2, None), (3, "A")]
