"""Seeds, dbt's own materializations and dbt's own commands, on both methods."""

import json
from datetime import date, datetime
from decimal import Decimal

from dbt.adapters.lakeflow.errors import SparkError
from tests.support.faults import intercept
from tests.support.project import model

AWKWARD_TEXT = "It's a \\ backslash,\nand a second line with ${x} and `ticks`"


def test_seed_cells_are_stored_exactly_and_an_unchanged_seed_is_left_alone(any_project):
    project = any_project
    project.write(
        "seeds/cells.csv",
        "id,text,big,at,day,exact\n"
        "1,,9007199254740993,2024-01-02T03:04:05.123456,2024-01-02,0.1234567890123456789\n"
        "2,l'été,,,,\n"
        "3,a\\tb,-1,,,2\n"
        '4,"${env:HOME}; ""q"" 100%\nnext",0,,,\n',
    )
    project.models(copied=model("streaming_table", "select id from stream({{ ref('cells') }})"))
    project.dbt("build")
    assert project.rows("cells") == [
        (
            1,
            None,
            9007199254740993,
            datetime(2024, 1, 2, 3, 4, 5, 123456),
            date(2024, 1, 2),
            Decimal("0.1234567890123456789"),
        ),
        (2, "l'été", None, None, None, None),
        (3, "a\\tb", -1, None, None, 2),
        (4, '${env:HOME}; "q" 100%\nnext', 0, None, None, None),
    ]

    again = project.dbt("build")
    assert again.refresh("copied") == "no_op"
    assert project.version("cells") == 0
    assert project.rows("copied") == [(1,), (2,), (3,), (4,)]

    project.write("seeds/cells.csv", "id\n7\n")
    project.dbt("seed")
    assert project.rows("cells") == [(7,)]


def test_dbts_own_materializations_and_commands(slow_project):
    project = slow_project
    project.source("people", "id int, site int, name string", "1, 1, 'ann'", "1, 2, 'bob'")
    project.write("landing/a.csv", "id,qty\n1,5\n")
    project.models(
        inlined=model("ephemeral", "select * from $s.people"),
        as_view=model("view", "select * from {{ ref('inlined') }}"),
        as_table=model("table", "select * from {{ ref('as_view') }}"),
        merged=model("incremental", "select * from {{ ref('inlined') }}", unique_key=["id", "site"]),
        from_files=model("table", "select id, qty from read_files('landing')"),
        streamed=model("streaming_table", "select id, qty * 2 as twice from stream read_files('landing')"),
    )
    project.write(
        "snapshots/history.sql",
        "{% snapshot history %}{{ config(unique_key=['id', 'site'], strategy='check', check_cols=['name']) }}"
        "select * from {{ ref('as_view') }}{% endsnapshot %}",
    )
    project.describe(as_table={"columns": [{"name": "id", "data_tests": ["not_null", "unique"]}]})

    project.dbt("build", "--exclude", "streamed", "--exclude-resource-type", "test")
    assert project.dbt("test", ok=False).statuses() == {"not_null_as_table_id": "pass", "unique_as_table_id": "fail"}
    project.sql("update $s.people set name = 'bea' where site = 2")
    project.dbt("build", "--exclude", "streamed", "--exclude-resource-type", "test")
    project.dbt("snapshot")

    assert project.rows("as_table") == project.rows("merged") == [(1, 1, "ann"), (1, 2, "bea")]
    assert project.version("as_table") == 1, "a table is replaced, not dropped"
    assert project.rows("from_files") == [(1, 5)]
    assert project.rows("history", "name, dbt_valid_to is null") == [("ann", True), ("bea", True), ("bob", False)]
    snapshot_columns = ["id", "site", "name", "dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to"]
    assert [name for name, _ in project.columns("history")] == snapshot_columns

    shown = project.dbt("show", "--select", "streamed")
    assert [tuple(row) for row in shown["streamed"].agate_table] == [(1, 10)]
    assert "All checks passed" in project.dbt("debug").output

    project.dbt("docs", "generate")
    catalog = json.loads((project.folder / "target/catalog.json").read_text())["nodes"]
    assert list(catalog["snapshot.shop.history"]["columns"]) == snapshot_columns
    assert catalog["model.shop.as_view"]["columns"]["name"]["type"] == "string"
    assert "model.shop.streamed" not in catalog, "showing a model must not build it"


