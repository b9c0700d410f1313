"""A model means what its query means to Spark, however the adapter rewrites it."""

import pytest

from tests.support.faults import intercept
from tests.support.project import expect, model, view

SOURCE = "$s.facts"
STRICT = {"refresh_policy": "incremental_strict"}


def stream(sql, **config):
    return model("streaming_table", sql, **config)


def test_views_and_streams_keep_padding_operators_and_letter_case(project):
    project.source("facts", "id int, country char(3), code varchar(4), flags int, n int, m map<string, int>")
    project.insert("facts", "1, 'US', 'a', 5, 10, map('A', 1, 'a', 20)", "2, 'DEU', 'b', 4, 7, map('A', 2)")
    totals = f"select country, sum(n) total from {SOURCE} group by country"
    queries = {
        "padded": f"with t as ({totals}) select total from t where country = 'US'",
        "padded_in": f"select * from (select distinct country, code from {SOURCE}) where country in ('US', 'x')",
        "shifted": f"select flags & 1 << 2 as bit, flags >>> 1 | 8 as other, count(*) n from {SOURCE} group by all",
        "regrouped": f"select flags & id << 1 as bit, count(*) n from {SOURCE} group by flags, id, flags & id",
        "structs": f"select to_json(struct(n = 10, id)) as text, count(*) n from {SOURCE} group by 1",
        "cased": f"select sum(m.A) upper, sum(m.a) lower from {SOURCE}",
    }
    both = f"select country from {SOURCE} union all select 'US' from {SOURCE}"
    mixed = f"select count(*) n from ({both}) where country = 'US'"
    cubed = f"select country, count(*) n from {SOURCE} group by cube(country) having country = 'US'"
    distinct = "select distinct flags & 1 << 2 as bit, to_json(struct(n = 10)) as text from {}"
    events = f"select country, code, id from stream({SOURCE})"
    project.models(
        **{name: view(sql, **STRICT) for name, sql in queries.items()},
        mixed=view(mixed),
        cubed=view(cubed),
        once=stream(distinct.format(f"stream({SOURCE})")),
        latest=model("apply_changes", events, keys="country", sequence_by="id"),
        history=model("apply_changes", events, keys="code", sequence_by="id", stored_as_scd_type=2),
    )
    project.run()
    project.insert("facts", "3, 'US', 'a', 1, 10, map('a', 3)", "0, 'US', 'c', 6, 1, map('A', 4, 'a', 5)")
    outcome = project.run()
    assert {outcome.refresh(name) for name in (*queries, "latest", "history")} == {"incremental"}
    assert all("char(n)" in outcome.response(name)["reason"] for name in ("mixed", "cubed"))
    for name, sql in {**queries, "mixed": mixed, "cubed": cubed, "once": distinct.format(SOURCE)}.items():
        project.assert_equals_query(name, sql)
    assert (project.rows("padded"), project.rows("cased")) == ([(21,)], [(7, 28)])
    assert project.rows("latest", "country, id") == [("DEU", 2), ("US ", 3)]
    assert project.rows("history", "code, __START_AT") == [("a", 1), ("a", 3), ("b", 2), ("c", 0)]


def test_a_merge_on_a_padded_key_finds_its_row_and_takes_new_columns(project):
    project.source("facts", "k char(3), n int, s struct<a: int>", "'US', 1, struct(1)")
    latest = f"select * from {SOURCE} qualify n = max(n) over (partition by k)"
    project.models(
        applied=model("apply_changes", f"select * from stream({SOURCE})", keys="k", sequence_by="n"),
        merged=model("incremental", latest, unique_key="k", merge_with_schema_evolution=True),
        replaced=model("incremental", latest, unique_key="k", incremental_strategy="delete+insert"),
    )
    snapshot = "{name: kept, relation: ref('replaced'), config: {unique_key: k, strategy: check, check_cols: [n]}}"
    project.write("snapshots/kept.yml", f"snapshots: [{snapshot}]")
    project.dbt("build")
    project.sql(f"alter table {SOURCE} add columns (s.b int, extra int)")
    project.insert("facts", "'US', 2, struct(2, 3), 4")
    project.models(replaced=model("incremental", latest.replace("*", "k, n, struct(1 as a) as s"), unique_key="k"))
    project.dbt("build")
    assert project.rows("applied", "k, s.b, extra") == project.rows("merged", "k, s.b, extra") == [("US ", 3, 4)]
    assert project.rows("kept", "k, n, dbt_valid_to is null") == [("US ", 1, False), ("US ", 2, True)]


