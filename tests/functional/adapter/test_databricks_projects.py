"""What a project written for dbt-databricks brings."""

import shutil
from datetime import date

import pytest
import yaml

from tests.support.paths import FIXTURES
from tests.support.project import expect, model, view

DOCUMENT = '{"Owner": "amy", "zip code": 94025, "store": {"fruit": [{"kg": 8}, {"kg": 9}], "none": null}}'
PATHS = {
    "raw:owner": "amy",
    "raw:['owner']": None,
    "raw:`zip code`::int": 94025,
    "t.raw:STORE.fruit[1].KG": "9",
    "raw:store.fruit[*].kg": "[8,9]",
    "raw:store:fruit[0]": '{"kg":8}',
    "raw:store.none is null": True,
    "cast(binary(raw) as string):Owner": "amy",
    "upper((raw:store):fruit[0].kg)": "8",
    "typeof(v:Owner)": "variant",
    "v:store.fruit[0].kg::int + raw:store.fruit[0].kg::int": 16,
    "typeof(cast(null as struct<raw: int>))": "struct<raw:int>",
    "iff(charindex('m', raw:Owner) = 2, 'iff(a:b);)', '')": "iff(a:b);)",
    "raw:Owner?::int": None,
    "getdate() = now()": True,
}


def test_databricks_sql_is_translated(any_project):
    any_project.sql(f"create view $s.t as select raw, parse_json(raw) v from values ('{DOCUMENT}') as t(raw)")
    items = ", ".join(f"{expression} as c{number}" for number, expression in enumerate(PATHS))
    any_project.models(paths=f"select {items}, raw:store.fruit[0].kg::int from $s.t;")
    any_project.run()
    assert dict(zip([*PATHS, "kg"], *any_project.rows("paths"), strict=True)) == {**PATHS, "kg": 8}
    assert any_project.columns("paths")[-1] == ("kg", "int")


@pytest.mark.essential
def test_a_databricks_project_builds_with_only_its_profile_changed(project):
    shutil.copytree(FIXTURES / "databricks_project", project.folder, dirs_exist_ok=True)
    project.use(paths={"/Volumes/main/raw": "landing"})
    first = project.dbt("build")
    assert first.output.count("need Databricks") == 1
    assert "no effect here: databricks_compute, databricks_tags, query_tags, schedule." in first.output
    assert first.output.count("has no GRANT") == 1
    assert project.rows("revenue") == [("app", 1, 40), ("web", 2, 30)]
    assert project.rows("countries") == [("FR", "France"), ("NO", "Norway")]

    models = ("orders_raw", "orders", "revenue")
    versions, second = [project.version(name) for name in models], project.dbt("build", "--exclude", "countries")
    assert {second.refresh(name) for name in models} == {"no_op"}
    assert [project.version(name) for name in models] == versions

    project.write("landing/orders/2.json", '{"id": 4, "amount": 5, "payload": "{\\"channel\\": \\"app\\"}"}')
    third = project.run("--select", "+revenue")
    assert {third.refresh(name) for name in models} == {"incremental"}
    assert project.rows("revenue") == [("app", 2, 45), ("web", 2, 30)]


STORED = "(1, 'a', 'old'), (2, 'a', 'old'), (2, 'b', 'old'), (null, 'c', 'old')"
NEW = "(2, 'a', 'new'), (null, 'd', 'new'), (3, 'a', 'new')"
OLD_ROWS, NEW_ROWS = "1a- 2a- 2b- 0c-", "2a+ 0d+ 3a+"
KEYED = {"unique_key": "id"}
STRATEGIES = {
    "merged": (KEYED, "1a- 2a+ 2a+ 0d+ 3a+"),
    "keyless": ({}, f"{OLD_ROWS} {NEW_ROWS}"),
    "some_columns": ({**KEYED, "merge_update_columns": ["age"], "skip_not_matched_step": True}, "1a- 2a+ 2b+ 0c+"),
    "conditional": (
        {
            **{"unique_key": ["id"], "source_alias": "s", "target_alias": "t"},
            **{"matched_condition": "t.part = 'b'", "not_matched_condition": "s.id > 3"},
            **{"not_matched_by_source_action": "delete", "not_matched_by_source_condition": "t.id = 1"},
        },
        "2a- 2a+ 0c-",
    ),
    "overwritten": ({"incremental_strategy": "insert_overwrite"}, NEW_ROWS),
    "by_partition": ({"incremental_strategy": "insert_overwrite", "partition_by": "part"}, f"2b- 0c- {NEW_ROWS}"),
    "by_cluster": ({"incremental_strategy": "insert_overwrite", "liquid_clustered_by": "part"}, f"2b- 0c- {NEW_ROWS}"),
    "replaced": (
        {"incremental_strategy": "replace_where", "incremental_predicates": ["part in ('a', 'd')"]},
        f"2b- 0c- {NEW_ROWS}",
    ),
    "by_expression": (
        {"incremental_strategy": "replace_where", "incremental_predicates": "upper(part) in ('A', 'D')"},
        f"2b- 0c- {NEW_ROWS}",
    ),
    "deleted_first": ({"incremental_strategy": "delete+insert", **KEYED}, f"1a- {NEW_ROWS}"),
    "own": ({"incremental_strategy": "newest_only"}, f"{OLD_ROWS} 3a+"),
}


