"""Streams over Delta tables."""

import json
import time

import pytest

from tests.support.project import model


def streaming(sql, **config):
    return model("streaming_table", sql, **config)


@pytest.mark.essential
def test_only_new_rows_are_appended(slow_project):
    project = slow_project
    project.source("orders", "id int, region string, day int")
    project.source("plain", "id int, stream string", "1, 'a'", feed=False)
    project.source("regions", "region string, name string", "'n', 'North'")
    project.models(
        parted=streaming("select * from stream $s.orders", partition_by="region,day"),
        downstream=model("materialized_view", "select id from {{ ref('parted') }}"),
        joined=streaming("select o.id, r.name from stream($s.orders) o left join $s.regions r using (region);"),
        lookalikes=streaming(
            """
            -- from stream(x)
            with upstream as (select stream, 'from stream(x)' as text from stream($s.plain) upstream)
            select upstream.stream, text from upstream /* join stream y */"""
        ),
        both=streaming("select id from stream($s.orders) union all select plain.id from stream($s.plain)"),
    )
    assert project.run().refresh("parted") == "full"
    assert project.rows("parted") == project.rows("downstream") == []

    project.insert("orders", "1, 'n', 1", "2, 's', 1")
    project.insert("plain", "20, 'b'")
    second = project.run()
    assert second["parted"].message == "OK incremental: +2 rows"
    assert second.response("parted")["rows_affected"] == 2
    assert second.response("parted")["statements"] > 0

    project.insert("regions", "'s', 'South'")
    project.insert("orders", "3, 's', 2")
    project.insert("plain", "30, 'c'")
    project.sql("optimize $s.plain", "alter table $s.plain add column extra int")
    project.insert("plain", "40, 'd', 0")
    assert {result.adapter_response["refresh"] for result in project.run().results.values()} == {"incremental"}

    assert project.rows("joined") == [(1, "North"), (2, None), (3, "South")]
    assert project.rows("lookalikes") == [(letter, "from stream(x)") for letter in "abcd"]
    assert project.rows("both") == [(1,), (1,), (2,), (3,), (20,), (30,), (40,)]
    assert project.rows("downstream") == [(1,), (2,), (3,)]
    assert len(list(project.location("parted").glob("region=s/day=*"))) == 2

    versions = {name: project.version(name) for name in second.results}
    assert {result.adapter_response["refresh"] for result in project.run().results.values()} == {"no_op"}
    assert {name: project.version(name) for name in versions} == versions


def test_a_changed_source_stops_a_stream_and_recomputes_a_view(project):
    sources = ("updated", "remade", "replaced", "vacuumed", "cleaned")
    for name in sources:
        project.source(name, "id int", "1", "2")
        project.models(
            **{
                f"stream_{name}": streaming(f"select * from stream($s.{name})"),
                f"view_{name}": model("materialized_view", f"select * from $s.{name}"),
            }
        )
    project.models(
        stream_below=streaming("select * from stream({{ ref('stream_updated') }})"),
        view_below=model("materialized_view", "select * from {{ ref('stream_updated') }}"),
    )
    project.run()
    project.sql("optimize $s.updated", "comment on table $s.updated is 'new'")
    assert project.run("--select", "stream_updated").refresh("stream_updated") == "no_op"

    project.sql("update $s.updated set id = 3 where id = 2", "drop table $s.remade")
    updated_at = project.version("updated")
    project.source("remade", "id int", "1")
    project.insert("remade", "3")
    project.sql("create or replace table $s.replaced using delta as select * from values 1, 3 as t(id)")
    for name in ("vacuumed", "cleaned"):
        project.insert(name, "3")
    project.sql("optimize $s.vacuumed", "alter table $s.cleaned set tblproperties (delta.checkpointInterval = 1)")
    project.vacuum_all("$s.vacuumed")
    for commit in (project.location("cleaned") / "_delta_log").glob("0000000000000000000[012].json"):
        commit.unlink()

    stopped = project.run(ok=False)
    assert f"updated had rows changed or deleted (UPDATE at version {updated_at})" in stopped.error("stream_updated")
    assert "remade was replaced" in stopped.error("stream_remade")
    assert "replaced was replaced" in stopped.error("stream_replaced")
    assert "VACUUM" in stopped.error("stream_vacuumed")
    assert "no longer holds every commit" in stopped.error("stream_cleaned")
    assert stopped.refresh("view_updated") == "incremental"
    assert stopped["view_remade"].message == f"OK full: {project.schema}.remade was replaced, +2 rows"
    for name in sources:
        assert "--full-refresh" in stopped.error(f"stream_{name}")
        assert project.rows(f"stream_{name}") == [(1,), (2,)]
        assert project.rows(f"view_{name}") == project.rows(name)
        assert stopped.refresh(f"view_{name}") == ("incremental" if name in ("updated", "replaced") else "full")

    project.run("--full-refresh", "--select", "stream_updated", "--vars", "{lakeflow_allow_data_loss: stream_updated}")
    project.insert("updated", "4")
    refreshed = project.run("--select", "stream_updated+", ok=False)
    assert [refreshed.refresh(name) for name in ("stream_updated", "view_below")] == ["incremental"] * 2
    assert "--full-refresh" in refreshed.error("stream_below")
    assert project.rows("stream_updated") == project.rows("view_below") == [(1,), (3,), (4,)]


