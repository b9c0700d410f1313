"""What is respelled for Spark, and above all what is not."""

import pytest

from dbt.adapters.lakeflow.sql.dialect.databricks import in_spark_dialect
from dbt.adapters.lakeflow.sql.dialect.json_paths import with_json_functions
from dbt.adapters.lakeflow.sql.extensions.samples import with_limits_inside
from dbt.adapters.lakeflow.sql.tokens import statements_in
from tests.support.paths import FIXTURES

UNTOUCHED = [
    "select 'iff(a, b, c);)', `iff`(a), tariff(a), my.iff(a), iff from t -- iff(a)",
    "with a as (select 1), iff(x) as (select 2) select * from iff",
    "create function iff(a int) returns int return a",
    "with iff(a) as (select 1) select cast(null as struct<a: int, b: struct<c:array<int>>>), a::int from iff",
    "select 'a:b', \"?::\" /* a:b */ from t where ts > '10:30' and id = :id;",
    *(FIXTURES / "spark_queries.sql").read_text().split(";\n"),
]


@pytest.mark.parametrize("sql", UNTOUCHED)
def test_other_sql_is_left_alone(sql):
    assert in_spark_dialect(sql) == sql
    assert with_json_functions(sql) == (sql, [])


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("select IFF (a, getdate(), charindex('a', b))", "select if (a, now(), locate('a', b))"),
        ("select * from (select 1; -- end\n)", "select * from (select 1  -- end\n)"),
        ("select 1;\nlimit 5", "select 1 \nlimit 5"),
        ("select 1 + t.a[0]?::decimal(9, 2)", "select 1 + try_cast(t.a[0] AS decimal(9, 2))"),
        ("select case when a then b end?::int", "select try_cast(case when a then b end AS int)"),
        ("select sum(a) over (order by b)?::int", "select try_cast(sum(a) over (order by b) AS int)"),
        ("select (a || b)?::int?::string", "select try_cast(try_cast((a || b) AS int) AS string)"),
    ],
)
def test_databricks_sql_is_respelled(written, sent):
    assert in_spark_dialect(written) == sent


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("set a = 1; select ';'; -- end", 2),
        ("select 1;", 1),
        ("select begin from t; select 2", 2),
        ("select (select 1;)", 1),
        ("begin select 1; end", 1),
    ],
)
def test_statements_are_split_only_between_them(sql, count):
    assert len(statements_in(sql)) == count


def test_a_sample_is_taken_inside_the_stream():
    window = "ts >= '2024-01-01' and ts < '2024-01-02'"
    sql = f"select t.a from stream((select * from s.t where {window})) with (skipChangeCommits) join (select * from u)"
    inside = f"(\nSELECT * FROM stream(s.t) with (skipChangeCommits) WHERE  {window}\n) AS `t`"
    assert with_limits_inside(sql, is_empty=False) == f"select t.a from {inside} join (select * from u)"