def test_a_view_follows_the_clock_in_a_string_and_a_variable(project):
    project.source("facts", "ts timestamp, label string", "now() - interval 1 day, 'today'")
    project.source("bounds", "n int", "1")
    declare = ["declare variable least_rows int", "set variable least_rows = (select max(n) from $s.bounds)"]
    queries = {
        "compared": f"select label from {SOURCE} where ts <= 'now'",
        "called": f"select label from {SOURCE} where ts < to_timestamp('NOW')",
        "dated": f"select label from {SOURCE} where date(ts) >= 'yesterday'",
    }
    project.models(
        **{name: view(sql) for name, sql in queries.items()},
        text=view(f"select 'now' as word from {SOURCE} where label = 'today'", **STRICT),
        varied=view(f"select least_rows as n from {SOURCE}", pre_hook=declare),
    )
    project.run()
    project.insert("bounds", "5")
    outcome = project.run()
    assert {outcome.refresh(name) for name in queries} == {"full"}
    assert "the time 'now'" in outcome.response("compared")["reason"]
    assert (outcome.refresh("text"), project.rows("varied")) == ("no_op", [(5,)])


def test_a_view_follows_a_setting_that_changes_its_result(project):
    project.source("facts", "m map<int, int>", "null")
    sizes, ansi = f"select size(m) as n from {SOURCE}", {"spark.sql.ansi.enabled": False}
    project.models(sized=view(sizes, spark_conf=ansi | {"spark.sql.legacy.sizeOfNull": True}))
    project.run()
    assert project.rows("sized") == [(-1,)]
    project.models(sized=view(sizes, spark_conf=ansi | {"spark.sql.legacy.sizeOfNull": False}))
    project.run()
    assert project.rows("sized") == [(None,)]


def test_empty_text_is_never_stored_as_null_in_a_partition_column(project):
    project.source("facts", "id int, k string", "1, 'a'")
    rows, new = f"select * from {SOURCE}", f"select * from stream({SOURCE})"
    models = {
        "appended": stream(new, partition_by="k"),
        "keyed": model("apply_changes", new, keys="k", sequence_by="id", partition_by="k"),
        "viewed": view(rows, partition_by="k", refresh_policy="incremental"),
        "stamped": view(rows.replace("*", "*, now() as at"), partition_by="k", refresh_policy="incremental"),
        "whole": model("table", rows, partition_by="k"),
        "merged": model("incremental", rows, partition_by="k", unique_key="id"),
    }
    project.models(**models)
    project.run()
    project.insert("facts", "2, ''")
    project.models(first=stream(new, partition_by="k"))
    outcome = project.run(ok=False)
    for name in (*models, "first"):
        assert "The partition column `k` has an empty value" in outcome.error(name)
    assert [project.rows(name, "id") for name in models] == [[(1,)]] * len(models)

    project.models(appended=stream(new.replace("*", "id, nullif(k, '') as k"), partition_by="k"))
    project.run("-s", "appended")
    assert project.rows("appended") == [(1, "a"), (2, None)]


@pytest.mark.parametrize("columns", ["*", "*, now() as at"])
def test_a_refresh_looks_for_empty_partitions_without_running_the_whole_query(project, monkeypatch, columns):
    project.source("facts", "id int, k string", "1, 'a'")
    project.models(viewed=view(f"select {columns} from {SOURCE}", partition_by="k", refresh_policy="incremental"))
    project.run()
    project.insert("facts", "2, 'b'")
    sent = []
    intercept(monkeypatch, lambda node, statement, send: sent.append(statement) or send())
    assert project.run().refresh("viewed") == "incremental"
    (check,) = [statement for statement in sent if "length(`k`) = 0" in statement]
    assert "table_changes" in check


