"""dbt's own commands and flags on the four materializations. None of them may move or harm a stream's progress."""

import json
import os
import shutil
import time
from datetime import datetime

import pytest
import yaml

from tests.support.faults import Crash, intercept
from tests.support.project import expect, model, view

FOUR = ("copied", "raw", "latest", "totals")
WINDOWS = """select window(ts, '1 day').start as day, count(*) as n
    from stream({{ ref('raw') }}) watermark ts delay of interval 1 second group by window(ts, '1 day')"""


def land(project, day, *amounts):
    rows = "".join(f"{day},{amount},2024-01-0{day} 12:00:00\n" for amount in amounts)
    project.write(f"landing/{day}.csv", f"id,amount,ts\n{rows}")


def pipeline(project):
    files = {"location": "landing", "file_format": "csv"}
    source = {"name": "files", "external": files, "config": {"event_time": "ts"}}
    project.write("models/sources.yml", yaml.safe_dump({"sources": [{"name": "landing", "tables": [source]}]}))
    project.models(
        copied=model("copy_into", "select * from read_files('landing', format => 'csv')"),
        raw=model(
            "streaming_table",
            "select *, _metadata.file_name as file from stream {{ source('landing', 'files') }}",
            event_time="ts",
        ),
        latest=model(
            "apply_changes",
            "select id, amount from stream({{ ref('raw') }})",
            **{"keys": "id", "sequence_by": "amount", "stored_as_scd_type": 2},
        ),
        totals=view("select id, sum(amount) as amount from {{ ref('raw') }} group by id"),
    )
    project.rules(raw=[expect("positive", "amount > 0", "quarantine")])
    land(project, 1, 10, -1)


def versions(project):
    """Of every table in the schema and its state, as the files show them."""
    own = project.location("raw").parent
    tables = (*own.iterdir(), *own.with_name(f"{project.schema}__lakeflow.db").iterdir())
    return {table.name: sorted(path.name for path in table.glob("_delta_log/*.json")) for table in tables}


def without_log(found):
    return {name: commits for name, commits in found.items() if name != "event_log"}


def test_empty_and_sample_build_tables_that_the_next_run_rebuilds(project):
    pipeline(project)
    project.models(windows=model("streaming_table", WINDOWS))
    land(project, 2, 20)
    project.dbt("build", "--empty")
    assert [project.rows(name) for name in (*FOUR, "windows")] == [[]] * 5
    assert [name for name, _ in project.columns("latest")] == ["id", "amount", "__START_AT", "__END_AT"]
    project.run("--select", "raw", "latest", "--sample", "{start: '2024-01-02', end: '2024-01-03'}")
    assert (project.rows("raw", "id, file"), project.rows("latest", "id")) == ([(2, "2.csv")], [(2,)])

    real = project.run()
    assert (real.response("raw")["reason"], real.response("totals")["reason"]) == (
        "it was built with --sample",
        "it was built with --empty",
    )
    assert (project.rows("totals"), len(project.rows("copied"))) == ([(1, 10), (2, 20)], 3)

    land(project, 3, 30)
    before = without_log(versions(project))
    project.write("dbt_project.yml", "{name: shop, profile: shop, models: {+post-hook: 'delete from {{ this }}'}}")
    assert "leaves an existing table alone" in project.run("--empty", "--full-refresh")["raw"].message
    assert without_log(versions(project)) == before
    project.models(totals=view("select nothing from {{ ref('raw') }}"))
    assert "nothing" in project.run("--empty", "--select", "totals", ok=False).error("totals")


