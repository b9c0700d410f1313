"""Compaction, `vacuum` and `prune`."""

import json
import re

import pytest

from tests.support.project import expect, model, view

FILES = "select * from stream read_files('landing', format => 'csv', schema => 'id int'{})"


def file_counts(project):
    """Of each table in use, by the files on disk: Delta's own note of its latest version, or a listing."""
    own = project.location("raw").parent
    counts = {}
    for table in (*own.iterdir(), *own.with_name(f"{project.schema}__lakeflow.db").iterdir()):
        latest = max(table.glob("_delta_log/0*.crc"), default=None)
        counts[table.name] = json.loads(latest.read_text())["numFiles"] if latest else len([*table.glob("*.parquet")])
    return counts


@pytest.mark.essential
def test_small_files_are_merged_unnoticed_unless_that_is_off(project, monkeypatch):
    monkeypatch.setattr("dbt.adapters.lakeflow.update.tidying.WRITES_BETWEEN_LOOKS", 4)
    monkeypatch.setattr("dbt.adapters.lakeflow.delta.compaction._FILES_WORTH_MERGING", 3)
    stepped = FILES.format(", maxFilesPerTrigger => 1")
    project.models(
        raw=model("streaming_table", stepped),
        left=model("streaming_table", stepped, auto_optimize=False),
        total=view("select sum(id) as total from {{ ref('raw') }}", refresh_policy="incremental_strict"),
    )
    for batch in ([0], range(1, 5)):
        for number in batch:
            project.write(f"landing/{number}.csv", f"id\n{number}\n")
        outcome = project.run()
    assert (outcome.refresh("total"), project.rows("total")) == ("incremental", [(10,)])
    counts = {re.sub(r"_\d.*", "", name): count for name, count in file_counts(project).items()}
    # Each update gives the ledger one file of entries, and one of hashes.
    assert (counts["raw"], counts["raw__ledger"]) == (2, 3)
    assert (counts["left"], counts["left__ledger"]) == (5, 10)


@pytest.mark.long
def test_no_table_has_more_than_35_files_through_200_updates(project):
    marked = "stream({{ ref('raw') }}) watermark timestamp_seconds(id) as ts delay of interval 5 seconds"
    project.models(
        raw=model("streaming_table", FILES.format(""), cluster_by="id"),
        history=model(
            "apply_changes",
            "select id % 50 as k, id from stream({{ ref('raw') }})",
            **{"keys": "k", "sequence_by": "id", "stored_as_scd_type": 2},
        ),
        windows=model("streaming_table", f"select window(ts, '2 seconds') w, count(*) n from {marked} group by w"),
        groups=view("select id % 70 as g, avg(id) a from {{ ref('raw') }} group by 1", refresh_policy="incremental"),
        appended=model("incremental", "select 1 as id", incremental_strategy="append"),
    )
    project.rules(raw=[expect("positive", "id >= 0", "quarantine")])
    most, state = 0, []
    for number in range(201):
        project.write(f"landing/{number}.csv", f"id\n{number}\n{-1 - number}\n")
        outcome = project.run()
        refreshes = {outcome.refresh(name) for name in ("raw", "history", "windows", "groups")}
        assert refreshes == {"incremental" if number else "full"}
        counts = file_counts(project)
        most = max(most, *counts.values())
        assert most <= 35, (number, counts)
        state += project.sql(f"select count(*) from {project.hidden('windows__state')}")
    print(f"The most files: {most}")
    assert max(state) <= (8,)
    assert [len(project.rows(name)) for name in ("raw", "raw__quarantine", "history")] == [201] * 3
    project.assert_equals_query("groups", "select id % 70, avg(id) from $s.raw group by 1")


def test_a_lagging_reader_continues_after_vacuum(project):
    brief = {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    project.source("rows", "id int", "1")
    project.models(
        bronze=view("select max(id) as id from $s.rows", tblproperties=brief),
        silver=model("streaming_table", "select id from stream({{ ref('bronze') }}) with (readChangeFeed = true)"),
    )
    project.run()
    project.insert("rows", "2")
    project.run("-s", "bronze")

    def files():
        return len(list(project.location("bronze").rglob("*.parquet")))

    before = files()
    assert "bronze waiting: left alone until silver has read" in project.command("vacuum", "-s", "bronze")
    assert project.run().refresh("silver") == "incremental"
    assert project.rows("silver") == [(1,), (1,), (2,)]
    assert "bronze checked" in project.command("vacuum", "-s", "bronze", "--dry-run")
    assert files() == before
    assert "bronze vacuumed" in project.command("vacuum", "-s", "bronze")
    assert files() == 1 < before
    project.insert("rows", "3")
    assert project.run().refresh("silver") == "incremental"


@pytest.mark.long
@pytest.mark.through_dbt
def test_one_project_loads_while_another_fails_and_neither_prunes_the_other(project, new_project):
    silver = new_project("thrift")
    silver.write("dbt_project.yml", "{name: silver, profile: shop}")
    silver.use(schema=project.schema)
    silver.models(clean=model("streaming_table", f"select * from stream({project.schema}.raw)"))
    silver.rules(clean=[expect("small", "id < 2", "fail")])
    project.models(**dict.fromkeys(("raw", "gone", "off"), model("streaming_table", FILES.format(""))))
    for number in (1, 2):
        project.write(f"landing/{number}.csv", f"id\n{number}\n")
        project.run()
        silver.run(ok=number == 1)
    project.write("landing/3.csv", "id\n3\n")
    project.remove("models/gone.sql")
    project.models(off=model("streaming_table", FILES.format(""), enabled=False))
    assert project.run().refresh("raw") == "incremental"
    silver.rules(clean=[])
    assert silver.run().refresh("clean") == "incremental"
    assert project.rows("clean") == [(1,), (2,), (3,)]

    assert "Nothing to remove" in silver.command("prune", "--yes")
    assert "gone stays, and is yours to drop" in project.command("prune", exits=1)
    assert len(project.hidden_tables()) == 3
    assert "Removed 1 hidden table." in project.command("prune", "--yes")
    assert [name.partition("__")[0] for name in project.hidden_tables()] == ["off", "raw"]

    # A model moves to a project that has another event log.
    project.remove("models/raw.sql")
    silver.use(schema=f"{project.schema}_other")
    silver.write("macros/names.sql", f"{{% macro generate_schema_name(a, b) %}}{project.schema}{{% endmacro %}}")
    silver.models(raw=model("streaming_table", FILES.format("")))
    silver.write("landing/4.csv", "id\n4\n")
    assert silver.run("-s", "raw").refresh("raw") == "incremental"
    assert "Nothing to remove" in project.command("prune", "--yes")
