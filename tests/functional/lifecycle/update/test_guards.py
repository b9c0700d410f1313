"""What keeps a green run right: against deletes by hand, overwrites, outliers, trial runs and failed parents."""

import json

import pytest

from dbt.adapters.lakeflow.streaming.stateful import FlowRun
from tests.support.files import deliver, from_files
from tests.support.project import expect, model, view
from tests.support.servers.webhooks import receiver

EVENTS = "select * from stream($s.events)"
CHANGES = {"keys": "id", "sequence_by": "lsn", "apply_as_deletes": "op = 'D'", "except_column_list": ["op", "lsn"]}


def test_rows_that_a_user_deleted_do_not_come_back_from_the_journal(project):
    project.source("events", "id int, lsn int, op string, a string, b string")
    project.insert(
        "events", "1, 10, 'U', 'x', 'p'", "1, 20, 'U', 'y', null", "2, 10, 'U', 'x', 'p'", "2, 20, 'U', 'y', null"
    )
    project.models(
        history=model("apply_changes", EVENTS, stored_as_scd_type=2, **CHANGES),
        partial=model("apply_changes", EVENTS, ignore_null_updates=True, **CHANGES),
        thinned=model("apply_changes", EVENTS, ignore_null_updates=True, stored_as_scd_type=2, **CHANGES),
    )
    project.run()
    project.sql("delete from $s.history where id = 1 or __START_AT = 10", "delete from $s.partial")
    project.sql("delete from $s.thinned where __END_AT is not null")
    project.insert("events", "1, 30, 'D', null, null", "2, 30, 'U', 'z', null")
    project.run()
    # One comes again, and one is new.
    project.insert("events", "1, 10, 'U', 'x', 'p'", "2, 40, 'U', 'w', null")
    project.run()
    assert project.rows("history", "id, a, __START_AT, __END_AT") == [
        (2, "w", 40, None),
        (2, "y", 20, 30),
        (2, "z", 30, 40),
    ]
    assert project.rows("partial") == [(2, "w", None)]
    # The versions that were kept still have the value that they took from the deleted one.
    assert project.rows("thinned", "id, __START_AT, b") == [(1, 20, "p"), (2, 20, "p"), (2, 30, "p"), (2, 40, "p")]


def test_values_that_a_user_updated_are_not_put_back_from_the_journal(project):
    project.source("events", "id int, lsn int, op string, a string, b string")
    project.insert("events", "1, 10, 'U', 'x', 'p'", "1, 20, 'U', 'y', null", "2, 10, 'U', 'x', 'p'")
    project.models(
        history=model("apply_changes", EVENTS, stored_as_scd_type=2, **CHANGES),
        partial=model("apply_changes", EVENTS, ignore_null_updates=True, **CHANGES),
    )
    project.run()
    project.sql(*(f"update $s.{table} set b = 'a' where id = 1" for table in ("history", "partial")))
    # One comes again, and one is new.
    project.insert("events", "1, 10, 'U', 'x', 'p'", "1, 30, 'U', 'z', null", "2, 30, 'U', 'z', null")
    project.run()
    assert project.rows("history", "id, __START_AT, b") == [
        (1, 10, "a"),
        (1, 20, "a"),
        (1, 30, None),
        (2, 10, "p"),
        (2, 30, None),
    ]
    assert project.rows("partial") == [(1, "z", "a"), (2, "z", "p")]


def test_a_null_that_a_user_set_in_one_version_is_not_filled_from_the_version_before(project):
    project.source("events", "id int, lsn int, op string, a string, b string")
    project.insert("events", "1, 10, 'U', 'x', 'p'", "1, 20, 'U', 'y', null", "1, 25, 'U', null, null")
    project.models(history=model("apply_changes", EVENTS, ignore_null_updates=True, stored_as_scd_type=2, **CHANGES))
    project.run()
    project.sql("update $s.history set b = null where __START_AT = 20")
    project.insert("events", "1, 20, 'U', 'y', null", "1, 30, 'U', 'z', null", "1, 40, 'U', null, 'q'")
    project.run()
    assert project.rows("history", "__START_AT, a, b") == [
        (10, "x", "p"),
        (20, "y", None),
        (30, "z", None),
        (40, "z", "q"),
    ]