def test_a_real_update_refuses_an_input_that_a_trial_left_behind(project):
    project.source("rows", "id int", "1")
    project.write("models/sources.yml", f"sources: [{{name: {project.schema}, tables: [{{name: rows}}]}}]")
    project.models(
        passed="select * from {{ source(target.schema, 'rows') }}",
        stored=model("table", "select * from {{ ref('passed') }}"),
        kept=model("streaming_table", "select * from stream({{ ref('passed') }})"),
        mirror=model("apply_changes", "select * from {{ ref('stored') }}", keys="id", from_snapshot=True),
    )
    project.run("--empty", "--select", "passed", "stored")
    refused = project.run("--select", "kept", "mirror", ok=False)
    assert all("was built with --empty" in refused.error(name) for name in ("kept", "mirror"))
    project.run("--exclude", "mirror")
    assert project.rows("kept") == [(1,)]


def test_slim_ci_and_clones_leave_production_alone(project, new_project):
    pipeline(project)
    project.run()
    ci = new_project(project.output.get("method", "session"))
    shutil.copytree(project.folder / "target", state := ci.folder / "state")
    pipeline(ci)
    before, slim = versions(project), ("--defer", "--state", str(state))
    assert ci.command("modified", "--state", str(state)) == ""

    ci.models(totals=view("select id, max(amount) as amount from {{ ref('raw') }} group by id"))
    parent = {"arguments": {"column_name": "id", "to": "ref('raw')", "field": "id"}, "config": {"on_violation": "drop"}}
    ci.rules(raw=[expect("positive", "amount > 0", "quarantine")], latest=[{"relationships": parent}])
    changed = ci.command("modified", "--state", str(state)).split()
    assert changed == ["latest"]
    built = ci.dbt("build", "--select", "state:modified+", *changed, *slim)
    assert {name for name in FOUR if name in built.results} == {"latest", "totals"}
    assert (ci.rows("totals"), ci.rows("latest", "id")) == ([(1, 10)], [(1,)])

    ci.dbt("clone", "--state", str(state), "--full-refresh", "--select", "raw", "totals")
    assert (ci.rows("raw", "id"), ci.rows("raw__quarantine", "amount")) == ([(1,)], [(-1,)])
    assert "--full-refresh" in ci.run("--select", "raw", ok=False).error("raw")
    assert ci.run("--select", "totals").refresh("totals") == "full"
    land(ci, 2, 20)
    ci.run("--select", "raw", "--full-refresh")
    assert (ci.rows("raw", "id"), ci.rows("raw__quarantine", "amount")) == ([(1,), (2,)], [(-1,)])
    assert versions(project) == before
    assert (project.rows("raw", "id"), project.rows("raw__quarantine", "amount")) == ([(1,)], [(-1,)])


UNIT_TESTS = """
unit_tests:
  - name: changes
    model: latest
    given: [{input: "ref('raw')", rows: [{id: 7, amount: 8}]}]
    expect: {rows: [{id: 7, amount: 8}]}
  - name: sums
    model: totals
    given: [{input: "ref('raw')", rows: [{id: 7, amount: 8}, {id: 7, amount: 1}]}]
    expect: {rows: [{id: 7, amount: 9}]}
  - name: loads
    model: loaded
    given: [{input: "source('landing', 'files')", rows: [{id: 7}]}]
    expect: {rows: [{id: 8}]}
"""


@pytest.mark.long
def test_commands_that_only_look_move_no_progress(project):
    pipeline(project)
    project.models(
        loaded_v2=model(
            "copy_into",
            "select id + 1 as id from {{ source('landing', 'files') }}",
            schema="other",
        ),
        headed=view(
            "select step(1) as n", sql_header="create temporary function step(n int) returns int return n + 1;"
        ),
    )
    project.write("models/versions.yml", "models: [{name: loaded, versions: [{v: 2}]}]")
    project.run()
    assert (project.sql("select * from $s_other.loaded_v2"), project.rows("headed")) == ([(2,), (2,)], [(2,)])
    project.write("models/units.yml", UNIT_TESTS)
    land(project, 2, 20)
    before = versions(project)

    assert set(project.dbt("test", "--select", "test_type:unit").statuses().values()) == {"pass"}
    assert "2.csv" in project.dbt("show", "--select", "raw").output
    project.dbt("docs", "generate")
    stats = json.loads((project.folder / "target/catalog.json").read_text())["nodes"]["model.shop.copied"]["stats"]
    assert (stats["rows"]["value"], stats["bytes"]["value"] > 0) == (2, True)
    assert versions(project) == before

    project.models(latest=model("apply_changes", "select nothing from stream({{ ref('raw') }})"))
    project.run("--select", "raw", "latest", ok=False)
    pipeline(project)
    assert list(project.dbt("retry").results) == ["latest"]
    assert project.rows("latest", "id") == [(1,), (2,)]


