"""`dbt-lakeflow watch`, as a process of its own."""

import signal
import subprocess
from pathlib import Path

import pytest

from dbt.adapters.lakeflow.errors import SparkError
from tests.support.faults import intercept
from tests.support.project import DBT, expect, model, view

FILES = "select id from stream read_files('landing', format => 'csv')"


@pytest.mark.parametrize("stop", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.long)], ids=str)
@pytest.mark.essential
def test_watch_follows_new_files_past_a_failing_model_and_stops_cleanly(thrift_project, stop):
    project = thrift_project
    project.write("landing/1.csv", "id\n1\n")
    project.source("audit", "rows bigint")
    project.models(
        raw=model("streaming_table", FILES, post_hook="insert into $s.audit select count(*) from {{ this }}"),
        strict=model("streaming_table", "select * from stream({{ ref('raw') }})"),
        total=view("select sum(id) as total from {{ ref('raw') }}"),
    )
    project.rules(strict=[expect("small", "id < 2", "fail")])
    command = [Path(DBT).with_name("dbt-lakeflow"), "watch", "--interval", "0.2"]
    with subprocess.Popen(
        command, cwd=project.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as watch:
        seen = []

        def wait_for(*texts):
            while not all(text in "".join(seen) for text in texts):
                seen.append(watch.stdout.readline())
                assert seen[-1], "".join(seen)

        try:
            wait_for("total: full: first build", "strict: full: first build")
            project.write("incoming.csv", "id\n2\n").rename(project.folder / "landing/2.csv")
            wait_for("total: incremental", "strict failed, and is tried again", "small (id < 2) is broken")
        finally:
            watch.send_signal(stop)
        wait_for("Stopped. Updates: 5.")
    assert watch.returncode == 0
    assert (project.rows("total"), project.rows("audit")) == ([(3,)], [(1,), (2,)])

    versions = [project.version(name) for name in ("raw", "total")]
    ((logged,),) = project.sql("select count(distinct origin.update_id) from $s__lakeflow.event_log")
    project.command("watch", "--exclude", "strict", "--interval", "0", "--rounds", "3")
    assert [project.version(name) for name in ("raw", "total")] == versions
    assert project.sql("select count(distinct origin.update_id) from $s__lakeflow.event_log") == [(logged + 1,)]


@pytest.mark.long
def test_a_post_hook_that_failed_is_tried_again(project, monkeypatch):
    project.source("audit", "id int")
    # Its schema does not exist yet.
    project.models(one=view("select 1 as id", schema="own", post_hook="insert into $s.audit values (7)"))
    failures = [SparkError("Once.")]

    def fail_once(node, sql, send):
        if failures and "values (7)" in sql:
            raise failures.pop()
        return send()

    intercept(monkeypatch, fail_once)
    assert "one failed" in project.command("watch", "--interval", "1", "--rounds", "6")
    assert project.rows("audit") == [(7,)]
