"""`dbt-lakeflow reset`, and the option that makes it needless for a source with a retention job."""

import pytest

from tests.support.faults import Crash, intercept
from tests.support.project import model
from tests.support.repairs import follow_advice, ids


def stream_of(name, options=""):
    return model("streaming_table", f"select id from stream($s.{name}) {options}")


@pytest.mark.parametrize("feed", [True, pytest.param(False, marks=pytest.mark.long)])
@pytest.mark.essential
def test_a_stream_gets_past_a_delete_and_misses_no_other_row(project, feed):
    project.source("rows", "id int", "1", "2", feed=feed)
    project.models(stopped=stream_of("rows"), ignoring=stream_of("rows", "with (ignoreDeletes = true)"))
    project.run()
    project.insert("rows", "3", "4")
    project.sql("delete from $s.rows where id in (1, 3)")
    project.insert("rows", "5")
    outcome = project.run(ok=False)
    assert outcome["ignoring"].message == "OK incremental: +3 rows"
    assert "(ignoreDeletes = true)" in outcome.error("stopped")

    assert "keeps the rows that 1 commit of 2 rows deleted" in follow_advice(project, outcome.error("stopped"))
    project.run()
    assert ids(project, "stopped") == ids(project, "ignoring") == [1, 2, 3, 4, 5]
    refreshed = project.run("--full-refresh", ok=False)
    assert all("changed or deleted in" in refreshed.error(name) for name in ("stopped", "ignoring"))

    project.sql("merge into $s.rows using (select 2 as id) gone on rows.id = gone.id when matched then delete")
    assert project.run("-s", "ignoring").refresh("ignoring") == "no_op"
    project.sql("update $s.rows set id = 6 where id = 5")
    assert "(skipChangeCommits = true)" in project.run("-s", "ignoring", ok=False).error("ignoring")


def test_a_stream_gets_past_a_source_that_was_replaced_or_made_anew(project):
    for name in ("replaced", "anew"):
        project.source(name, "id int", "1")
    both = "select id from stream($s.replaced) union all select id * 10 from stream($s.anew)"
    project.models(both=model("streaming_table", both), fresh=stream_of("anew"))
    project.run()
    project.insert("replaced", "2")
    project.sql("create or replace table $s.replaced using delta as select 2 as id", "drop table $s.anew")
    project.insert("replaced", "3")
    project.source("anew", "id int", "7")

    follow_advice(project, project.run("-s", "both", ok=False).error("both"))
    assert "That version has 1 row" in follow_advice(project, project.run("-s", "both", ok=False).error("both"))
    assert "reads 1 row" in project.command("reset", "-s", "fresh", "--to", "earliest", "--yes")
    project.insert("anew", "8")
    project.run()
    assert (ids(project, "both"), ids(project, "fresh")) == ([1, 2, 3, 10, 80], [1, 7, 8])
    assert "would lose rows" in project.run("-s", "fresh", "--full-refresh", ok=False).error("fresh")


def test_a_stream_gets_past_a_source_that_was_restored_or_vacuumed(project):
    project.source("restored", "id int", "1")
    project.source("vacuumed", "id int", "1")
    project.models(of_restored=stream_of("restored"), of_vacuumed=stream_of("vacuumed"))
    project.run()
    for name in ("restored", "vacuumed"):
        project.insert(name, "2")
    project.sql("restore $s.restored to version as of 1", "optimize $s.vacuumed")
    project.vacuum_all("$s.vacuumed")
    stopped = project.run(ok=False)
    follow_advice(project, stopped.error("of_restored"))
    assert "never gets what 1 commit of 1 row added" in follow_advice(project, stopped.error("of_vacuumed"))
    for name in ("restored", "vacuumed"):
        project.insert(name, "3")
    project.run()
    assert (ids(project, "of_restored"), ids(project, "of_vacuumed")) == ([1, 2, 3], [1, 3])
    # The source still has the row that was passed over.
    project.run("-s", "of_vacuumed", "--full-refresh")
    assert ids(project, "of_vacuumed") == [1, 2, 3]


