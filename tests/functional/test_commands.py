"""The `dbt-lakeflow` command."""

import subprocess
from pathlib import Path

import pytest

from tests.support.project import DBT, expect, model, view

FILES = "read_files('{}', format => 'csv')"


def command(project, *arguments, exits=0):
    script = Path(DBT).with_name("dbt-lakeflow")
    finished = subprocess.run([script, *arguments], cwd=project.folder, capture_output=True, text=True)
    output = finished.stdout + finished.stderr
    assert finished.returncode == exits and "Traceback" not in output, output
    return output.replace(project.schema, "$s")


def stored_files(project):
    folder = project.location("rows").parent
    schemas = folder.parent.glob(f"{project.schema}__lakeflow.db")
    return {path for schema in (folder, *schemas) for path in schema.rglob("*")}


@pytest.mark.long
def test_explain_tells_the_next_run_and_writes_nothing(thrift_project):
    project = thrift_project
    project.source("rows", "id int, x int", "1, 1", "2, 1")
    files = FILES.format(project.write("landing/1.csv", "id,x\n1,1\n").parent)
    project.models(
        copied=model("copy_into", f"select * from {files}"),
        streamed=model("streaming_table", "select * from stream($s.rows)"),
        changed=model("apply_changes", f"select * from stream {files}", keys="id", sequence_by="x"),
        totals=view("select x, avg(id) as mean from $s.rows group by x"),
        above=view("select * from {{ ref('totals') }}"),
        pivoted=view("select * from $s.rows pivot (sum(id) for x in (1, 2))"),
    )
    first = command(project, "explain")
    assert "copied [copy_into] full: first build" in first
    assert "above [materialized_view] waiting: it cannot be planned before totals has run" in first
    project.run()

    project.insert("rows", "3, 2")
    project.write("landing/2.csv", "id,x\n2,1\n")
    before = stored_files(project)
    told = command(project, "explain", "--sql")
    assert stored_files(project) == before
    assert "above [materialized_view] no_op: its sources are unchanged" in told
    assert "That may change once totals has run" in told
    assert "Step 1 adds the change to each group's totals" in told
    assert "INTO `$s`.`changed`" in told and "MERGE INTO `$s`.`totals`" in told and "table_changes_by_path" in told
    outcome = project.run("--exclude", "above")
    for name, result in outcome.results.items():
        response, kind = result.adapter_response, result.node.config.materialized
        (line,) = [line for line in told.splitlines() if line.startswith(f"{name} [{kind}] {response['refresh']}: ")]
        assert line.endswith(f"({response['technique']})")

    project.sql("delete from $s.rows where id = 1")
    assert "streamed [streaming_table] stop: " in command(project, "explain", "--select", "streamed")


def test_verify_finds_a_view_that_was_tampered_with(thrift_project):
    project = thrift_project
    project.source("rows", "id int, x double", "1, 0.1", "2, 0.1", "3, 0.1", "4, -1")
    project.models(
        summed=view("select id % 2 as odd, sum(x) as total from $s.rows group by 1"),
        tied=view("select id from $s.rows order by x desc limit 1"),
        ruled=view("select * from $s.rows"),
        lucky=view("select id, rand() as luck from $s.rows"),
    )
    project.rules(ruled=[expect("positive", "x > 0", "drop")])
    project.run()
    # None of these makes a view wrong: a later change to a source, a float's last digits, another of the tied rows.
    project.insert("rows", "5, 9")
    project.sql("update $s.summed set total = total + 1e-15", "update $s.tied set id = id % 3 + 1")
    told = command(project, "verify")
    assert "summed [materialized_view] equal: 2 rows" in told
    assert "tied [materialized_view] equal: 1 row" in told
    assert "ruled [materialized_view] equal: 3 rows" in told
    assert "lucky [materialized_view] skipped: rand() may give another result each time" in told

    project.sql("update $s.summed set total = 7 where odd = 1", "update $s.tied set id = 4")
    project.insert("ruled", "1, 0.1")
    told = command(project, "verify", exits=1)
    assert "summed [materialized_view] differs: 1 missing and 1 unexpected" in told
    assert 'Unexpected: {"odd":1,"total":7.0}' in told
    assert "tied [materialized_view] differs" in told
    assert "ruled [materialized_view] differs: 0 missing and 1 unexpected" in told
    assert not [name for name in project.hidden_tables() if "verify" in name]
    assert "No materialized_view model is selected" in command(project, "verify", "--select", "nothing", exits=2)
