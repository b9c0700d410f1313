"""Flows that run once."""

from tests.support.project import model

LIVE = "select id from stream read_files('landing')"


def flows(*branches):
    ctes = "with old (id) as (select id from read_files('archive')), live as (" + LIVE + ")\n"
    return model("streaming_table", ctes + "\nunion all\n".join(branches))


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
