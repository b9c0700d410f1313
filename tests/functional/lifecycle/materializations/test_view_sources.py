"""What a view can stand on: awkward types, noisy feeds, other models and the clock."""

from dataclasses import replace

import pytest

from tests.support.faults import intercept
from tests.support.project import model, view

STRICT = {"refresh_policy": "incremental_strict"}


@pytest.mark.long
def test_nested_and_wide_columns(project):
    def row(number, tag):
        fields = ", ".join(f"'field {index}', {number + index}" for index in range(40))
        return (
            f"{number}, array(named_struct('sku', '{tag}', 'n', 1.5d)), named_struct({fields}), map('{tag}', 1, 'z', 2)"
        )

    wide = ", ".join(f"`field {index}` int" for index in range(40))
    project.sql(
        f"create table $s.rows (id int, lines array<struct<sku string, n double>>, wide struct<{wide}>, "
        "tags map<string, int>) using delta "
        "tblproperties (delta.enableChangeDataFeed = true, delta.columnMapping.mode = 'name')"
    )
    project.insert("rows", row(1, "a"), row(1, "a"), row(2, "b"), row(3, "c"))
    queries = {
        "copied": "select * from $s.rows",
        "numbered": "select *, count(*) over (partition by id % 2) as peers from $s.rows",
        "highest": "select * from $s.rows order by id desc, lines desc limit 2",
        "by_sku": "select line.sku, wide, sum(line.n) as n from $s.rows lateral view explode(lines) as line "
        "group by all",
    }
    project.models(**{name: view(sql, **STRICT) for name, sql in queries.items()})
    project.run()
    project.sql("update $s.rows set tags = map('new', 3) where id = 3", "delete from $s.rows where id = 2")
    project.insert("rows", row(1, "d"))
    outcome = project.run()
    for name, sql in queries.items():
        assert outcome.refresh(name) == "incremental"
        project.assert_equals_query(name, sql)
    assert project.columns("copied") == project.columns("rows")


@pytest.mark.long
def test_commits_that_say_little_or_nothing(project):
    project.source("rows", "id int, x int", "1, 1", "2, 1", "3, 2")
    sql = "select x, count(*) as n, min(id) as low, max(id) as high from $s.rows group by x"
    project.models(extremes=view(sql))
    project.run()
    feed = "alter table $s.rows set tblproperties (delta.enableChangeDataFeed = {})"
    steps = [
        (["merge into $s.rows t using $s.rows s on t.id = s.id when matched then update set *"], "incremental", 0),
        (["insert overwrite $s.rows select * from $s.rows"], "no_op", 0),
        ([feed.format("false"), "delete from $s.rows where id = 3", feed.format("true")], "incremental", 1),
        # The group's one row goes, and comes back with other values.
        (["insert into $s.rows values (4, 4)"], "incremental", 1),
        (["delete from $s.rows where id = 1"], "incremental", 2),
    ]
    for statements, refresh, rows in steps:
        project.sql(*statements)
        response = project.run().response("extremes")
        assert (response["refresh"], response["rows_affected"]) == (refresh, rows), response
        project.assert_equals_query("extremes", sql)


@pytest.mark.long
def test_views_on_other_models(thrift_project):
    project = thrift_project
    project.source("events", "id int, day date, amount decimal(9, 2), seq int", feed=False)
    project.insert("events", "1, date '2026-01-01', 1.50, 1", "2, date '2026-01-01', 2.25, 1")
    queries = {
        "daily": "select day, sum(amount) as total, count(distinct id) as ids from {} group by day",
        "compared": "select o.*, d.total from {} o join {} d on o.day = d.day",
        "busiest": "select * from {} where total = (select max(total) from {})",
        "seen": "select distinct id from {}",
    }
    inputs = {
        "daily": ["inlined"],
        "compared": ["latest", "daily"],
        "busiest": ["daily", "daily"],
        "seen": ["arrived"],
    }
    project.models(
        arrived=model("streaming_table", "select * from stream($s.events)"),
        latest=model("apply_changes", "select * from stream($s.events)", keys="id", sequence_by="seq"),
        inlined=model("ephemeral", "select * from {{ ref('latest') }}"),
        unfed=view("select day, max(seq) as seq from $s.events group by day", **STRICT),
        **{
            name: view(sql.format(*(f"{{{{ ref('{each}') }}}}" for each in inputs[name])), **STRICT)
            for name, sql in queries.items()
        },
    )
    project.run()
    project.insert("events", "2, date '2026-01-02', 9.00, 2", "3, date '2026-01-01', 0.05, 1")
    outcome = project.run()
    assert {outcome.refresh(name) for name in (*queries, "unfed")} == {"incremental"}
    assert project.rows("unfed", "seq") == [(1,), (2,)]
    for name, sql in queries.items():
        tables = (f"$s.{each.replace('inlined', 'latest')}" for each in inputs[name])
        project.assert_equals_query(name, sql.format(*tables))


@pytest.mark.long
def test_the_clock_in_a_filter(project, monkeypatch):
    days_later = 0

    def later(node, sql, send):
        result = send()
        if "unix_date(current_date())" not in sql:
            return result
        return replace(result, rows=[(day + days_later, now) for day, now in result.rows])

    intercept(monkeypatch, later)
    project.source("rows", "id int, day date", *(f"{n}, current_date - {n * 10 + 5}" for n in range(4)))
    project.models(
        recent=view("select id from $s.rows where day >= current_date - 30", **STRICT),
        stamped=view("select id, datediff(current_date, day) as age from $s.rows", **STRICT),
    )
    project.run()
    assert project.rows("recent") == [(0,), (1,), (2,)]
    days_later = 10
    project.insert("rows", "8, current_date", "9, current_date - 25")
    outcome = project.run()
    assert outcome.response("recent")["reason"] == f"changes in {project.schema}.rows, the clock"
    assert project.rows("recent") == [(0,), (1,), (8,)]
    assert outcome.refresh("stamped") == "incremental"
    assert project.rows("stamped", "age") == [(10,), (15,), (25,), (35,), (35,), (45,)]
