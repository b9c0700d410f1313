"""`dbt-lakeflow status`, and the same facts in the report and in the hooks of `watch`."""

import json
import os
import time

import pytest

from tests.support.browser import opened
from tests.support.faults import intercept, is_write
from tests.support.project import expect, model, view
from tests.support.servers.webhooks import receiver

FILES = "stream read_files('landing', format => 'csv')"
WINDOWS = """select window(ts, '1 minute') as w, count(*) as n
from stream($s.rows) watermark ts delay of interval 1 minute group by w"""


def land(project, name, text, hours_ago):
    then = time.time() - hours_ago * 3600
    os.utime(project.write(f"landing/{name}.csv", text), (then, then))


@pytest.mark.essential
def test_it_tells_what_waits_and_who_is_behind(thrift_project, monkeypatch):
    project = thrift_project
    project.source("rows", "id int, ts timestamp", "1, timestamp '2024-01-01 10:00:00Z'")
    land(project, "1", "id\n1\n-1\n", 9)
    project.models(
        raw=model("streaming_table", f"select id from {FILES}", max_lag="1 day"),
        total=view("select sum(id) as total from {{ ref('raw') }}", max_lag="2 hours"),
        running=model("streaming_table", f"select count(*) as n from {FILES}"),
        windows=model("streaming_table", WINDOWS),
        strict=model("streaming_table", "select * from stream($s.rows)"),
        middle=model("table", "select * from {{ source('s', 'rows') }}"),
        below=view("select count(*) as n from {{ ref('middle') }}"),
        constant=view("select 1 as id", max_lag="1 second"),
        unbuilt=view("select 1 as id"),
    )
    project.write("models/sources.yml", f"sources: [{{name: s, schema: {project.schema}, tables: [{{name: rows}}]}}]")
    project.rules(raw=[expect("positive", "id > 0", "quarantine")], strict=[expect("small", "id < 2", "fail")])
    project.run("--exclude", "unbuilt")
    shown = project.command("status")
    assert shown.count("up to date") == 7, shown

    land(project, "2", "id\n2\n", 3)
    land(project, "3", "id\n3\n", 1)
    project.insert("rows", "2, null")
    project.sql("alter table $s.rows set tblproperties (a = 'b')")
    project.insert("rows", "3, null")
    project.run("-s", "strict", ok=False)
    sent = []
    with monkeypatch.context() as patch:
        intercept(patch, lambda node, sql, send: sent.append(sql) or send())
        found = {
            each["name"]: each for each in json.loads(project.command("status", "--format", "json", exits=1))["models"]
        }
    assert sent and not any(map(is_write, sent))
    waiting = {name: [(each["count"], each["unit"]) for each in one["waiting"] or ()] for name, one in found.items()}
    files, commits = [(2, "file")], [(2, "commit")]
    assert {name: each for name, each in waiting.items() if each} == {
        "raw": files,
        "running": files,
        "windows": commits,
        "strict": commits,
    }
    assert found["below"]["held_up_by"] == "middle"
    assert [name for name, each in found.items() if each["is_behind"]] == ["total"]
    assert found["total"]["held_up_by"] == "raw" and 3 * 3600 <= found["total"]["lag_seconds"] < 4 * 3600
    assert (found["raw"]["quarantined"], found["windows"]["watermark"]) == (1, "2024-01-01T09:59:00.000+00:00")
    strict = found["strict"]
    assert (
        strict["is_failing"] and strict["last_failure"] > strict["last_success"] and "small" in strict["failure_cause"]
    )
    behind = "It is 3 hours behind (input waits in raw), and its max_lag is 2 hours."
    alone = project.command("status", "-s", "total", exits=1)
    assert f"total: {behind}" in alone and "2 files" not in alone

    project.command("report")
    with opened(project.folder / "target/report.html") as page:
        assert page.inner_text("#behind b") == "1" and behind in page.inner_text("#attention")
        assert "2 files\t3 h\t1" in page.inner_text("#models")
        page.click("#models >> text=windows")
        assert "Its watermark is 2024-01-01 09:59:00" in page.inner_text("#status >> text=watermark")

    with receiver(202) as pager:
        project.use(event_hooks=[{"webhook": pager.url, "format": "pagerduty", "routing_key": "key"}])
        assert behind in project.command("watch", "-s", "+total", "--interval", "0", "--rounds", "2")
    triggered, resolved = pager.bodies
    assert triggered["payload"]["summary"] == f"shop: total: {behind}"
    assert resolved == {"routing_key": "key", "event_action": "resolve", "dedup_key": triggered["dedup_key"]}


def test_a_remade_source_a_new_flow_and_a_broken_config_do_not_hide_a_lag(project):
    project.source("rows", "id int", "1")
    project.source("others", "id int", "1")
    stream = "select * from stream($s.others)"
    project.models(
        total=view("select sum(id) as total from $s.rows"),
        flows=model("streaming_table", stream, max_lag="1 second"),
        broken=view("select * from $s.others", max_lag="1 second"),
    )
    project.run()
    project.sql("drop table $s.rows")
    project.source("rows", "id int", "2")
    project.sql("alter table $s.rows set tblproperties (a = 'b')")
    project.models(
        flows=model("streaming_table", f"{stream} union all select * from stream($s.rows)", max_lag="1 second"),
        broken=view("select * from $s.others", max_lag="1 second", refresh_policy="never"),
    )
    found = {
        each["name"]: each for each in json.loads(project.command("status", "--format", "json", exits=1))["models"]
    }
    assert [each["count"] for each in found["total"]["waiting"]] == [1]
    assert found["flows"]["is_behind"] and found["broken"]["is_behind"] and found["broken"]["is_built"]
    assert "refresh_policy" in found["broken"]["error"]


def test_a_model_that_awaits_its_rename_is_as_far_as_its_old_table(project):
    land(project, "1", "id\n1\n", 9)
    project.models(old=model("streaming_table", f"select id from {FILES}"))
    project.run()
    land(project, "2", "id\n2\n", 1)
    project.remove("models/old.sql")
    project.models(new=model("streaming_table", f"select id from {FILES}", renamed_from="old", max_lag="1 day"))
    (found,) = json.loads(project.command("status", "--format", "json"))["models"]
    assert found["table"].endswith(".new") and found["is_built"] and found["last_success"]
    assert [(each["count"], each["unit"]) for each in found["waiting"]] == [(1, "file")]


def test_the_readers_of_a_renamed_model_have_a_status_at_each_step(project):
    def write(name, **config):
        rows = f"{{{{ ref('{name}') }}}}"
        project.models(
            **{name: model("streaming_table", "select id from stream($s.rows)", **config)},
            copy=model("streaming_table", f"select id from stream({rows})"),
            running=model("streaming_table", f"select count(*) as n from stream({rows})"),
            total=view(f"select sum(id) as total from {rows}"),
        )

    def waiting():
        found = json.loads(project.command("status", "--format", "json"))["models"]
        return {each["name"]: each["waiting"] and [one["count"] for one in each["waiting"]] for each in found}

    project.source("rows", "id int", "1")
    write("old")
    project.run()
    project.insert("rows", "2")
    project.remove("models/old.sql")
    write("new", renamed_from="old")
    assert waiting() == {"new": [1], "copy": None, "running": [], "total": []}
    project.run("-s", "new")
    assert waiting() == {"new": [], "copy": [1], "running": None, "total": None}
    project.run()
    assert waiting() == {"new": [], "copy": [], "running": [], "total": []}
