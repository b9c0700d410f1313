"""Flows with their own progress, backfills, and change feeds."""

import pytest

from tests.support.project import expect_type, model

LIVE = "select id from stream read_files('landing')"


def flows(*branches):
    ctes = "with old (id) as (select id from read_files('archive')), live as (" + LIVE + ")\n"
    return model("streaming_table", ctes + "\nunion all\n".join(branches))


@pytest.mark.long
def test_a_backfill_runs_once(slow_project):
    project = slow_project
    project.write("landing/a.csv", "id\n1\n")
    project.write("archive/a.csv", "id\n10.5\n")
    project.models(orders=flows("select id as number from old", "select * from live"))
    project.run()

    project.remove("archive")
    project.write("landing/b.csv", "id\n2\n")
    project.models(orders=flows("/* flow: past */ select id as number from old", "select * from live", "select 7"))
    assert project.run().refresh("orders") == "incremental"
    project.models(orders=flows("/* flow: past */ select id as number from old", "select * from live", "select 8"))
    project.run()
    assert project.run().refresh("orders") == "no_op"
    assert project.rows("orders", "number") == [(1,), (2,), (7,), (10.5,)]
    assert "that a backfill loaded from archive" in project.run("--full-refresh", ok=False).error("orders")

    refusals = {
        "may repeat rows": "select id from read_files('archive') join $s.other using (id)",
        "would now stream it from its start": "select id from stream read_files('archive')",
        "cannot be told apart": "select 1 union all select 2",
        "elsewhere has no files": "select id from read_files('elsewhere', schema => 'id int')",
    }
    for message, branch in refusals.items():
        project.models(orders=model("streaming_table", f"{LIVE} union all {branch}"))
        assert message in project.run(ok=False).error("orders")


@pytest.mark.essential
def test_each_flow_has_its_own_progress(project):
    def run(*branches, ok=True):
        ctes = "with files as (select * from stream read_files('landing'))\n"
        project.models(orders=model("streaming_table", ctes + "\nunion all\n".join(branches)))
        return project.run(ok=ok)

    plain, tens = "select id from files", "/* flow: tens */ select id * 10 as id from files"
    project.write("landing/1.csv", "id\n1\n")
    run(plain)
    project.write("landing/2.csv", "id\n2\n")
    assert run(tens, plain).response("orders")["files_loaded"] == 3
    project.write("landing/3.csv", "id\n3\n")
    run(plain)
    assert run(f"/* flow: ones */ {plain}", tens).refresh("orders") == "incremental"
    assert project.rows("orders") == [(1,), (2,), (3,), (10,), (20,), (30,)]
    assert "cannot be told apart" in run(plain, plain, ok=False).error("orders")


@pytest.mark.long
def test_change_feeds_and_a_backfill_into_one_table(slow_project, documented):
    project = slow_project
    project.source("eu", "id int, city string", "1, 'a'", "2, 'b'", "3, 'c'")
    project.source("us", "id int, city string")
    project.source("plain", "id int", feed=False)
    project.write("archive/old.csv", "id,city\n2,old\n9,old\n")
    project.write(
        "models/sources.yml", f"sources: [{{name: crm, schema: {project.schema}, tables: [name: eu, name: us]}}]"
    )
    changes = "select id, _change_type, _commit_version from stream($s.eu) with (readChangeFeed{}) as changes"
    project.models(
        customers=documented("cdc.md", "flows"),
        audit=model("streaming_table", changes.format("")),
        from_start=model("streaming_table", changes.format(" = 'true', startingVersion = 0")),
        unfed=model("streaming_table", "select * from stream $s.plain with (readChangeFeed = true)"),
    )
    assert "delta.enableChangeDataFeed = true" in project.run(ok=False).error("unfed")
    project.remove("models/unfed.sql")

    project.sql("update $s.eu set id = 4 where id = 1", "delete from $s.eu where id = 2")
    project.sql("insert into $s.us values (5, 'x'), (6, 'y')", "insert overwrite $s.us values (5, 'z')")
    second = project.run()
    assert {second.refresh(name) for name in second.results} == {"incremental"}
    assert "share a key" not in second.output
    assert project.rows("customers") == [(3, "c"), (4, "a"), (5, "z"), (9, "old")]
    assert (
        project.rows("audit")
        == project.rows("from_start")
        == [
            *((1, "insert", 1), (1, "update_preimage", 2), (2, "delete", 3), (2, "insert", 1)),
            *((3, "insert", 1), (4, "update_postimage", 2)),
        ]
    )
    refreshed = project.run("--full-refresh", ok=False)
    for name in ("audit", "customers"):
        assert "would lose the changes that it has read from" in refreshed.error(name)
    assert refreshed["from_start"].message == "OK full: full refresh, +6 rows"
    assert "_change_type" in project.dbt("show", "-s", "audit").output


def test_a_backfill_and_a_joined_folder_follow_the_models_configs_and_rules(project):
    for folder, rows in {"new": "1,5", "old": "2,fifty\n3,6", "names": "1,7"}.items():
        project.write(f"{folder}/a.csv", f"id,{'code' if folder == 'names' else 'qty'}\n{rows}\n")
        project.write(f"{folder}/broken.csv", b"\xff\xfe\xfd")
    sql = """select id, qty from stream read_files('new', format => 'csv') join read_files('names') using (id)
        union all select id, qty from read_files('old', format => 'csv')"""
    project.models(mixed=model("streaming_table", sql, exclude_files="broken.csv"))
    project.rules(mixed=[expect_type("whole", "qty", "int", "quarantine")])
    project.run()
    assert (project.rows("mixed"), project.rows("mixed__quarantine", "qty")) == ([(1, 5), (3, 6)], [("fifty",)])