def test_spark_says_which_function_is_an_aggregate(project):
    project.source("facts", "x double, ts timestamp", "1, '2024-01-01 00:00:10'", "3, '2024-01-01 00:00:20'")
    project.sql(
        "create function $s.clean_agg_code(x double) returns double return x * 2",
        "create function $s.middle as 'org.apache.hadoop.hive.ql.udf.generic.GenericUDAFAverage'",
    )
    marked = f"stream({SOURCE}) watermark ts delay of interval 0 seconds"
    project.models(
        cleaned=stream(f"select $s.clean_agg_code(x) as x from stream({SOURCE})"),
        overall=stream(f"select $s.middle(x) as x from stream({SOURCE})"),
        by_minute=stream(f"select $s.middle(x) as x from {marked} group by window(ts, '1 minute')"),
    )
    project.run()
    project.insert("facts", "8, '2024-01-01 00:05:00'")
    assert project.run().response("cleaned")["technique"] == "append"
    assert project.rows("cleaned") == [(2,), (6,), (16,)]
    assert (project.rows("overall"), project.rows("by_minute")) == ([(4,)], [(2,)])


def test_the_configs_of_an_incremental_model_are_honoured_or_refused(project):
    project.source("facts", "id int", "1")
    new = f"select * from stream({SOURCE})"
    refused = {
        "asks": (stream(new + " {% if is_incremental() %} where id > 0 {% endif %}"), "Remove that block"),
        "keyed": (stream(new, unique_key="id"), "make it apply_changes"),
        "replacing": (stream(new, incremental_strategy="insert_overwrite"), "Set it to append"),
        "ignoring": (stream(new, on_schema_change="ignore"), "Set it to append_new_columns"),
    }
    project.models(
        **{name: sql for name, (sql, _) in refused.items()},
        fixed=stream(new, on_schema_change="fail", incremental_strategy="merge"),
        sorted=stream(new, zorder="id"),
        ruled=model("table", "select id from range(0, 9, 1, 3)", zorder="id"),
    )
    project.rules(ruled=[expect("small", "id < 9", "drop")])
    outcome = project.run(ok=False)
    assert [name for name, (_, advice) in refused.items() if advice not in outcome.error(name)] == []
    for name in ("sorted", "ruled"):
        assert "OPTIMIZE" in [row[4] for row in project.sql(f"describe history $s.{name}")]

    project.sql(f"alter table {SOURCE} add column extra int")
    project.insert("facts", "2, 2")
    assert "`extra` is new" in project.run("-s", "fixed", ok=False).error("fixed")


@pytest.mark.parametrize("command", ["run", "test"])
def test_a_stream_with_options_can_read_an_ephemeral_model(project, command):
    project.source("facts", "id int", "1")
    project.models(
        eph=model("ephemeral", f"select id from {SOURCE}"),
        raw=stream(f"select id from stream({SOURCE})"),
        skips=stream("select id from stream({{ ref('eph') }}) with (skipChangeCommits = true)"),
        tested=stream("-- with a comment\nselect id from stream({{ ref('raw') }}) WITH(maxFilesPerTrigger = 5)"),
    )
    if command == "run":
        project.run("-s", "skips")
        assert project.rows("skips") == [(1,)]
        return
    given = "[{input: ref('raw'), format: sql, rows: select 7 as id}]"
    expected = "{format: sql, rows: select 7 as id}"
    project.write(
        "models/unit.yml", f"unit_tests: [{{name: passes, model: tested, given: {given}, expect: {expected}}}]"
    )
    assert project.dbt("test").statuses() == {"passes": "pass"}


def test_packages_take_their_branch_for_spark(project):
    project.write(
        "macros/kept.sql",
        """
        {% macro one() %}{{ adapter.dispatch('one')() }}{% endmacro %}
        {% macro two() %}{{ adapter.dispatch('two')() }}{% endmacro %}
        {% macro default__one() %}default{% endmacro %}{% macro databricks__one() %}databricks{% endmacro %}
        {% macro spark__two() %}spark{% endmacro %}{% macro databricks__two() %}databricks{% endmacro %}""",
    )
    tests = (
        "target.type in ('spark', 'databricks')",
        "target.type not in ['postgres', 'databricks']",
        "target.type == 'lakeflow' and not target.type != 'spark'",
        "{'spark': true}.get(target.type)",
    )
    items = [f"{{{{ {test} }}}} as test{number}" for number, test in enumerate(tests)]
    items += [f"'{{{{ {name}() }}}}' as {name}" for name in ("one", "two")]
    config = "{{ config(alias='for_spark' if target.type in ['spark'] else 'for_others') }}"
    project.models(chosen=f"{config} select {', '.join(items)}")
    project.run()
    assert project.rows("for_spark") == [(True, True, True, True, "databricks", "spark")]
