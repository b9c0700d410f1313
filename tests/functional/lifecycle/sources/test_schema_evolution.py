"""What a stream of files does with columns and values that it has not seen before."""

from decimal import Decimal

import pytest

from tests.support.files import deliver, from_files, parquet, rescued, write_parquet
from tests.support.project import expect


@pytest.mark.essential
def test_each_evolution_mode(slow_project):
    project = slow_project
    project.write("landing/1.json", '{"id": 1, "at": {"city": "a"}}\n')
    modes = {"adding": "addNewColumns", "rescuing": "rescue", "failing": "failOnNewColumns", "ignoring": "none"}
    project.models(**{name: from_files(f"'landing', schemaEvolutionMode => '{mode}'") for name, mode in modes.items()})
    project.run()
    project.write("landing/2.json", '{"new one": "x", "id": 2, "at": {"area": 7, "city": "b"}}\n')
    second = project.run(ok=False)

    assert second.refresh("adding") == "incremental"
    assert project.rows("adding", "id, at.*, `new one`, _rescued_data") == [
        (1, "a", None, None, None),
        (2, "b", 7, "x", None),
    ]
    assert rescued(project.rows("rescuing", "id, at.*, _rescued_data")) == [
        (1, "a", None),
        (2, "b", {"at": '{"area":7,"city":"b"}', "new one": "x"}),
    ]
    assert project.columns("ignoring") == [("id", "bigint"), ("at", "struct<city:string>")]
    assert project.rows("ignoring", "id, at.*") == [(1, "a"), (2, "b")]
    assert "landing/2.json adds the column `new one`" in second.error("failing")

    hints = "schemaHints => '`new one` string, at.area int'"
    project.models(failing=from_files(f"'landing', schemaEvolutionMode => 'failOnNewColumns', {hints}"))
    project.run("-s", "failing")
    assert project.rows("failing", "id, at.area, `new one`") == [(1, None, None), (2, 7, "x")]


@pytest.mark.long
def test_the_mode_that_asks_for_widening_still_widens(slow_project):
    project = slow_project
    write_parquet(project, "parquet/1.parquet", "select 1 as id, [{'n': 1}] as items")
    project.write("csv/1.csv", "qty\n1\n")
    widening = "schemaEvolutionMode => 'addNewColumnsWithTypeWidening'"
    project.models(typed=from_files(f"'parquet', {widening}"), texts=from_files(f"'csv', {widening}"))
    project.rules(typed=[expect("small", "id < 6000000000 and id > 1", "quarantine")])
    project.run()
    write_parquet(project, "parquet/2.parquet", "select 5000000000 as id, [{'m': 2, 'n': 5000000000}] as items")
    project.write("csv/2.csv", "qty\n1.5\n")
    project.run()
    assert project.columns("typed")[:2] == [("id", "bigint"), ("items", "array<struct<n:bigint,m:int>>")]
    assert project.rows("typed", "id, items[0].n, items[0].m") == [(5_000_000_000, 5_000_000_000, 2)]
    assert project.rows("typed__quarantine", "id") == [(1,)]
    assert project.rows("texts") == [(1, None), (Decimal("1.5"), None)]


def test_values_that_do_not_fit_are_rescued_and_counted(slow_project):
    project = slow_project
    project.write("csv/1.csv", "id,qty\n1,5\n")
    project.write("json/1.json", '{"id": 1, "at": {"n": 1}}\n')
    project.models(from_csv=from_files("'csv'"), from_json=from_files("'json'", columns="id, at.n, _rescued_data"))
    project.models(held_back=from_files("'csv'"))
    project.rules(held_back=[expect("whole", "_rescued_data is null", "quarantine")])
    project.run()
    project.write("csv/2.csv", "id,qty,note\n2,fifty,a\n3,007,b\n4,6,c,extra\n5,7,d\n")
    project.write("json/2.json", '{"id": 2, "at": {"n": "x"}}\n{"id": 3} 4\n{"id": 5, "at')
    second = project.run()
    assert rescued(project.rows("from_csv", "id, qty, note, _rescued_data")) == [
        (1, 5, None, None),
        (2, None, "a", {"qty": "fifty"}),
        (3, None, "b", {"qty": "007"}),
        (4, 6, "c", {"_corrupt_record": "4,6,c,extra"}),
        (5, 7, "d", None),
    ]
    assert rescued(project.rows("from_json")) == [
        (None, None, {"_corrupt_record": '{"id": 3} 4'}),
        (None, None, {"_corrupt_record": '{"id": 5, "at'}),
        (1, 1, None),
        (2, None, {"at": '{"n":"x"}'}),
    ]
    assert second.response("from_csv")["rows_rescued"] == second.response("from_json")["rows_rescued"] == 3
    assert "from_csv: Rows with values that do not fit" in second.output
    assert "csv/2.csv" in second.output
    for table, file in (
        ("from_csv", "csv/2.csv"),
        ("from_json", "json/2.json"),
        ("held_back__quarantine", "csv/2.csv"),
    ):
        paths = project.rows(table, "get_json_object(_rescued_data, '$._file_path')")
        assert [path.endswith(file) for (path,) in paths if path] == [True] * 3
    assert rescued(project.rows("held_back__quarantine", "id, _rescued_data"))[0] == (2, {"qty": "fifty"})


def test_a_parquet_column_of_nulls_is_kept_until_a_later_file_fills_it(project):
    """Spark 4.1 reads such a column as VOID, and the others as INT."""
    project.models(loaded=from_files("'landing', format => 'parquet'", columns="* except (_rescued_data)"))
    deliver(project, {"landing/1.parquet": parquet(id=[1], amount=[None])})
    project.run()
    assert project.rows("loaded") == [(1, None)]
    deliver(
        project, {"landing/2.parquet": parquet(id=[2], amount=[7]), "landing/3.parquet": parquet(id=[3], amount=[None])}
    )
    project.run()
    assert project.rows("loaded") == [(1, None), (2, 7), (3, None)]