def test_edits_apply_to_new_input_or_stop(project):
    project.source("rows", "id int, a string, b string", "1, 'a', 'b'")
    original = "select id, a from stream($s.rows)"
    names = ("reshaped", "retyped", "repartitioned", "to_table", "to_view", "commented", "protected", "locked")
    project.models(**dict.fromkeys(names, streaming(original)))
    project.run()

    project.insert("rows", "2, 'A', 'B'")
    project.models(
        reshaped=streaming("select id, b as `the b` from stream($s.rows)"),
        retyped=streaming("select id > 1 as id, a from stream($s.rows)"),
        locked=streaming("select id > 1 as id from stream($s.rows)", full_refresh=False),
        repartitioned=streaming(original, partition_by="a"),
        to_table=model("table", "select 0 as id"),
        to_view=model("materialized_view", "select 0 as id"),
        commented=streaming(f"-- A note.\n  {original}"),
        protected=streaming(original, full_refresh=False),
    )
    edited = project.run(ok=False)
    assert project.rows("reshaped") == [(1, "a", None), (2, None, "B")]
    assert edited.output.count("applies to new input only") == 1
    assert "reshaped: Its SQL or rules were edited" in edited.output
    assert "`id` is stored as int, and the query now gives boolean" in edited.error("retyped")
    assert "`partition_by` changed" in edited.error("repartitioned")
    assert "until you remove `full_refresh: false`" in edited.error("locked")
    stopped = ("retyped", "repartitioned", "to_table", "to_view")
    for name in stopped:
        assert "--full-refresh" in edited.error(name)
        assert project.rows(name) == [(1, "a")]

    project.insert("rows", "3, 'x', 'y'")
    later = project.run("--full-refresh", "--select", *stopped, "protected")
    assert later.refresh("protected") == "incremental"
    assert project.rows("retyped") == [(False, "a"), (True, "A"), (True, "x")]
    assert project.rows("to_table") == project.rows("to_view") == [(0,)]
    assert "edited" not in project.run("--select", "reshaped").output


@pytest.mark.long
def test_the_position_moves_past_old_commits_without_rows(project, monkeypatch):
    project.source("rows", "id int", "1")
    project.models(
        streamed=streaming("select * from stream($s.rows)"), viewed=model("materialized_view", "select * from $s.rows")
    )
    project.run()
    project.sql("comment on table $s.rows is 'no rows changed'")
    project.run()
    assert project.version("streamed") == project.version("viewed") == 0

    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 25 * 3600 * 10**9)
    moved = project.run()
    for name in ("streamed", "viewed"):
        assert moved.refresh(name) == "no_op"
        record = json.loads(project.sql(f"describe history $s.{name} limit 1")[0][13])["lakeflow_record"]
        assert record["state"]["positions"][f"{project.schema}.rows"]["version"] == project.version("rows")
        assert project.rows(name) == [(1,)]


@pytest.mark.essential
def test_wrong_configs_and_queries_are_refused_before_anything_is_written(project):
    project.source("rows", "id int", "1")
    stream = "select * from stream($s.rows)"
    cases = {
        "typo": (streaming(stream, partiton_by="id"), "Did you mean `partition_by`?"),
        "value": (
            model("materialized_view", "select 1 as id", refresh_policy="incremantal"),
            "Did you mean 'incremental'? Valid choices: auto, incremental, incremental_strict, full.",
        ),
        "no_stream": (streaming("select * from $s.rows"), "must read a stream"),
        "ranked": (streaming("select rank() over (order by id) n from stream($s.rows)"), "rank() over a stream"),
        "filtered": (streaming(stream, row_filter="f"), "cannot enforce `row_filter`"),
        "no_column": (streaming(stream, partition_by="idd"), "Did you mean 'id'?"),
        "no_key": (model("apply_changes", stream, keys="idd", sequence_by="id"), "`keys` names `idd`"),
        "stream_in_table": (model("table", stream), "cannot read a stream"),
        "wrong_kind": (streaming(stream, keys="id"), "`keys` has no meaning for a streaming_table"),
        "bad_sql": (streaming("select nope from stream($s.rows)"), "`nope` cannot be resolved"),
    }
    project.models(**{name: sql for name, (sql, _) in cases.items()})
    refused = project.run(ok=False)
    for name, (_, message) in cases.items():
        assert message in refused.error(name)
        assert f"model {name} " in refused.error(name)
    assert [row[1] for row in project.sql("show tables in $s")] == ["rows"]


def test_a_first_load_in_steps_is_not_misled_by_a_column_named_metadata(project):
    project.source("rows", "id int, _metadata struct<file_name: string, file_size: bigint>")
    for number in (1, 2):
        project.insert("rows", f"{number}, named_struct('file_name', 'data.csv', 'file_size', {number}L)")
    project.models(stepped=streaming("select id from stream($s.rows) with (maxFilesPerTrigger = 1)"))
    assert project.run()["stepped"].message == "OK full: first build, +2 rows in 2 steps"
    assert project.rows("stepped") == [(1,), (2,)]
