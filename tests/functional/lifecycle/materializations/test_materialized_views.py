"""`materialized_view`, against its own query as Spark computes it."""

import pyspark
import pytest

from dbt.adapters.lakeflow.materializations.materialized_view import view as views
from tests.support.project import expect, model, view

SALES = "id int, region string, qty int, price decimal(12,2), fee decimal(6,2), weight double, note string"
INCREMENTAL = {
    "filtered": (
        r"select id, qty * 2 as twice, twice + 1 as more, note rlike '\\d' as digit, 'it''s' as text "
        "from $s.sales where qty > 1",
        "row_based",
    ),
    "joined": (
        "select s.* except (weight), r.name from $s.sales s join $s.regions r on s.region = r.region",
        "row_based",
    ),
    "self_joined": (
        "with s as (select region, qty from $s.sales) select * from s join s b(region, other) using (region)",
        "row_based",
    ),
    "unioned": ("select price as x from $s.sales union all select length(name) from $s.regions", "row_based"),
    "counted": (
        "select count(*) as n, region, count(qty) m, sum(qty) t from $s.sales group by region",
        "group_aggregate",
    ),
    "averaged": (
        "select upper(name) as name, sum(price) as total, avg(price) as mean, avg(qty) as mean_qty, avg(fee) as fee, "
        "sum(qty) filter (where price > 2) / count(*) as share "
        "from $s.sales join $s.regions using (region) group by all having count(*) > 1",
        "group_aggregate",
    ),
    "ungrouped": ("select count(*) as n, count(qty) as m, sum(qty) as total from $s.sales", "group_aggregate"),
    "floats": (
        "select region, sum(weight) as weight, max(qty) as most, count(distinct note) as notes "
        "from $s.sales group by 1",
        "generic_aggregate",
    ),
    "ranked": (
        "select id, region, sum(qty) over w as running from $s.sales window w as (partition by region order by id)",
        "window_function",
    ),
    "top_three": (
        "select region, qty from $s.sales left join $s.regions using (region) "
        "where region not in (select region from $s.regions where name = 'West') order by qty desc, 1 limit 3",
        "top_n",
    ),
}
CHANGES = [
    [
        "insert into $s.sales values (7, 'n', 2, 1.01, 0.01, 1, 'a'), (7, 'n', 2, 1.01, 0.01, 1, 'a'), "
        "(8, 'w', null, null, null, null, null), (9, null, 4, -3.33, -0.07, 2, 'b')",
        "insert into $s.regions values ('w', 'West'), ('s', 'South again')",
    ],
    [
        "delete from $s.sales where id in (1, 4)",
        "update $s.sales set region = 'w', qty = qty + 1 where id in (3, 9)",
        "update $s.sales set qty = null, price = null where region = 's'",
        "update $s.regions set name = 'Far north' where region = 'n'",
    ],
    ["delete from $s.sales"],
]


@pytest.mark.essential
def test_views_stay_equal_to_their_queries_incrementally(slow_project):
    project = slow_project
    project.source(
        "sales",
        SALES,
        "1, 'n', 2, 1.01, 0.01, 1e16, 'a'",
        "2, 'n', 2, 1.01, 0.02, 1, 'a1'",
        "3, 'n', 3, 10.00, 0.02, null, null",
        "4, 's', 5, 2.50, null, 0.5, 'b'",
        "5, 's', null, 2.55, 1.00, 0.25, 'b'",
        "6, null, 1, null, 1.00, 4, 'c'",
    )
    project.source("regions", "region string, name string", "'n', 'North'", "'s', 'South'", "null, 'Nowhere'")
    project.models(**{name: view(sql) for name, (sql, _) in INCREMENTAL.items()})
    project.run()
    for name, (sql, _) in INCREMENTAL.items():
        assert [t for _, t in project.columns(name)] == [row[1] for row in project.sql(f"describe query {sql}")]
    assert {name.partition("__")[0] for name in project.hidden_tables()} == {"averaged", "top_three"}

    for number, statements in enumerate(CHANGES):
        project.sql(*statements)
        outcome = project.run()
        for name, (sql, technique) in INCREMENTAL.items():
            assert outcome.refresh(name) == "incremental", outcome[name].message
            appended = number == 0 and technique == "row_based"
            assert outcome.response(name)["technique"] == ("append_only" if appended else technique)
            project.assert_equals_query(name, sql)
    assert project.rows("ungrouped") == [(0, 0, None)]
    assert {result.message for result in project.run().results.values()} == {"OK no_op: its sources are unchanged"}


