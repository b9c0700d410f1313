"""An idle model asks only for versions, and all that gives it work is still noticed."""

import pytest

from tests.support.faults import intercept
from tests.support.project import model, view

STREAM = "select * from stream($s.rows)"
DOUBLED = "select id, x * 2 as y from $s.rows"


@pytest.mark.essential
def test_an_idle_model_sends_three_statements_on_a_session_that_it_hands_on(thrift_project, monkeypatch):
    project = thrift_project
    monkeypatch.setattr("dbt.adapters.lakeflow.spark.cache._LIFE_SECONDS", 3600)
    monkeypatch.setattr("dbt.adapters.lakeflow.connections._SECONDS_A_SPARE_KEEPS", 3600)
    project.use(threads=1)
    project.source("rows", "id int, x int", "1, 1")
    after = "\n-- {{{{ ref('{}') }}}}".format
    project.models(
        a=model("streaming_table", STREAM),
        b=model("streaming_table", "select * from stream({{ ref('a') }})", pre_hook="set spark.mine = 1"),
        c=model("streaming_table", STREAM + after("b")),
        d=model("streaming_table", STREAM + after("c")),
    )
    project.run()
    sent = {}
    intercept(monkeypatch, lambda node, sql, send: sent.setdefault(node, []).append(sql) or send())
    outcome = project.run()

    assert {outcome.refresh(name) for name in "abcd"} == {"no_op"}
    assert [sql.split(" `")[0] for sql in sent["d"]] == ["DESCRIBE TABLE EXTENDED", "DESCRIBE HISTORY"]
    assert len([sql for sql in sent["a"] if "codegen" not in sql]) == 3
    # Its predecessor's hook has changed that session.
    assert sent["c"][0].startswith("USE ")


def test_whatever_else_has_changed_reaches_the_planner(project):
    project.source("rows", "id int, x int", "1, 1")
    project.source("times", "at timestamp", "timestamp '2024-01-01 23:00:00Z'")
    project.sql("create view $s.beneath as select id from $s.rows", "create view $s.streamed as select id from $s.rows")
    days = "select string(date(at)) as day from $s.times"
    project.models(
        edited=view(DOUBLED),
        altered=view(DOUBLED),
        written=view(DOUBLED),
        above=view("select * from $s.beneath"),
        zoned=view(days),
        random=view("select id, rand() as r from $s.rows"),
        left=view(DOUBLED),
        redirected=model("streaming_table", "select * from stream($s.streamed)"),
    )
    project.run()
    project.source("others", "id int", "5")
    project.sql(
        "alter table $s.altered add column z int",
        "delete from $s.written",
        "create or replace view $s.beneath as select id + 1 as id from $s.rows",
        "create or replace view $s.streamed as select id from $s.others",
    )
    project.models(
        edited=view(DOUBLED.replace("2", "3")),
        zoned=view(days, spark_conf={"spark.sql.session.timeZone": "Asia/Tokyo"}),
    )
    outcome = project.run(ok=False)

    assert "now streams" in outcome.error("redirected")
    assert (outcome.refresh("left"), outcome.refresh("random")) == ("no_op", "full")
    expected = {"edited": (1, 3), "altered": (1, 2), "written": (1, 2), "above": (2,), "zoned": ("2024-01-02",)}
    assert {name: project.rows(name) for name in expected} == {name: [row] for name, row in expected.items()}


def test_a_source_that_is_made_anew_at_the_same_version_is_not_idle(project):
    project.sql("create table $s.rows using delta as select 1 as id, 1 as x")
    project.models(doubled=view(DOUBLED))
    project.run()
    project.sql("drop table $s.rows", "create table $s.rows using delta as select 1 as id, 5 as x")
    project.run()
    assert project.rows("doubled") == [(1, 10)]