def test_freshness_comes_from_history_and_from_files(any_project):
    project = any_project
    project.source("rows", "id int", "1")
    written = project.sql("describe history $s.rows limit 1")[0][1]
    project.sql("comment on table $s.rows is 'later'", "delete from $s.rows where id = 5")
    project.sql("alter table $s.rows add column more int")
    land(project, 1, 10)
    os.utime(project.folder / "landing/1.csv", (day_ago := time.time() - 86400, day_ago))
    limit = {"freshness": {"warn_after": {"count": 1, "period": "hour"}}}
    tables = [{"name": "rows"}, {"name": "files", "external": {"location": "landing"}}]
    sources = [{"name": "all", "schema": project.schema, "config": limit, "tables": tables}]
    project.write("models/sources.yml", yaml.safe_dump({"sources": sources}))
    outcome = project.dbt("source", "freshness")
    assert outcome.statuses() == {"rows": "pass", "files": "warn"}
    assert outcome["rows"].max_loaded_at.replace(tzinfo=None) == written


def rename(project, old, new):
    for path in (project.folder / "models").glob("*.*"):
        path.write_text(path.read_text().replace(f"'{old}'", f"'{new}'").replace(f"name: {old}", f"name: {new}"))
    path = (project.folder / f"models/{old}.sql").rename(project.folder / f"models/{new}.sql")
    path.write_text(f"{{{{ config(renamed_from='{old}') }}}}{path.read_text()}")


def test_a_renamed_model_keeps_its_rows_its_progress_and_its_readers(project, monkeypatch):
    pipeline(project)
    project.remove("models/copied.sql")
    project.models(windows=model("streaming_table", WINDOWS))
    project.run()
    project.remove("landing/1.csv")
    land(project, 2, 20, -2)
    for old, new in (("raw", "orders"), ("latest", "history"), ("windows", "days")):
        rename(project, old, new)
    assert "is renamed first" in project.command("explain", "--select", "orders")
    assert "Nothing to remove" in project.command("prune", "--yes")

    crash = Crash()
    intercept(monkeypatch, crash)
    crash.arm(2)
    project.run("--select", "orders", ok=False)
    assert "RENAME" in crash.crashed["orders"]
    crash.arm(None)
    outcome = project.run()
    assert {outcome.refresh(name) for name in ("orders", "history", "days")} == {"incremental"}
    assert (project.rows("totals"), project.rows("history", "id")) == ([(1, 10), (2, 20)], [(1,), (2,)])
    assert project.rows("orders__quarantine", "amount") == [(-2,), (-1,)]
    assert project.rows("days") == [(datetime(2024, 1, 1), 1)]
    assert not [name for name in project.hidden_tables() if name.startswith(("raw", "latest", "windows"))]

    land(project, 3, 30)
    project.run("--select", "orders", "days")
    assert project.rows("days", "n") == [(1,), (1,)]
    project.source("raw", "id int")
    assert "Both" in project.run("--select", "orders", ok=False).error("orders")


@pytest.mark.long
def test_a_clone_does_not_replace_rows_that_exist_nowhere_else(project, new_project):
    other = new_project(project.output.get("method", "session"))
    for each in (project, other):
        pipeline(each)
        each.run("--select", "raw")
    other.remove("landing/1.csv")
    cloning = ("clone", "--state", str(project.folder / "target"), "--full-refresh", "--select", "raw")
    assert "loaded files that are gone" in other.dbt(*cloning, ok=False).error("raw")
