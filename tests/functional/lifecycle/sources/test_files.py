"""Each file is loaded once, and what was loaded is kept."""

import gzip
import json
import os
from datetime import date

import pytest

from tests.support.faults import Crash, intercept
from tests.support.files import from_files, write_parquet
from tests.support.project import model


@pytest.mark.essential
def test_each_file_is_loaded_once(slow_project, monkeypatch):
    project = slow_project
    project.write("landing/csv/a.csv", "id,day\n1,2024-01-01\n")
    project.write("landing/csv/_SUCCESS", "")
    project.write("landing/json/a.json", '{"id": 1}\n')
    write_parquet(project, "landing/parquet/at=a%3Ab+c/a.parquet", "select 1 as id, {'content-type': 'x'} as nested")
    project.models(
        copied=from_files("'landing/csv', format => 'csv', header => true", "copy_into"),
        from_json=from_files("'landing/json/*.json'", columns="*, _metadata.file_name"),
        from_parquet=from_files(f"'{project.folder}/landing/parquet', format => 'parquet'", columns="id, at, nested.*"),
    )
    first = project.run()
    assert first["copied"].message == "OK full: first build, +1 row from 1 file"

    late = project.write("landing/csv/sub/late.csv", "id,day\n2,2024-01-02\n")
    os.utime(late, (0, 0))
    for number in range(2, 27):
        project.write(f"landing/json/{number}.json", json.dumps({"id": number, "extra field": "x"}))
    write_parquet(project, "landing/parquet/b.parquet", "select 2 as id")
    opened = []

    def recording(node, sql, send):
        opened.extend([sql] if node == "copied" and sql.startswith("CREATE TEMPORARY VIEW") else [])
        return send()

    intercept(monkeypatch, recording)
    second = project.run()
    assert opened
    assert all("/csv/{./sub/late.csv}'" in sql for sql in opened)
    assert {name: second.response(name)["files_loaded"] for name in second.results} == {
        "copied": 1,
        "from_json": 25,
        "from_parquet": 1,
    }
    assert project.rows("copied") == [(1, date(2024, 1, 1)), (2, date(2024, 1, 2))]
    assert project.rows("from_parquet") == [(1, "a:b+c", "x"), (2, None, None)]
    assert project.rows("from_json") == [(1, None, "a.json", None)] + [
        (number, None, f"{number}.json", "x") for number in range(2, 27)
    ]

    assert {result.message for result in project.run().results.values()} == {"OK no_op: no new files"}
    assert project.version("copied") == project.version("from_parquet") == 1
    assert len(project.hidden_tables()) == 3, "one ledger each, and no outbox"

    project.write("landing/csv/empty.csv", "")
    project.write("landing/csv/header.csv", "id,day\n")
    assert project.run("-s", "copied").response("copied")["rows_affected"] == 0
    assert project.rows("copied", "id") == [(1,), (2,)]


@pytest.mark.long
def test_a_backlog_commits_in_steps_and_resumes_after_a_kill(slow_project, monkeypatch):
    project = slow_project
    for number in range(5):
        os.utime(project.write(f"landing/{9 - number}.csv", f"id\n{number}\n"), (number, number))
    project.models(
        by_count=from_files("'landing', maxFilesPerTrigger => 2", columns="id"),
        by_size=from_files("'landing', maxBytesPerTrigger => 16", columns="id"),
    )
    crash = Crash()
    intercept(monkeypatch, crash)
    # Each step writes the table, and then the ledger.
    crash.arm(3)
    killed = project.run("-s", "by_count", ok=False)
    assert "by_count: Step 1, full: first build, +2 rows from 2 files. Files to go: 3." in killed.output
    crash.arm(None)
    assert project.rows("by_count") == [(0,), (1,), (2,), (3,)]

    resumed = project.run()
    assert resumed["by_count"].message == "OK incremental: +1 row from 1 file"
    assert resumed["by_size"].message == "OK full: first build, +5 rows from 5 files in 2 steps"
    assert project.rows("by_count") == project.rows("by_size") == [(number,) for number in range(5)]


