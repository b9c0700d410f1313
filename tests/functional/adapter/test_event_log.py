"""The event log, the queries that the docs give for it, and event hooks."""

import json
import re
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from dbt.adapters.lakeflow.event_log.event import Event
from dbt.adapters.lakeflow.event_log.hooks import Hooks
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from tests.support.faults import Crash, intercept
from tests.support.project import expect, model, view
from tests.support.servers.webhooks import SECRET, receiver

STREAM = "select * from stream($s.rows)"
NOTIFY = """
import json, pathlib
def notify(event):
    with open(pathlib.Path(__file__).with_name("seen.jsonl"), "a") as seen:
        print(json.dumps(event), file=seen)
"""


def shown(project, sql):
    table = project.dbt("show", "--inline", sql, "--limit", "-1")["inline_query"].agate_table
    return [dict(zip(table.column_names, row, strict=True)) for row in table.rows]


def test_each_update_is_logged_once_even_if_it_failed_or_its_run_was_killed(project, monkeypatch, documented):
    project.source("rows", "id int, amount int", "1, 5", "2, -1")
    project.models(
        orders=model("streaming_table", STREAM),
        totals=view("select sum(amount) as total from {{ ref('orders') }}"),
        recent=model("view", documented("monitoring.md", "latest")),
    )
    rules = [expect("positive", "amount > 0", "drop"), expect("has_id", "id is not null", "fail")]
    project.rules(orders=rules, totals=[expect("modest", "total < 10")])
    project.run()

    crash = Crash()
    intercept(monkeypatch, crash)
    for id_ in (3, 4):
        project.insert("rows", f"{id_}, 7", f"{id_}, -1")
        # After the outbox, the commit.
        crash.arm(2)
        project.run("-s", "orders", ok=False)
    crash.arm(None)
    project.run("-s", "orders", "totals")
    project.insert("rows", "null, 1", "5, -1")
    project.run("-s", "orders", "totals", ok=False)

    statuses = "origin.flow_name, get_json_object(details, '$.flow_progress.status')"
    assert project.sql(f"select {statuses} from $s.recent where origin.flow_name <> 'recent'")[::-1] == [
        *(("orders", "COMPLETED"), ("totals", "COMPLETED"), ("orders", "COMPLETED"), ("orders", "COMPLETED")),
        *(("orders", "IDLE"), ("totals", "COMPLETED"), ("orders", "FAILED"), ("totals", "SKIPPED")),
    ]
    results = {
        name: shown(project, documented("monitoring.md", name))
        for name in re.findall(r"<!-- (.+) -->", documented.page("monitoring.md"))
    }
    assert len(results["latest"]) == 9
    assert [tuple(row.values()) for row in results["quality"]] == [
        *(("orders", "has_id", 7, 1), ("orders", "positive", 4, 4), ("totals", "modest", 1, 1))
    ]
    assert [row["state"] for row in results["runs"]] == ["FAILED", "COMPLETED", "COMPLETED"]
    assert [row["maintenance_type"] for row in results["planning"]] == [
        *("MAINTENANCE_TYPE_GROUP_AGGREGATE", "MAINTENANCE_TYPE_COMPLETE_RECOMPUTE")
    ]
    lineage = {row["output_dataset"]: json.loads(row["input_datasets"]) for row in results["lineage"]}
    assert lineage[f"{project.schema}.totals"] == [f"{project.schema}.orders"]
    assert shown(project, "select count(*) as n from event_log('another project')") == [{"n": 0}]


def test_a_views_timings_are_its_latest_30_within_90_days(project):
    log = EventLog(TableName.of(project.schema, "log"), "shop", "a run", "dbt run", Hooks((), ""))
    ages = {TableName.of("s", "busy"): range(32), TableName.of("s", "quiet"): (88, 92)}
    for table, days in ages.items():
        for age in days:
            timing = {"timing": {"refresh": "full", "estimated": 1, "measured": age}}
            then = datetime.now(timezone.utc) - timedelta(days=age)
            log.add(Event("planning_information", "", timing, table, time=then))
    with closing(Spark(project.connect, lambda sql: None)) as spark:
        log.flush(spark)
        found = [[timing.measured for timing in log.recent_timings(spark, table)] for table in ages]
    assert found == [list(range(30)), [88]]


@pytest.mark.essential
def test_hooks_get_their_events_and_cannot_hold_up_or_fail_a_run(project):
    project.source("rows", "id int", "1", "-1", "2", "3")
    project.models(
        orders=model("table", "select * from $s.rows"),
        tolerant=model("table", "select * from $s.rows"),
        broken=model("view", "select nothing"),
    )
    project.rules(
        orders=[expect("positive", "id > 0"), expect("small", "id < 3")],
        tolerant=[expect("mostly", "id > 0", alert_above="25%")],
    )
    project.write("own_hooks/alerts.py", NOTIFY)
    with receiver(503, 200) as chat, receiver("hang") as hanging, receiver(500) as failing:
        hooks = [
            {"webhook": chat.url, "when": ["failure", "quality"]},
            {"webhook": hanging.url, "timeout": 2},
            {"webhook": failing.url, "timeout": 2, "when": "quality", "name": "pager"},
            {"python": "own_hooks.alerts:notify"},
        ]
        project.use(event_hooks=hooks)
        outcome = project.run("--debug", ok=False)
        assert time.monotonic() < hanging.released_at, "the run did not wait for it"

    assert outcome.statuses() == {"orders": "success", "tolerant": "success", "broken": "error"}
    failure, quality = sorted(body["text"] for body in chat.bodies[1:])
    assert failure.startswith("shop: broken: Failed: [UNRESOLVED_COLUMN")
    assert (
        quality == "shop: orders: full: first build, +4 rows. positive is broken by 1 of 4. small is broken by 1 of 4"
    )
    assert "The event hook `pager` missed 1 of 1 events: the server answered 500." in outcome.output
    assert "The event hook `webhook 2` missed" in outcome.output

    events = project.sql(
        "select id, event_type, details from $s__lakeflow.event_log order by sequence.control_plane_seq_no"
    )
    seen = [json.loads(line) for line in (project.folder / "own_hooks/seen.jsonl").read_text().splitlines()]
    assert [(e["id"], e["details"]) for e in seen] == [
        (id_, json.loads(details))
        for id_, type_, details in events
        if type_ not in ("hook_progress", "progress_record")
    ]
    assert seen[-1]["details"] == {"update_progress": {"state": "FAILED"}}
    ends = [json.loads(details)["hook_progress"] for _, type_, details in events if type_ == "hook_progress"]
    assert sorted(end["name"] for end in ends if end["status"] == "FAILED") == ["pager", "webhook 2"]

    written = [
        path.read_bytes()
        for folder in ("logs", "target")
        for path in (project.folder / folder).rglob("*.*")
        if path.is_file()
    ]
    texts = [
        outcome.output,
        project.dbt("debug", ok=None).output,
        str(project.sql("select * from $s__lakeflow.event_log")),
    ]
    assert len(written) > 5 and not any(SECRET.encode() in content for content in (*written, *map(str.encode, texts)))
