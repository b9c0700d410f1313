"""Streams as users write them: Lakeflow's patterns, views, aggregates, the options of a table, and edits."""

import json
import shutil
from datetime import datetime
from itertools import count

import pytest

from tests.support.faults import crash_at_every_write
from tests.support.project import model

WINDOWED = """select window.start, count(*) as n from stream($s.rows) watermark ts delay of interval 1 minute
group by window(ts, '1 minute')"""
JOINED = """select a.id, b.id as partner from stream($s.rows) watermark ts delay of interval 1 minute a
left join stream($s.rows) watermark ts delay of interval 1 minute b
on b.id = a.id + 1 and b.ts between a.ts and a.ts + interval 1 minute"""


def streaming(sql, **config):
    return model("streaming_table", sql, **config)


def at(minute, second=0):
    return f"timestamp_seconds({minute * 60 + second})"


@pytest.mark.essential
def test_the_patterns_of_lakeflows_guides(slow_project, documented):
    project = slow_project
    project.source("seen", "ad int, region string, ts timestamp", f"1, 'n', {at(0)}", f"2, 'n', {at(0, 30)}")
    project.source("clicked", "ad int, ts timestamp", f"1, {at(2)}")
    project.models(
        impressions=model("view", "select * from $s.seen where ad > 0"),
        clicks=model("ephemeral", "with everything as (select * from $s.clicked) select * from everything"),
        per_minute=streaming(documented("streaming.md", "windows")),
        conversions=streaming(documented("streaming.md", "join")),
    )
    project.run()
    assert project.rows("per_minute") == []
    assert project.dbt("show", "-s", "per_minute")["per_minute"].agate_table.rows[0]["impressions"] == 2

    project.insert("seen", f"3, 's', {at(9)}", f"0, 's', {at(99)}")
    project.insert("clicked", f"2, {at(3, 31)}", f"3, {at(10)}")
    project.run()
    project.insert("seen", f"4, 'n', {at(0, 10)}", "5, 'n', null")
    late = project.run("-s", "per_minute")
    assert (
        late["per_minute"].message == "OK incremental: 0 rows, 2 late" and late.response("per_minute")["rows_late"] == 2
    )
    assert project.rows("per_minute", "minute.start, region, impressions") == [(datetime(1970, 1, 1), "n", 2)]
    assert project.rows("conversions", "ad, unix_seconds(clicked_at)") == [(1, 120), (2, None), (3, 600)]


def test_an_aggregate_with_no_watermark_stays_equal_to_its_query(project):
    project.source("rows", "k string, n int", "'a', 1")
    project.write("landing/1.csv", "k,n\na,1\n")
    total = "select k, sum(n) as total from stream {} group by k"
    project.models(
        of_table=streaming(total.format("$s.rows")),
        of_files=streaming(total.format("read_files('landing', format => 'csv')")),
    )
    project.run()
    project.insert("rows", "'a', 2", "'b', 3")
    project.remove("landing/1.csv")
    project.write("landing/2.csv", "k,n\na,2\nb,3\n")
    second = project.run()
    for name in ("of_table", "of_files"):
        assert (second.refresh(name), second.response(name)["technique"]) == ("incremental", "group_aggregate")
        assert project.rows(name) == [("a", 3), ("b", 3)]
    assert second.response("of_files")["files_loaded"] == 1
    assert "loaded files that are gone" in project.run("-s", "of_files", "-f", ok=False).error("of_files")

    files = "read_files('landing', format => 'csv')"
    project.models(of_files=streaming(f"/* flow: named */ {total.format(files)}"))
    assert project.run("-s", "of_files").refresh("of_files") == "no_op"
    project.models(of_files=streaming(total.format(files.replace("landing", "elsewhere"))))
    assert "as this edit needs, would lose" in project.run("-s", "of_files", ok=False).error("of_files")
    project.models(of_files=streaming(f"select k from stream {files}"))
    assert "loaded files that are gone" in project.run("-s", "of_files", "-f", ok=False).error("of_files")
    project.run("-s", "of_files", "-f", "--vars", "{lakeflow_allow_data_loss: of_files}")
    assert not [name for name in project.hidden_tables() if "__input" in name]


@pytest.mark.long
def test_an_edit_keeps_the_state_of_a_window_over_files_and_stops_a_wider_distinct(project):
    files = "stream read_files('landing', format => 'csv', schema => 'k string, ts timestamp')"
    marked = f"{files} watermark ts delay of interval 0 seconds"
    windows = f"select window(ts, '1 minute') w, count(*) n {{}} from {marked} group by w"
    distinct = f"with e as (select k {{}} from {files}) select distinct * from e"
    project.write("landing/1.csv", "k,ts\na,2024-01-01 00:00:10\n")
    project.models(windows=streaming(windows.format("")), once=streaming(distinct.format("")))
    project.run()
    project.write("landing/2.csv", "k,ts\na,2024-01-01 00:05:00\n")
    project.models(windows=streaming(windows.format(", count(*) * 2 twice")), once=streaming(distinct.format(", ts")))
    assert "--full-refresh" in project.run(ok=False).error("once")
    assert project.rows("windows", "n, twice") == [(1, 2)]