def test_the_advice_works_for_a_source_that_is_replaced_before_its_rows_are_read(project):
    project.source("rows", "id int", "1")
    project.models(kept=stream_of("rows"))
    project.run()
    project.command("reset", "-s", "kept", "--to", "earliest", "--yes")
    project.sql("create or replace table $s.rows using delta as select 1 as id")
    follow_advice(project, project.run(ok=False).error("kept"))
    project.insert("rows", "2")
    project.run()
    assert ids(project, "kept") == [1, 2]


def test_it_changes_only_what_was_agreed_to_and_is_logged(project, monkeypatch):
    project.source("rows", "id int", "1")
    project.models(kept=stream_of("rows"))
    project.run()
    project.insert("rows", "2")
    ((time,),) = project.sql("select string(now())")
    project.insert("rows", "3")
    version = project.version("kept")

    def reset(*arguments, exits=0):
        return project.command("reset", "-s", "kept", *arguments, exits=exits)

    assert "never gets what 2 commits of 2 rows added" in reset("--to", "latest", "--dry-run")
    assert "Go ahead?" in reset("--to", "latest", exits=1)
    assert "has no version 9" in reset("--to", "9", "--yes", exits=2)
    assert "cannot be 'soon'" in reset("--to", "soon", "--yes", exits=2)
    assert "Valid choices: 2, 3" in reset("--past", "1", "--yes", exits=2)
    assert "no flow or source `other`" in reset("--flow", "other", "--to", "2", "--yes", exits=2)
    assert project.version("kept") == version
    project.insert("rows", "4")

    crash = Crash()
    intercept(monkeypatch, lambda node, sql, send: crash("kept" if "`kept`" in sql else None, sql, send))
    crash.arm(1)
    reset("--to", time, "--yes", exits=2)
    crash.arm(None)
    assert "already set to go on after version 2" in reset("--to", time, "--yes")
    project.dbt("run")
    assert ids(project, "kept") == [1, 3, 4]

    assert "a second time (1 row)" in reset("--to", "3", "--yes")
    project.run()
    assert ids(project, "kept") == [1, 3, 4, 4]
    resets = "get_json_object(details, '$.flow_progress.technique') = 'reset'"
    assert project.sql(f"select count(*) from $s__lakeflow.event_log where {resets}") == [(2,)]
    project.command("report", "-o", str(page := project.folder / "report.html"))
    assert "go on after version 3 of" in page.read_text()


def test_what_happens_while_it_asks_is_not_passed_over(project, monkeypatch):
    project.source("rows", "id int", "1")
    project.models(kept=stream_of("rows"))
    project.run()
    project.insert("rows", "2")
    monkeypatch.setattr("click.confirm", lambda *_: project.insert("rows", "3") or True)
    project.command("reset", "-s", "kept", "--to", "latest")
    project.run()
    assert ids(project, "kept") == [1, 3]

    project.insert("rows", "4")
    answers = iter([lambda: project.insert("rows", "5") or project.run(), lambda: False])
    monkeypatch.setattr("click.confirm", lambda *_: next(answers)())
    # The run has made it another repair, so it asks again.
    assert "a second time" in project.command("reset", "-s", "kept", "--to", "4", exits=1)
    project.run()
    assert ids(project, "kept") == [1, 3, 4, 5]


def test_it_is_refused_where_new_events_would_count_as_old(project):
    project.source("rows", "id int", "1")
    feed = "select * from stream($s.rows) with (readChangeFeed = true)"
    project.models(mirror=model("apply_changes", feed, keys="id", sequence_by="_commit_version"))
    project.run()
    project.sql("drop table $s.rows")
    project.source("rows", "id int")
    assert "have begun again" in project.command("reset", "-s", "mirror", "--to", "latest", "--yes", exits=2)
    # The new table has overtaken the old one, but the events after this version have not.
    for id_ in (2, 3):
        project.insert("rows", id_)
    assert "have begun again" in project.command("reset", "-s", "mirror", "--to", "0", "--yes", exits=2)


def test_it_reaches_the_stream_beneath_a_running_total(project):
    project.source("rows", "id int", "1")
    total = "select sum(id) as id from stream($s.rows) with (maxFilesPerTrigger = 9)"
    project.models(total=model("streaming_table", total))
    project.run()
    project.sql("delete from $s.rows")
    project.insert("rows", "2")
    follow_advice(project, project.run(ok=False).error("total"))
    project.run()
    assert ids(project, "total") == [3]