def test_settings_and_temporary_views_stay_with_their_model(any_project):
    project = any_project
    project.source("rows", "id int, part int", "1, 1", "2, 2")
    latest = "select * from $s.rows {% if is_incremental() %} where id > 2 {% endif %}"
    with_view = "select s.id, (select n from mine) as n from stream($s.rows) s"
    project.models(
        by_part=model("incremental", latest, incremental_strategy="insert_overwrite", partition_by="part"),
        by_part_too=model("incremental", latest, incremental_strategy="insert_overwrite", partition_by="part"),
        first=model("streaming_table", with_view, pre_hook="create temporary view mine as select 1 as n"),
        second=model("streaming_table", with_view, pre_hook="create temporary view mine as select 2 as n"),
    )
    project.run()
    project.insert("rows", "3, 2")
    project.run()
    assert project.rows("by_part") == project.rows("by_part_too") == [(1, 1), (3, 2)]
    assert project.rows("first") == [(1, 1), (2, 1), (3, 1)]
    assert project.rows("second") == [(1, 2), (2, 2), (3, 2)]
    assert project.sql("set spark.sql.sources.partitionOverwriteMode")[0][1] == "STATIC"
    notes = [row[13] for table in ("by_part", "by_part_too") for row in project.sql(f"describe history $s.{table}")]
    assert notes == [None] * 4


def test_a_failing_metastore_stops_the_run(project, monkeypatch):
    project.models(kept=model("incremental", "select 1 as id"))
    project.run()
    project.insert("kept", "2")

    def failing(node, sql, send):
        if sql.startswith("SHOW TABLES"):
            raise SparkError("A table went missing during the listing.", ["TABLE_OR_VIEW_NOT_FOUND"])
        return send()

    intercept(monkeypatch, failing)
    assert "went missing" in project.run(ok=False).output
    assert project.rows("kept") == [(1,), (2,)]


def test_other_tables_in_the_schema_cost_nothing(project, monkeypatch):
    project.models(only=model("table", "select 1 as id"))
    project.run()
    project.sql("select 1")
    sent = []

    def recording(node, sql, send):
        sent.append(sql.partition("from_json")[0])
        return send()

    intercept(monkeypatch, recording)
    project.run()
    alone = list(sent)
    project.sql(*(f"create view $s.other_{n} as select 1 as id" for n in range(300)))
    sent.clear()
    project.run()
    assert sent == alone
    assert not [sql for sql in sent if "table extended in" in sql.lower()], "that form reads every table"


def test_descriptions_round_trip_and_make_no_second_commit(any_project):
    project = any_project
    project.source("rows", "id int", "1")
    docs = {"persist_docs": {"relation": True, "columns": True}}
    project.models(
        streamed=model("streaming_table", "select * from stream($s.rows)", **docs),
        viewed=model("materialized_view", "select * from $s.rows", **docs),
        plain=model("table", "select * from $s.rows", **docs),
        unstored=model("view", "select * from $s.rows", **docs),
        grown=model("incremental", "select * from $s.rows", incremental_strategy="append", **docs),
    )
    described = {"description": AWKWARD_TEXT, "columns": [{"name": "id", "description": AWKWARD_TEXT + "!"}]}
    names = ("streamed", "viewed", "seeded", "grown", "plain", "unstored")
    project.describe(**{name: described for name in names if name != "seeded"})
    project.write("seeds/seeded.csv", "id\n1\n")
    project.write("seeds/schema.yml", json.dumps({"seeds": [{"name": "seeded", "config": docs, **described}]}))
    project.dbt("build")
    for name in names:
        about = project.sql(f"describe table extended $s.{name}")
        assert about[0][2] == AWKWARD_TEXT + "!"
        assert [row[1] for row in about if row[0] == "Comment"] == [AWKWARD_TEXT]
    before = {name: project.version(name) for name in names[:4]}
    assert project.dbt("build", "--select", *before).refresh("viewed") == "no_op"
    commits = {name: project.version(name) - version for name, version in before.items()}
    assert commits == {"streamed": 0, "viewed": 0, "seeded": 0, "grown": 1}, "only the appended row"


def test_a_table_can_have_any_column_names(project):
    project.models(
        spaced=model("table", "select 1 as `Order ID`"),
        copied=model("table", "select 'x' as _change_type"),
        merged=model("incremental", "select 1 as id, 2 as `Order ID`", unique_key="id", file_format="DELTA"),
        follower=model("materialized_view", "select * from {{ ref('merged') }}"),
    )
    project.run()
    assert project.run("-s", "merged+").refresh("follower") == "incremental"
    assert project.rows("merged") == [(1, 2)]
    assert project.columns("spaced") == [("Order ID", "int")]
    assert project.rows("copied") == [("x",)]


def test_a_view_too_long_for_the_local_metastore_is_refused_in_words(project):
    project.models(lengthy=model("view", f"select '{'x' * 33_000}' as letters"))
    assert "no view of over 32,700 characters" in project.run(ok=False).error("lengthy")