def test_a_subquery_tells_its_own_new_files_from_those_of_the_query_around_it(project):
    project.source("rows", "id int", "1", "2", "3")
    project.source("listed", "id int", "1", feed=False)
    queries = {
        "among": "select id, id in (select id from $s.listed) as is_listed from $s.rows",
        "absent": "select id from $s.rows r where not exists (select 1 from $s.listed l where l.id = r.id)",
        "counted": "select id, (select count(*) from $s.listed l where l.id <= r.id) as n from $s.rows r",
    }
    project.models(**{name: view(sql, refresh_policy="incremental") for name, sql in queries.items()})
    project.run()
    project.insert("listed", "2")
    outcome = project.run()
    for name, sql in queries.items():
        assert outcome.refresh(name) == "incremental", outcome[name].message
        project.assert_equals_query(name, sql)


def test_a_write_that_storage_refuses_is_no_reason_to_recompute(project):
    project.source("rows", "id int, x int", "1, 1")
    project.models(split=view("select * from $s.rows", partition_by="x", refresh_policy="incremental_strict"))
    project.run()
    project.insert("rows", "2, 2")
    in_the_way = project.location("split") / "x=2"
    in_the_way.touch()
    message = project.run(ok=False).error("split")
    assert "x=2" in message and "recompute" not in message
    in_the_way.unlink()
    assert project.run().refresh("split") == "incremental"
    assert project.rows("split") == [(1, 1), (2, 2)]


def test_a_recompute_says_why(project):
    project.source("rows", "id int, x int", "1, 1", "2, 1")
    project.source("no_feed", "id int", "1", "2", feed=False)
    project.source("padded", "id char(2)", "'1'", feed=False)
    project.sql("create table $s.not_delta using parquet as select 1 as id")
    cases = {
        "pivoted": ("select * from $s.rows join range(3) using (id) pivot (sum(id) for x in (1, 2))", "for PIVOT"),
        "recursive": (
            "with recursive up(n) as (select id from $s.rows union all select n + 1 from up where n < 3) "
            "select * from up",
            "no incremental rule for WITH RECURSIVE",
        ),
        "piped": ("from $s.rows |> extend x + 1 as y |> drop x", "the pipe syntax"),
        "lucky": ("select id from $s.rows where rand() < 2", "rand() may give another result each time"),
        "sessions": (
            "select x, count(*) as n from (select x, timestamp_seconds(id) as at from $s.rows) "
            "group by x, session_window(at, '5 minutes')",
            "no incremental rule for session_window()",
        ),
        "foreign": ("select * from $s.not_delta", "not_delta is not a Delta table"),
        "unfed": ("select * from $s.padded", "SET TBLPROPERTIES (delta.enableChangeDataFeed = true)"),
        "tampered": ("select * from $s.rows", "something else wrote to it (DELETE at version 1)"),
    }
    if pyspark.__version__ < "4.1":
        del cases["recursive"]
    project.models(**{name: view(sql) for name, (sql, _) in cases.items()})
    project.models(strict=view(cases["pivoted"][0], refresh_policy="incremental_strict"))
    project.models(ruled=view("select * from $s.rows"))
    project.rules(ruled=[expect("listed", "id + 1 in (select id from " + project.schema + ".no_feed)", "drop")])
    project.run()
    project.insert("no_feed", "3")
    project.insert("padded", "'2'")
    quiet = project.run("--select", "pivoted", "unfed", "ruled")
    assert project.rows("ruled", "id") == [(1,), (2,)]
    assert (quiet.refresh("pivoted"), quiet.refresh("unfed")) == ("no_op", "incremental")

    project.insert("rows", "3, 2")
    project.sql(*(f"delete from $s.{name} where id = 1" for name in ("no_feed", "padded", "tampered")))
    project.sql("delete from $s.no_feed where id = 3")
    outcome = project.run(ok=False)
    assert (outcome.refresh("ruled"), project.rows("ruled", "id")) == ("incremental", [(1,)])
    for name, (sql, reason) in cases.items():
        assert outcome.refresh(name) == "full"
        assert reason in outcome.response(name)["reason"]
        project.assert_equals_query(name, sql)
    assert "which incremental_strict forbids: no incremental rule for PIVOT" in outcome.error("strict")