@pytest.mark.long
def test_each_incremental_strategy_is_one_commit(project):
    project.write(
        "macros/own.sql",
        "{% macro get_incremental_newest_only_sql(a) %}"
        "insert into {{ a.target_relation }} by name select * from {{ a.temp_relation }} where id = 3{% endmacro %}",
    )
    # The columns come in another order the second time.
    sql = f"""{{% if is_incremental() %}} select age, part, id from values {NEW}
        {{% else %}} select * from values {STORED} {{% endif %}} as t(id, part, age)"""
    project.models(
        **{name: model("incremental", sql, skip_optimize=True, **config) for name, (config, _) in STRATEGIES.items()}
    )
    project.run()
    before = {name: project.version(name) for name in STRATEGIES}
    project.run()
    for name, (_, expected) in STRATEGIES.items():
        rows = [f"{id_ or 0}{part}{'+' if age == 'new' else '-'}" for id_, part, age in project.rows(name)]
        assert (name, sorted(rows), project.version(name)) == (name, sorted(expected.split()), before[name] + 1)


@pytest.mark.long
def test_schema_changes_batches_and_zorder(project):
    changing = "select 1 as id, {{ '2L as n, 3 as added' if is_incremental() else '2 as n, 4 as removed' }}"
    syncs, widens = {"on_schema_change": "sync_all_columns"}, {"delta.enableTypeWidening": "true"}
    batches = {"incremental_strategy": "microbatch", "event_time": "day", "batch_size": "day", "begin": "2024-01-01"}
    project.models(
        synced=model("incremental", changing, unique_key="id", tblproperties=widens, **syncs),
        narrow=model("incremental", changing, **syncs),
        evolved=model("incremental", changing, unique_key="id", merge_with_schema_evolution=True),
        days=model("view", "select date'2024-01-01' + {{ var('n', 0) }} as day, 1 as n", event_time="day"),
        batched=model("incremental", "select * from {{ ref('days') }}", **batches),
        ordered=model("table", "select id, -id as other from range(0, 10, 1, 2)", zorder=["id", "other"]),
    )
    project.run("--event-time-start", "2024-01-01", "--event-time-end", "2024-01-02")
    second = project.run(
        "--event-time-start", "2024-01-01", "--event-time-end", "2024-01-03", "--vars", "n: 1", ok=False
    )
    assert project.columns("synced") == [("id", "int"), ("n", "bigint"), ("added", "int")]
    assert "cannot change the column `n` to bigint" in second.error("narrow")
    assert (project.rows("narrow"), project.rows("evolved")) == ([(1, 2, 4)], [(1, 2, 4, 3)])
    assert project.rows("batched") == [(date(2024, 1, 2), 1)]
    assert "other" in str(project.sql("describe history $s.ordered limit 1")[0][5])


def test_what_would_expose_rows_is_refused(project):
    project.models(
        filtered=view("select 1 as id", row_filter={"function": "f", "columns": ["id"]}), masked="select 1 id"
    )
    project.describe(masked={"columns": [{"name": "id", "column_mask": {"function": "f"}}]})
    outcome = project.run(ok=False)
    assert "cannot enforce `row_filter`" in outcome.error("filtered")
    assert "cannot enforce `column_mask`" in outcome.error("masked")
    assert project.sql("show tables in $s") == []


def test_constraints_under_meta_are_enforced(project):
    meta = {"constraints": [{"name": "positive", "condition": "iff(id > 0, true, false)"}]}
    config = {"persist_constraints": True, "meta": meta}
    project.models(
        plain=model("table", "select 0 as id", **config), kept=view("select int(null) as n, 1 as id", **config)
    )
    project.describe(kept={"columns": [{"name": "n", "meta": {"constraint": "not_null"}}]})
    outcome = project.run(ok=False)
    assert ("positive" in outcome.error("plain"), "n_not_null" in outcome.error("kept")) == (True, True)


