"""The short cuts that a view takes by the ranges of a change's keys, on DuckDB."""

from random import Random

import pytest

from dbt.adapters.lakeflow.ivm import bounds
from dbt.adapters.lakeflow.ivm.operators import join as joins
from dbt.adapters.lakeflow.ivm.operators.subquery import Correlated, Subquery
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Read
from dbt.adapters.lakeflow.sql.names import TableName
from tests.support.views.engines import DuckDB
from tests.support.views.maintenance import Difference, MaintainedView, Sources, check, run_case
from tests.support.views.random_queries import COLUMNS

# Whether a term can ever be left out.
JOINS = {
    "select t0.a, t1.b from t0 join t1 on t0.a = t1.b": True,
    "select a, t1.c from t0 join t1 using (a)": True,
    "select x, y, t2.c from (select a as x from t0) p, (select b as y from t1) q, t2 where y = x and t2.a = y": True,
    "select l.b, count(*) as n from t0 l join t0 r on l.a = r.b group by l.b": True,
    "select t0.a, t1.b from t0 left join t1 on t0.a = t1.b": False,
    "select t0.a, t1.b from t0 join t1 on t0.a = t1.b or t0.c = t1.c": False,
    "select x, t1.b from (select cast(a as int) as x from t0) p join t1 on x = t1.b": False,
    # Where this `b` stands, it is v's.
    "select x, t2.b from (select a as x from t0) p join (values (1), (2)) v(b) on x = b join t2 on t2.a > x": False,
}


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(bounds, "WORTH_SKIPPING_BYTES", 0)


def terms_left_out(sql):
    engine, left_out = DuckDB(), 0
    for seed in range(15):
        sources = Sources(engine, Random(seed), [name for name in ("t0", "t1", "t2") if name in sql])
        view = MaintainedView(engine, sql, sources.unchanged())
        for kinds in (["inserts"], ["inserts", "inserts", "mixed"]):
            view.refresh(sources.change(kinds))
            check(view, sql, sources)
            left_out += kinds == ["inserts"] and "_old" not in "".join(view.statements)
    return left_out


@pytest.mark.parametrize("sql", JOINS)
def test_old_rows_are_not_joined_to_keys_that_they_lack(sql):
    assert bool(terms_left_out(sql)) == JOINS[sql]


def test_a_term_that_is_wrongly_left_out_is_found(monkeypatch):
    monkeypatch.setattr(joins, "is_none_within", lambda *_: True)
    with pytest.raises(Difference):
        terms_left_out(next(iter(JOINS)))


# Whether the subquery can be cut down to the keys of a change.
SUBQUERIES = {
    "select * from t0 where exists (select 1 from t1 where t1.a = t0.a)": True,
    "select * from t0 x where not exists (select 1 from t0 y where x.b = y.a and y.c <> x.c)": True,
    "select t0.a, (select count(*) from t1 where t1.a = t2.b) as n from t0 left join t2 on t0.a = t2.a": True,
    "select b, count(*) as n from t0 where a in (select b from t1 where c is not null) group by b": True,
    "select * from t0 where exists (select 1 from t1 where a = t0.a) or exists (select 1 from t2 where a = t0.b)": True,
    "select * from t0 where a not in (select b from t1)": False,
    "select * from t0 where a in (select b from t1) and b not in (select b from t1)": False,
    "select * from t0 where exists (select 1 from t1 where t1.a = t0.a or t1.b = t0.b)": False,
    "select * from t0 where exists (select 1 from t1 where t1.a = b and t1.c < t0.c)": False,
    "select t0.a, t2.b from t0 full join t2 using (a) where exists (select 1 from t1 where t1.a = t0.a)": False,
}


@pytest.fixture
def narrowings(monkeypatch):
    made = []
    for kind in (Subquery, Correlated):
        monkeypatch.setattr(kind, "within", lambda *each, within=kind.within: made.append(each) or within(*each))
    return made


@pytest.mark.parametrize("sql", SUBQUERIES)
def test_a_subquery_reads_only_the_keys_of_a_change(sql, narrowings):
    terms_left_out(sql)
    assert bool(narrowings) == SUBQUERIES[sql]


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(100, 1600), marks=pytest.mark.long)], ids=len)
def test_random_subqueries_equal_their_queries(seeds, narrowings):
    engine = DuckDB()
    for seed in seeds:
        run_case(engine, seed, 3, having=r"(exists| in|[=>]) \(select")
    assert len(narrowings) > len(seeds) / 2


@pytest.mark.parametrize(
    "sql",
    [
        "select * from t0 where exists (select 1 from t1 where t1.a = t0.a)",
        "select b, count(*) as n from t0 where a in (select a from t1) group by b",
        "select a from t0 where a in (select a from t1) order by a limit 3",
        "select * from t0 x where b in (select b from t0 where a in (select a from t1))",
    ],
)
def test_a_subquerys_change_may_meet_no_row(sql):
    engine, stray = DuckDB(), (1000, 1, "x")
    sources = Sources(engine, Random(1), ["t0", "t1"], least_rows=4)
    view = MaintainedView(engine, sql, sources.unchanged())
    engine.put("t1_old", COLUMNS, sources.rows["t1"])
    engine.put("t1", COLUMNS, [*sources.rows["t1"], stray])
    engine.put("t1_change", (*COLUMNS, (WEIGHT, "int")), [(*stray, 1)])
    read = Read("SELECT * FROM t1", "SELECT * FROM t1_old", Changes("SELECT * FROM t1_change", True, small=True))
    view.refresh(sources.unchanged().including(TableName.of("t1"), read))
    check(view, sql, sources)