@pytest.mark.long
def test_edits_to_the_view_and_to_what_lies_beneath(project):
    project.source("rows", "id int", "1", "2")
    project.source("growing", "id int", "1")
    total = "select id % 2 as odd, sum({}) as total from $s.rows group by 1"
    docs = {"persist_docs": {"relation": True}}
    project.models(
        beneath=model("view", "select id from $s.rows"),
        through=view("select * from {{ ref('beneath') }}"),
        everything=view("select * from $s.growing"),
        strict=view("select id from $s.growing", refresh_policy="incremental_strict"),
        broken=view(total.format("id")),
        described=view("select id from $s.rows", **docs),
    )
    project.run("--empty", "-s", "strict")
    assert project.run().response("strict")["reason"] == "it was built with --empty"
    project.insert("rows", "3")
    project.describe(described={"description": "Now described."})
    project.models(broken=view(total.replace("as total", "div (count(*) - 1) as total").format("id")))
    second = project.run(ok=False)
    assert "DIVIDE_BY_ZERO" in second.error("broken")
    assert "sum(id) div (count(*) - 1)" in second.error("broken"), "the user's words, not the plan's"
    assert project.rows("broken") == [(0, 2), (1, 1)]
    assert second.refresh("through") == second.refresh("described") == "incremental"
    assert project.rows("described") == [(1,), (2,), (3,)]
    assert project.sql("describe detail $s.described")[0][3] == "Now described."

    project.sql("alter table $s.growing add column extra int")
    project.models(beneath=model("view", "select id * 10 as id from $s.rows"), broken=view(total.format("id")))
    third = project.run(ok=False)
    assert "forbids: the columns of" in third.error("strict")
    assert third.response("through")["reason"] == "its definition, or that of a view beneath it, changed"
    assert third.response("everything")["reason"] == f"the columns of {project.schema}.growing changed"
    assert project.rows("through") == [(10,), (20,), (30,)]
    assert project.rows("everything") == [(1, None)]
    assert third.refresh("broken") == "incremental"
    assert project.rows("broken") == [(0, 2), (1, 4)]
    assert third.refresh("described") == "no_op"


def test_decimal_averages_round_as_spark_rounds(project):
    """Groups of 32 rows put the average exactly between two results, where ways of dividing differ."""
    types = {"narrow": "decimal(9,2)", "middle": "decimal(15,2)", "wide": "decimal(22,4)", "long": "bigint"}
    types["fine"] = "decimal(18,8)"
    amounts = ", ".join(f"cast((hash(id) % 100000) / 99 as {type_}) as {name}" for name, type_ in types.items())
    project.sql(f"create table $s.rows using delta as select id div 32 as k, {amounts} from range(0)")
    sql = f"select k, {', '.join(f'avg({name}) as {name}' for name in types)} from $s.rows group by k"
    project.models(means=view(sql))
    project.run()
    for start in (0, 1):
        project.sql(f"insert into $s.rows select id div 32, {amounts} from range({start}, 64000, 2)")
        assert project.run().response("means")["technique"] == "group_aggregate"
    project.assert_equals_query("means", sql)


@pytest.mark.long
def test_a_damaged_stage_is_rebuilt(project):
    project.source("rows", "id int", "1", "2", "3")
    sql = "select id % 2 as odd, sum(id) as total from $s.rows group by 1"
    project.models(dropped=view(sql), emptied=view(sql))
    project.run()
    stage = project.hidden("emptied__stage")
    project.sql(f"drop table {project.hidden('dropped__stage')}", f"truncate table {stage}")
    project.insert("rows", "4")
    outcome = project.run()
    for name in ("dropped", "emptied"):
        assert "is missing or was changed" in outcome.response(name)["reason"]
        assert project.rows(name) == [(0, 6), (1, 4)]
    assert len(project.hidden_tables()) == 2


def test_a_view_of_an_earlier_compiler_writes_only_what_differs(project, monkeypatch):
    project.source("facts", "id int", "1", "-1")
    project.models(
        kept=view("select id from $s.facts", refresh_policy="incremental"),
        below=model("streaming_table", "select id from stream({{ ref('kept') }})"),
    )
    project.rules(kept=[expect("positive", "id > 0", "quarantine")])
    project.run()

    monkeypatch.setattr(views, "_COMPILER_VERSION", views._COMPILER_VERSION + 1)
    project.insert("facts", "2", "-2")
    upgraded = project.run()
    assert upgraded["kept"].message == "OK full: this release of the adapter plans it anew, +1 row, 2 quarantined"
    assert (upgraded.refresh("below"), project.rows("below")) == ("incremental", [(1,), (2,)])

    project.insert("facts", "-3")
    assert project.run().refresh("kept") == "incremental"
    assert project.rows("kept__quarantine", "id") == [(-3,), (-2,), (-1,)]
