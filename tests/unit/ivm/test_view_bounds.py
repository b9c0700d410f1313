"""The short cuts that a view takes by the ranges of a change's keys, on DuckDB."""

from random import Random

import pytest

from dbt.adapters.lakeflow.ivm import bounds
from dbt.adapters.lakeflow.ivm.operators import join as joins
from tests.support.views.engines import DuckDB
from tests.support.views.maintenance import Difference, MaintainedView, Sources, check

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
    def ends(changes, columns):
        answer = "to_json({{'ends': [min({0}), max({0})], 'nulls': bool_or({0} is null)}})"
        return f"select {', '.join(answer.format(column.sql) for column in columns)} from ({changes})"

    monkeypatch.setattr(bounds, "WORTH_SKIPPING_BYTES", 0)
    monkeypatch.setattr(bounds, "_ends_and_gaps", ends)
    monkeypatch.delitem(bounds._CODINGS, "string")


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
