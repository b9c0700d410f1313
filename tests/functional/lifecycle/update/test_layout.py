"""Clustering, properties and locations, and what a change of them does."""

import json
from contextlib import closing

import pytest

from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from tests.support.project import model, view
from tests.support.scans import Scans

STREAM = "select * from stream($s.rows)"


def properties(project, name):
    with closing(Spark(project.connect, lambda sql: None)) as spark:
        return Table(spark, TableName.of(project.schema, name)).properties()


def clustering(project, name):
    return [path[0] for path in json.loads(properties(project, name).get("clusteringColumns", "[]"))]


@pytest.mark.essential
def test_auto_clustering_follows_the_readers_and_prunes_files(project, engine):
    rows = "select id, int(id % 365) as day, id % 2 = 0 as even, sha2(string(id), 256) as filler from range(250000)"
    project.models(
        facts=view(rows, liquid_clustered_by="auto"),
        plain=model("table", rows),
        recent="with f as (select * from {{ ref('facts') }}) select * from f where day > {{ var('d', 360) }} and even",
    )
    assert "facts: Clustered by day (filtered in recent)." in project.run().output
    assert clustering(project, "facts") == ["day"]
    scans = Scans(engine.session)
    assert project.rows("facts where day = 7", "max(filler)") == project.rows("plain where day = 7", "max(filler)")
    assert 0 < scans.file_bytes(project.location("facts")) < scans.file_bytes(project.location("plain")) / 4


@pytest.mark.long
def test_a_change_of_layout_alters_the_table_in_place(slow_project):
    project = slow_project
    more = ", ".join(f"id as c{n}" for n in range(33))
    project.source("rows", "id int, day date", "1, date '2024-01-01'")

    def configured(**config):
        project.models(
            streamed=model("streaming_table", f"select *, {more} from stream($s.rows)", **config),
            merged=model("incremental", f"select *, {more} from $s.rows", unique_key="id", **config),
        )

    def layouts():
        return [
            (clustering(project, name), {k: v for k, v in properties(project, name).items() if k.startswith("my.")})
            for name in ("streamed", "merged")
        ]

    configured(cluster_by="day", tblproperties={"my.owner": "a, b]", "my.url": 1})
    project.models(reader=view("select count(*) n from {{ ref('streamed') }}"))
    project.run()
    assert layouts() == [(["day"], {"my.owner": "a, b]", "my.url": "1"})] * 2
    project.sql(*(f"alter table $s.{name} set tblproperties (my.note = 'theirs')" for name in ("streamed", "merged")))

    edit = {"liquid_clustered_by": ["id", "C32"], "tblproperties": {"my.url": 2}}
    configured(**edit, on_configuration_change="fail")
    refused = project.run(ok=False)
    for name in ("streamed", "merged"):
        assert "`tblproperties` and `liquid_clustered_by` changed" in refused.error(name)
    configured(**edit, on_configuration_change="continue")
    assert project.run().output.count("neither altered nor updated") == 2
    assert clustering(project, "streamed") == ["day"]

    configured(**edit)
    altered = project.run()
    assert (altered.refresh("streamed"), altered.refresh("reader")) == ("no_op", "no_op")
    assert layouts() == [(["id", "c32"], {"my.url": "2", "my.note": "theirs"})] * 2
    version = project.version("streamed")
    project.run("-s", "streamed")
    assert project.version("streamed") == version
    configured()
    project.run("--exclude", "reader")
    assert layouts() == [([], {"my.note": "theirs"})] * 2


@pytest.mark.long
def test_what_delta_cannot_lay_out_is_said(project, tmp_path):
    project.source("rows", "id int, flag boolean", "1, true")
    project.models(
        typo=model("streaming_table", STREAM, cluster_by="idd"),
        of_flag=model("table", "select * from $s.rows", cluster_by="flag"),
        both=view("select * from $s.rows", cluster_by="id", partition_by="flag"),
        moved=view("select * from $s.rows", location_root=str(tmp_path / "one place"), cluster_by="id"),
    )
    first = project.run(ok=False)
    assert "Did you mean 'id'" in first.error("typo")
    assert "cannot cluster by `flag`" in first.error("of_flag")
    assert "cannot combine" in first.error("both")
    assert "cannot move" not in project.run("-s", "moved").output
    assert {row[1] for row in project.sql("show tables in $s")} == {"rows", "moved"}

    project.models(moved=view("select * from $s.rows", location_root=str(tmp_path / "another")))
    assert "Delta cannot move a table" in project.run("-s", "moved", "-f").output
    project.models(moved=view("select * from $s.rows", partition_by="flag"))
    assert "cannot partition a table that has been clustered" in project.run("-s", "moved", ok=False).error("moved")
    assert project.rows("moved") == [(1, True)]