@pytest.mark.parametrize("feed", [True, pytest.param(False, marks=pytest.mark.long)])
def test_the_options_of_a_streamed_table(project, feed):
    project.source("rows", "id int", "1", feed=feed)
    ((moment,),) = project.sql("select string(now())")
    project.insert("rows", "2")
    options = {"skipping": "skipChangeCommits", "stepped": "maxFilesPerTrigger = 1, skipChangeCommits = true"}
    options["timed"] = f"startingTimestamp = '{moment}'"
    project.models(**{name: streaming(f"select * from stream $s.rows with ({each})") for name, each in options.items()})
    assert project.run()["stepped"].message == "OK full: first build, +2 rows in 2 steps"
    assert project.rows("timed") == [(2,)]

    project.insert("rows", "3")
    project.sql("update $s.rows set id = -id where id in (1, 3)", "alter table $s.rows add column note string")
    project.insert("rows", "4, 'new'")
    second = project.run("--exclude", "timed")
    assert second["stepped"].message == "OK incremental: +2 rows in 2 steps, 2 skipped"
    project.sql("create or replace table $s.rows using delta as select 9 as id, 'x' as note")
    project.insert("rows", "5, 'after'")
    project.run("--exclude", "timed")
    for name in ("skipping", "stepped"):
        assert project.rows(name) == [(1, None), (2, None), (3, None), (4, "new"), (5, "after")]
    assert "changed or deleted in" in project.run("-s", "skipping", "-f", ok=False).error("skipping")


@pytest.mark.long
def test_an_edit_or_damage_that_invalidates_state_stops_the_model(project):
    project.source("rows", "id int, ts timestamp", f"1, {at(0)}", f"2, {at(0, 5)}")
    plain = "select id from stream($s.rows)"
    project.models(**dict.fromkeys(("filtered", "regrouped", "emptied", "dropped"), streaming(WINDOWED)))
    project.models(widened=streaming(JOINED), deduplicated=streaming(plain), summed=streaming(plain))
    project.run()
    assert "its state holds 2 rows" not in project.command("explain", "-s", "filtered")

    project.insert("rows", f"3, {at(0, 9)}", f"4, {at(5)}")
    assert "23:59:05, and its state holds 2 rows" in project.command("explain", "-s", "filtered")
    project.models(
        filtered=streaming(WINDOWED.replace("group by", "where id <> 3 group by")),
        widened=streaming(JOINED.replace("a.id,", "a.id, a.ts,")),
        regrouped=streaming(WINDOWED.replace("'1 minute'", "'2 minutes'")),
        deduplicated=streaming(plain.replace("id", "distinct id")),
        summed=streaming(plain.replace("id", "sum(id) as id")),
    )
    project.sql(f"drop table {project.hidden('dropped__state')}")
    (folder,) = project.location("rows").parent.parent.glob(f"{project.schema}__lakeflow.db/emptied__state*")
    shutil.rmtree(folder)
    outcome = project.run(ok=False)
    assert project.rows("filtered", "n") == [(2,)]
    assert project.rows("widened", "id, partner, ts is null") == [(1, 2, True), (2, 3, False), (3, None, False)]
    causes = {
        "regrouped": "changed its grouping",
        "deduplicated": "changed its deduplication",
        "summed": "added an aggregate",
    }
    for name, cause in (causes | dict.fromkeys(("emptied", "dropped"), "is missing or changed")).items():
        assert cause in outcome.error(name) and "--full-refresh" in outcome.error(name)
    project.run("--full-refresh")
    assert project.rows("regrouped", "n") == [(3,)]


@pytest.mark.long
def test_state_survives_a_crash_at_each_write(project, monkeypatch):
    project.source("rows", "id int, ts timestamp", f"0, {at(0)}")
    project.models(windowed=streaming(WINDOWED), joined=streaming(JOINED))
    project.run()
    minutes, last = count(1), [0]

    def grow():
        last[0] = next(minutes)
        project.insert("rows", f"{last[0]}, {at(last[0])}")

    def check(names):
        expected = {
            "windowed": [(n * 60, 1) for n in range(last[0] - 1)],
            "joined": [(n, n + 1) for n in range(last[0])],
        }
        for name in names:
            assert project.rows(name, "*" if name == "joined" else "unix_seconds(start), n") == expected[name]

    crashes = crash_at_every_write(project, ["windowed", "joined"], monkeypatch, grow, check)
    assert len(crashes["windowed"]) >= 5 and len(crashes["joined"]) >= 9


@pytest.mark.long
def test_state_stays_bounded_over_200_updates(project):
    for id_ in range(200):
        project.write(f"landing/{id_:03}.csv", f"id,ts\n{id_},{datetime(2024, 1, 1, id_ // 60, id_ % 60)}\n")
    files = "stream read_files('landing', format => 'csv', schema => 'id int, ts timestamp', maxFilesPerTrigger => 1)"
    rows = f"(select distinct id, ts from {files} watermark ts delay of interval 1 minute)"
    project.models(
        windowed=streaming(f"select window.start, count(*) as n from {rows} group by window(ts, '1 minute')")
    )
    assert project.run()["windowed"].message == "OK full: first build, +198 rows from 200 files in 200 steps"
    records = [json.loads(row[13])["lakeflow_record"] for row in project.sql("describe history $s.windowed") if row[13]]
    sizes = [
        sum(table["rows"] for table in record["state"]["flows"]["stateful"][0]["tables"].values()) for record in records
    ]
    assert len(sizes) == 200 and max(sizes) == 3
    states = [name for name in project.hidden_tables() if "ledger" not in name]
    assert sorted(len(project.sql(f"select * from $s__lakeflow.{name}")) for name in states) == [1, 2]