@pytest.mark.long
def test_which_files_a_stream_takes(slow_project):
    project = slow_project
    project.write("landing/old.csv", "id\n1\n")
    os.utime(project.write("ragged/0.csv", "\n"), (0, 0))
    project.write("ragged/1.csv", "id,qty\n1,2\n3\n")
    project.write("damaged/a.csv", "id\n1\n")
    project.write("damaged/left out.csv", "id\n9\n")
    whole = gzip.compress(("id\n" + "2\n" * 3).encode())
    project.write("damaged/b.csv.gz", whole[:-12])
    project.models(
        only_new=from_files("'landing', includeExistingFiles => false", columns="id"),
        ragged=from_files("'ragged', maxFilesPerTrigger => 1, mode => 'DROPMALFORMED'"),
        versions=from_files("'landing', allowOverwrites => true", columns="id"),
        tolerant=from_files("'damaged', ignoreCorruptFiles => true", columns="id", exclude_files=["left out.csv"]),
    )
    first = project.run()
    assert "skipped (1), and are tried again by the next run. damaged/b.csv.gz" in first.output
    assert first["ragged"].message == "OK full: first build, +1 row from 2 files, 1 dropped"
    assert project.columns("only_new") == [("id", "bigint")]
    assert project.rows("tolerant") == [(1,)]

    project.write("landing/old.csv", "id\n10\n")
    project.write("landing/new.csv", "id\n2\n")
    project.write("damaged/b.csv.gz", whole)
    project.run()
    assert project.rows("only_new") == [(2,)]
    assert project.rows("versions") == [(1,), (2,), (10,)]
    assert project.rows("tolerant") == [(1,), (2,), (2,), (2,)]
    assert project.run("-s", "versions").refresh("versions") == "no_op"

    refused = project.run("--full-refresh", "-s", "only_new", "versions", ok=False)
    assert "as `includeExistingFiles` is false" in refused.error("only_new")
    assert "earlier versions of files (1), such as landing/old.csv" in refused.error("versions")


@pytest.mark.long
def test_a_table_can_exist_before_any_file_arrives(slow_project):
    project = slow_project
    project.models(
        with_schema=from_files("'later', schema => 'id int, day date'"),
        declared=from_files("'later'", "copy_into"),
        downstream=model("materialized_view", "select count(*) as n from {{ ref('declared') }}"),
    )
    columns = [{"name": "id", "data_type": "int"}, {"name": "day", "data_type": "date"}]
    project.describe(declared={"columns": columns})
    project.run()
    assert project.run().refresh("declared") == "no_op"
    assert project.rows("with_schema") == []
    assert project.rows("downstream") == [(0,)]

    project.write("later/a.csv", "id,day\n0100,2024-01-01\n")
    project.run()
    assert project.rows("with_schema") == project.rows("declared") == [(100, date(2024, 1, 1))]
    assert project.columns("declared") == [("id", "int"), ("day", "date")]

    for value in ("1.5", "fifty"):
        project.write("later/b.csv", f"id,day\n{value},2024-01-01\n")
        refused = project.run(ok=False)
        for name in ("with_schema", "declared"):
            assert f"later/b.csv, '{value}' in column `id` is not a valid int" in refused.error(name)


def test_a_file_that_vanishes_after_listing_is_not_recorded(slow_project, monkeypatch):
    project = slow_project
    project.write("landing/a.csv", "id\n1\n")
    flaky = project.write("landing/b.csv", "id\n2\n")
    project.models(loaded=from_files("'landing'", "copy_into"))

    def vanishing(node, sql, send):
        if sql.startswith("CREATE TEMPORARY VIEW"):
            flaky.unlink(missing_ok=True)
        return send()

    with monkeypatch.context() as patch:
        intercept(patch, vanishing)
        assert project.run().response("loaded")["files_loaded"] == 1
    project.write("landing/b.csv", "id\n2\n")
    project.run()
    assert project.rows("loaded") == [(1,), (2,)]


@pytest.mark.essential
def test_rows_that_cannot_be_rebuilt_are_protected(slow_project):
    project = slow_project
    project.write("landing/a.csv", "id\n1\n")
    project.write("landing/b.csv", "id\n2\n")
    project.source("existing", "id int", "7")
    project.models(archived=from_files("'landing'", columns="id"), existing=from_files("'landing'", "copy_into"))
    assert "adopt_existing" in project.run(ok=False).error("existing")
    project.models(existing=from_files("'landing'", "copy_into", adopt_existing=True))
    project.run("-s", "existing")
    assert project.rows("existing") == [(1,), (2,), (7,)]
    assert json.loads(project.sql("describe history $s.existing")[1][13])["lakeflow_record"]["sequence"] == 1

    assert "what others have written" in project.run("--full-refresh", "-s", "existing", ok=False).error("existing")
    project.remove("landing/a.csv")
    refused = project.run("--full-refresh", ok=False)
    assert "such as landing/a.csv" in refused.error("archived")
    assert project.rows("archived") == [(1,), (2,)]

    project.sql(
        "restore table $s.archived to version as of 0",
        "create or replace table $s.existing using delta as select 1 as id",
    )
    assert "cannot be proved" in project.run("-s", "existing", ok=False).error("existing")
    for sql in (
        from_files("'elsewhere'"),
        model("table", "select 1 as id"),
        model("materialized_view", "select 1 as id"),
    ):
        project.models(archived=sql)
        assert "such as landing/a.csv" in project.run("--full-refresh", "-s", "archived", ok=False).error("archived")
    project.models(archived=from_files("'landing'", columns="id"))
    project.run("--full-refresh", "--vars", "{lakeflow_allow_data_loss: [archived, existing]}")
    assert project.rows("archived") == project.rows("existing") == [(2,)]
    assert len(project.hidden_tables()) == 2, "the ledgers from before the full refresh are gone"