def test_a_copy_of_a_change_feed_outlives_an_overwrite(project):
    project.source("facts", "id int, n int", "1, 1", "2, 2")
    feed = "select * from stream({}) with (readChangeFeed = true) where _change_type <> 'update_preimage'"
    short = {"keys": "id", "sequence_by": "_commit_version", "apply_as_deletes": "_change_type = 'delete'"}
    project.models(
        totals=view("select id, sum(n) n from $s.facts group by id", refresh_policy="incremental"),
        of_totals=model("apply_changes", feed.format("{{ ref('totals') }}"), column_list=["id", "n"], **short),
        of_facts=model("apply_changes", feed.format("$s.facts"), column_list=["id", "n"], **short),
        unread=view("select id, avg(n) n from $s.facts group by id", refresh_policy="incremental"),
    )
    project.run()
    project.sql("insert overwrite $s.facts values (1, 5), (3, 3), (4, 4)", "delete from $s.facts where id = 4")
    project.run()
    assert project.rows("of_facts") == project.rows("of_totals") == [(1, 5), (3, 3)]
    assert project.sql("describe history $s.unread limit 1")[0][4] == "MERGE"


def test_the_deletes_in_the_change_feed_of_a_log_are_its_own(project):
    project.source("events", "id int, lsn int, op string, seen boolean", "1, 1, 'U', false", "3, 1, 'U', false")
    feed = "from stream($s.events) with (readChangeFeed = true) where _change_type = 'insert'"
    project.models(
        whole=model("apply_changes", f"select * {feed}", column_list=["id"], **{**CHANGES, "except_column_list": None}),
        bare=model("apply_changes", f"select id, lsn, op {feed}", **CHANGES),
    )
    project.run()
    project.sql(
        """merge into $s.events using (select * from values (1, 1, 'U'), (2, 2, 'U'), (2, 3, 'D') t(id, lsn, op)) new
        on events.lsn = new.lsn and events.id = new.id when matched then update set seen = true
        when not matched then insert (id, lsn, op) values (new.id, new.lsn, new.op)"""
    )
    project.run()
    assert project.rows("whole") == project.rows("bare") == [(1,), (3,)]

    project.sql("delete from $s.events where id = 3")
    refreshed = project.run("--full-refresh", ok=False)
    assert "would lose" in refreshed.error("whole") and "would lose" in refreshed.error("bare")


def test_an_outlier_makes_no_other_row_late(project, monkeypatch):
    def add(*rows):
        project.insert("events", *(f"{n}, {lsn}, 'U', '{at}'" for n, lsn, at in rows))

    project.source("events", "id int, lsn bigint, op string, ts timestamp")
    marked = "stream($s.events) watermark ts delay of interval 0 seconds"
    minutes = model(
        "streaming_table", f"select minute(window.start) m, count(*) n from {marked} group by window(ts, '1 minute')"
    )
    kept = {**CHANGES, "history_retention": 100}
    project.models(
        stuck=minutes,
        minutes=minutes,
        latest=model("apply_changes", EVENTS, **kept),
        timed=model("apply_changes", EVENTS, **{**kept, "sequence_by": "ts", "history_retention": "30 days"}),
    )
    add((1, 1000, "2024-01-01 00:01:10"), (2, 1001, "2024-01-01 00:02:10"), (3, 10**15, "2204-01-01 00:00:00"))
    with monkeypatch.context() as patched:
        # As a release did that took every time for true.
        patched.setattr(FlowRun, "_watermarks", [7_384_000_000_000])
        project.run("-s", "stuck")
    assert project.rows("stuck") == [(1, 1), (2, 1)]
    assert "over a day ahead of the clock" in project.run("--exclude", "stuck").output

    add((4, 1002, "2024-01-01 00:02:20"), (5, 1003, "2024-01-01 00:03:10"), (6, 1, "2024-01-01 00:09:00"))
    outcome = project.run()
    assert project.rows("minutes") == [(1, 1), (2, 2), (3, 1)]
    assert (project.rows("stuck"), outcome.response("stuck")["rows_late"]) == ([(1, 1), (2, 1), (3, 1)], 1)
    assert (project.rows("latest", "id"), outcome.response("latest")["rows_late"]) == ([(n,) for n in range(1, 6)], 1)
    assert len(project.rows("timed")) == 6


def test_a_trial_run_upstream_stops_a_stream_through_any_model(project):
    project.source("events", "id int", "1")
    project.source("names", "id int, name string", "1, 'a'", "2, 'b'")
    project.write(
        "models/sources.yml", f"sources: [{{name: raw, schema: {project.schema}, tables: [{{name: names}}]}}]"
    )
    between = {"viewed": "view", "merged": "incremental", "built": "table"}
    joined = "select * from stream($s.events) join {{{{ ref('{}') }}}} using (id)"
    project.models(
        dimension=model("table", "select * from {{ source('raw', 'names') }}"),
        **{name: model(kind, "select * from {{ ref('dimension') }}") for name, kind in between.items()},
        **{f"of_{name}": model("streaming_table", joined.format(name)) for name in between},
    )
    project.rules(dimension=[expect("named", "name is not null", "drop")])
    project.run("--empty", "-s", "dimension")
    outcome = project.run("--exclude", "dimension", ok=False)
    assert all("was built with --empty" in outcome.error(f"of_{name}") for name in between)
    project.run()
    assert [project.rows(f"of_{name}") for name in between] == [[(1, "a")]] * len(between)
    assert len(project.rows("merged")) == 2