@pytest.mark.long
def test_databricks_copy_into_loads_each_file_once(project):
    def copy(folder, ok=True, **more):
        arguments = {"target_table": "people", "source": folder, "file_format": "csv", **more}
        return project.dbt("run-operation", "databricks_copy_into", "--args", yaml.safe_dump(arguments), ok=ok).output

    project.write("a/1.csv", "id,name\n1,ann\n")
    project.write("b/1.csv", "2\n")
    headed = {"format_options": {"header": "true"}}
    assert "no Delta table" in copy("a", ok=False)
    project.models(people=model("table", "select 0 as id, 'zed' as name", tblproperties={"owner.team": "x"}))
    project.run()
    assert "validated 1 row" in copy("a", validate="10 ROWS", **headed)
    assert "+1 row" in copy("a", **headed)
    assert "edited" not in copy("b", expression_list="_c0::int as id")
    assert "no_op" in copy("a", **headed)
    project.write("b/1.csv", "2\n3\n")
    assert "changed are not loaded" in copy("b", expression_list="_c0::int as id")
    assert "could be loaded twice" in copy("a/1.csv", ok=False, **headed)
    assert project.rows("people") == [(0, "zed"), (1, "ann"), (2, None)]
    assert ("owner.team", "x") in project.sql("show tblproperties $s.people")

    project.run()
    copy("a", **headed)
    assert project.rows("people") == [(0, "zed"), (1, "ann")]
    project.remove("models/people.sql")
    assert "Nothing to remove" in project.command("prune", "--yes")


def test_a_packages_macros_dispatch_to_their_spark_versions(project):
    def macro(name, *prefixes):
        dispatcher = f"{{% macro {name}() %}}{{{{ adapter.dispatch('{name}', 'kit')() }}}}{{% endmacro %}}"
        return dispatcher + "".join(f"{{% macro {each}__{name}() %}}'{each}'{{% endmacro %}}" for each in prefixes)

    project.write("dbt_packages/kit/dbt_project.yml", "name: kit")
    project.write("dbt_packages/kit/macros/m.sql", macro("a", "default", "spark") + macro("b", "default", "databricks"))
    project.models(picked="select {{ kit.a() }} as a, {{ kit.b() }} as b")
    project.run()
    assert project.rows("picked") == [("spark", "databricks")]


def test_date_macros_keep_fractions_count_boundaries_and_stay_incremental(project):
    project.source("times", "at timestamp", "timestamp '2024-01-07 10:00:00.25'")
    later = """{{ dbt.dateadd("minute", 30, "at") }}"""
    tomorrow = """{{ dbt.dateadd("day", 1, "at") }}"""
    items = f"""string({later}) later, {{{{ dbt.datediff("at", "'2024-01-07 10:30:00'", "hour") }}}} hours, """
    items += f"""string({tomorrow}) tomorrow, {{{{ dbt.datediff("at", "'2024-01-08'", "week") }}}} weeks"""
    project.models(dated=model("materialized_view", f"select {items} from $s.times", refresh_policy="incremental"))
    project.run()
    project.insert("times", "timestamp '2024-01-08 09:59:00'")
    assert project.run().refresh("dated") == "incremental"
    assert project.rows("dated") == [
        ("2024-01-07 10:30:00.25", 0, "2024-01-08 10:00:00.25", 1),
        ("2024-01-08 10:29:00", -23, "2024-01-09 09:59:00", 0),
    ]


PYTHON = """
from pyspark.sql import functions

def model(dbt, session):
    dbt.config(materialized="{}", unique_key="id")
    doubled = functions.udf(lambda number: number * 2, "long")
    rows = dbt.ref("numbers").withColumn("twice", doubled(functions.col("id")))
    return rows.withColumn("twice", -rows.twice).where("id > 1") if dbt.is_incremental else rows
"""


def test_python_models(any_project):
    project = any_project
    project.models(numbers="select id from range(3)")
    project.write("models/judged.py", PYTHON.format("table"))
    project.write("models/merged.py", PYTHON.format("incremental"))
    project.write("models/broken.py", "def model(dbt, session):\n    return session.sql('select nothing')\n")
    project.write("models/divided.py", PYTHON.format("table").replace("number * 2", "number // 0"))
    project.write("models/apart.py", "def model(dbt, session):\n    return session.newSession().range(1)\n")
    project.rules(judged=[expect("positive", "twice > 0", "quarantine")])
    outcome = project.run(ok=False)
    if project.output.get("method") == "thrift":
        assert "Thrift carries only SQL" in outcome.error("judged")
        return
    assert "Line 2 of models/broken.py raised AnalysisException: [UNRESOLVED_COLUMN" in outcome.error("broken")
    assert "ZeroDivisionError" in outcome.error("divided").splitlines()[1]
    assert (project.rows("judged"), project.rows("judged__quarantine", "id")) == ([(1, 2), (2, 4)], [(0,)])
    if project.output.get("method") == "connect":
        assert "`newSession` is not supported in Spark Connect" in outcome.error("apart")
    else:
        assert project.rows("apart") == [(0,)]
    project.run("--select", "merged")
    assert project.rows("merged") == [(0, 0), (1, 2), (2, -4)]
