"""What a view does only once it is large: it patches its stages, and narrows its subqueries and its MERGE."""

import re
from contextlib import closing

import pytest

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import marked_key
from tests.support.faults import intercept
from tests.support.project import view
from tests.support.repairs import repair, streaming

VIEWS = "dbt.adapters.lakeflow.materializations.materialized_view"
TOTALS = "select k, sum(x) as total from $s.facts group by k"
QUERIES = {
    "totals": TOTALS,
    "medians": "select k, median(x) + 1 as middle from $s.facts group by k",
    "counted": "select k, count(*) as n from $s.facts where x >> 8 = 0 group by k",
    "looked_up": f"select k, (select max(x) from $s.facts f where f.k = t.k) + total as y from ({TOTALS}) t",
    "linked": "select id, x from $s.facts f where exists (select 1 from $s.facts g where g.id = f.x)",
}


@pytest.fixture(autouse=True)
def all_is_large(monkeypatch):
    monkeypatch.setattr(f"{VIEWS}.stages._VALUES_WORTH_PATCHING", 0)
    monkeypatch.setattr(f"{VIEWS}.refresh.SMALL_FILE", 0)
    monkeypatch.setattr("dbt.adapters.lakeflow.ivm.bounds.WORTH_SKIPPING_BYTES", 0)


def stages(project, name):
    """From the oldest to the newest."""
    return [f"$s__lakeflow.{table}" for table in project.hidden_tables() if table.startswith(f"{name}__stage")]


def facts(project):
    project.source("facts", "id int, k string, x int", *(f"{n}, '{n}', {n}" for n in range(12)), "12, null, 1")


def test_a_stage_is_patched_until_that_has_cost_as_much_as_to_write_it(slow_project):
    project = slow_project
    facts(project)
    project.models(**{name: view(sql, refresh_policy="incremental_strict") for name, sql in QUERIES.items()})
    project.run()
    (base,) = stages(project, "totals")
    changes = (
        "merge into $s.facts using (select explode(array(1, 12, 20)) as n) on id = n "
        "when matched and id = 1 then delete when matched then update set x = 5 "
        "when not matched then insert (id, k, x) values (20, 'new', 7)",
        "update $s.facts set k = '3' where id in (2, 4, 20)",
        "insert into $s.facts values (1, '1', 100)",
    )
    kept = []
    for change in changes:
        project.sql(change)
        project.run()
        for name, sql in QUERIES.items():
            project.assert_equals_query(name, sql)
        kept.append(stages(project, "totals"))
    assert [(base in each, len(each)) for each in kept] == [(True, 2), (True, 2), (False, 1)]


@pytest.mark.parametrize("damaged", [0, 1], ids=["base", "patch"])
def test_a_lost_file_of_a_patched_stage_is_noticed(project, damaged):
    facts(project)
    project.models(totals=view(TOTALS))
    project.run()
    project.sql("update $s.facts set x = 50 where id = 1")
    project.run()
    project.sql(f"truncate table {stages(project, 'totals')[damaged]}", "insert into $s.facts values (1, '1', 1)")
    assert "is missing or was changed" in project.run().response("totals")["reason"]
    project.assert_equals_query("totals", TOTALS)


def test_new_keys_are_all_that_a_subquery_reads(project, monkeypatch):
    # On so slow an engine, `auto` would recompute if the subquery read its table whole.
    monkeypatch.setattr("dbt.adapters.lakeflow.ivm.cost._READ_RATE", 200)
    facts(project)
    sql = "select id from $s.facts f where not exists (select 1 from $s.facts g where g.id = f.id and g.x > f.x)"
    project.models(highest=view(sql))
    project.run()
    project.insert("facts", "100, 'a', 1", "100, 'b', 2")
    sent = []
    intercept(monkeypatch, lambda node, statement, send: sent.append(statement) or send())
    assert project.run().response("highest")["technique"] == "append_only"
    (insert,) = [statement for statement in sent if statement.startswith("INSERT") and "EXISTS" in statement]
    assert "(`g`.`id`) >= /*key*/100" in insert
    project.assert_equals_query("highest", sql)


def test_a_row_that_came_and_went_does_not_fail_the_search_for_its_keys(project):
    facts(project)
    sql = "select n from (select int(k) as n from $s.facts) f where exists (select 1 from $s.facts g where g.id = f.n)"
    project.models(numbered=view(sql))
    project.run()
    project.sql("insert into $s.facts values (50, 'n/a', 1), (51, '3', 1)", "delete from $s.facts where id = 50")
    project.run()
    project.assert_equals_query("numbered", sql)


def test_a_statement_that_fails_leaves_no_key_in_the_log_and_explain_shows_no_marks(project):
    logged, search = [], f"from range(1) where id >= {marked_key('987654')}"
    with closing(Spark(project.connect, logged.append)) as spark:
        with pytest.raises(SparkError):
            spark.execute(f"select id + array(1) {search}")
        with spark.dry_run() as statements:
            spark.execute(f"insert into t select id {search}")
    assert "DATATYPE_MISMATCH" in logged[-1] and "987654" not in "".join(logged)
    assert statements == ["insert into t select id from range(1) where id >= 987654"]


def test_an_erased_key_stays_in_no_stage_and_in_no_log(thrift_project, tmp_path):
    project = thrift_project
    project.source("events", "id int, name string", "1, 'ann'", "1000000, 'zoe'")
    project.models(
        raw=streaming("select * from stream($s.events)"),
        totals=view("select name, sum(id) as total from {{ ref('raw') }} group by name"),
        by_id=view("select id, count(*) as n from {{ ref('raw') }} group by id"),
        counted=view("select name, count(*) as n from {{ ref('totals') }} group by name"),
    )
    project.run()
    project.insert("events", "987654, 'm-secret'")
    project.run("--log-level-file", "debug", "--log-path", str(tmp_path))
    statements = (tmp_path / "dbt.log").read_text()
    assert not re.search(rf"m-secret|{b'secret'.hex()}|\b987654\b", statements, re.I) and ">= <key>" in statements
    repair(project, "erase", "raw", "--where", "name = 'm-secret'", "--purge")
    (stage,) = stages(project, "totals")
    assert len(project.sql(f"select * from {stage}")) == 2
    logged = str([project.sql(f"describe history $s.{name}") for name in ("totals", "by_id", "counted")])
    assert "MERGE" in logged and not re.search(f"secret|{b'secret'.hex()}|987654", logged, re.I)
    project.insert("events", "2, 'ann'")
    assert project.run().refresh("totals") == "incremental"
    assert project.rows("totals") == [("ann", 3), ("zoe", 1000000)]