@pytest.mark.through_dbt
def test_rows_that_are_left_out_raise_an_alert_and_no_value_reaches_the_log(project):
    project.source("events", "id int, note string", "1, 'a'", "2, 'b'")
    deliver(project, {"landing/1.csv": "id\n-1\n", "landing/2.csv": "id\n2\n"})
    project.models(
        skipping=model("streaming_table", f"{EVENTS} with (skipChangeCommits = true)"),
        strict=model("streaming_table", EVENTS + " with (skipChangeCommits = true)"),
        stepped=from_files("'landing', maxFilesPerTrigger => 1"),
        cast=model("table", "select cast(note as int) n from $s.events where id > 2"),
    )
    project.rules(
        stepped=[expect("positive", "id > 0 or id is null", "drop", severity="error")],
        strict=[expect("small", "id < 3", "fail")],
    )
    assert project.dbt("build", ok=False).statuses()["positive"] == "fail"

    project.sql("delete from $s.events")
    project.insert("events", "3, 'private-note'")
    deliver(project, {"landing/3.csv": "id\nprivate-id\n"})
    with receiver(200) as hook:
        project.use(event_hooks=[{"webhook": hook.url, "when": ["quality", "failure"]}])
        outcome = project.run(ok=False)
    assert "private-note" in outcome.error("strict") and "private-note" in outcome.error("cast")
    alerts = {body["origin"]["flow_name"]: body for body in hook.bodies}
    metrics = {name: alerts[name]["details"]["flow_progress"]["metrics"] for name in ("skipping", "stepped")}
    assert (metrics["skipping"]["num_skipped_rows"], metrics["stepped"]["num_rescued_rows"]) == (2, 1)
    assert {alerts["skipping"]["level"], alerts["stepped"]["level"]} == {"WARN"}
    assert "small (id < 3) is broken by 1 of 1 rows" in alerts["strict"]["message"]
    assert "CAST_INVALID_INPUT" in alerts["cast"]["message"]
    assert "private" not in json.dumps(hook.bodies) + str(project.sql("select * from $s__lakeflow.event_log"))


def test_watch_holds_a_model_back_while_its_parent_fails(project):
    project.source("names", "id int, name string", "1, 'a'", "2, null")
    project.source("events", "id int", "1", "2")
    project.models(
        first=view("select 1 as id", post_hook="set time zone '+05:00'"),
        zoned=view("select current_timezone() as zone from {{ ref('first') }}"),
        dimension=view("select * from $s.names"),
        facts=model("streaming_table", "select * from stream($s.events) join {{ ref('dimension') }} using (id)"),
    )
    project.rules(dimension=[expect("named", "name is not null", "fail")])
    assert "facts waits for a model that it reads" in project.command("watch", "--interval", "0", "--rounds", "1")
    assert project.rows("zoned") == [("UTC",)]


def test_a_stream_of_a_table_model_is_warned_of_and_a_csv_table_is_replaced(project):
    project.source("events", "id int", "1")
    root = project.folder / "exports"
    project.models(
        whole=model("table", "select 1 as id"),
        viewed=model("view", "select * from {{ ref('whole') }}"),
        direct=model("streaming_table", "select * from stream({{ ref('whole') }})"),
        indirect=model("streaming_table", "select * from stream({{ ref('viewed') }})"),
        exported=model("table", "select 6 div id as n from $s.events", file_format="csv", location_root=str(root)),
    )
    assert project.run().output.count("is a `table` model, so this stream stops") == 2
    project.insert("events", "2")
    project.run("-s", "exported")
    assert project.rows("exported") == [(3,), (6,)]
    project.insert("events", "0")
    project.run("-s", "exported", ok=False)
    assert project.rows("exported") == [(3,), (6,)]


@pytest.mark.through_dbt
def test_secrets_in_settings_reach_no_log(project):
    conf = {"fs.s3a.secret.key": "first-s3cret", "spark.my.url": "jdbc:x://db/a?password=second-s3cret"}
    hook = "set fs.azure.account.key.box = third-s3cret"
    project.models(one=view("select 1 as id", spark_conf=conf, pre_hook=hook))
    output = project.run("--debug").output
    assert "fs.s3a.secret.key" in output
    assert "s3cret" not in output + (project.folder / "logs/dbt.log").read_text()
