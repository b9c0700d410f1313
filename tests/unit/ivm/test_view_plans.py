"""What the compiler and the cost model say of a query, with no engine at work."""

from dataclasses import replace

import pytest

from dbt.adapters.lakeflow.ivm.compile.query import compile_view
from dbt.adapters.lakeflow.ivm.cost import Timing, estimate
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.plan import Changes, Read, Reads
from dbt.adapters.lakeflow.ivm.statistics import plan_statistics
from dbt.adapters.lakeflow.sql.clock import TODAY
from dbt.adapters.lakeflow.sql.formatting import indented
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse
from dbt.adapters.lakeflow.sql.tokens import normalized_tokens
from tests.support.views.engines import DuckDB
from tests.support.views.random_queries import COLUMNS

GIGABYTE = 2**30


def rehearsed(sql, changed_share=0.001, only_inserts=False, rewritten_share=0, is_narrow=False):
    engine = DuckDB()
    engine.put("t0", COLUMNS, [])
    change = Changes("change", only_inserts, bytes=int(GIGABYTE * changed_share))
    reads = Reads(
        {TableName.of("t0"): Read("select * from t0", "select * from t0", change, GIGABYTE, GIGABYTE * rewritten_share)}
    )
    plan = compile_view(parse(sql).tree, reads, engine.columns_of)
    return plan_statistics(plan, replace(reads, has_narrow_change=lambda *_: is_narrow), {}, plan.columns())


@pytest.mark.parametrize(
    ("sql", "source_scans"),
    [
        ("select a, sum(b) from t0 group by rollup (a)", 0),
        ("select distinct a from t0 except select b from t0", 0),
        ("select * from t0 order by b limit 3", 0),
        ("select median(b) from t0", 0),
        ("select rank() over (order by b) from t0", 0),
        ("select a, median(b) from t0 group by a", 1),
        ("select x.a from t0 x join t0 y on x.a = y.b", 2),
    ],
)
def test_how_often_a_refresh_goes_back_to_the_source(sql, source_scans):
    work = rehearsed(sql)
    assert (work.searched_bytes / GIGABYTE, work.sweeping) == (source_scans, None)


@pytest.mark.parametrize(
    "sql",
    ["select a, median(b) from t0 group by rollup (a)", "select b - (select max(a) from t0) from t0"],
)
def test_a_step_that_goes_over_everything_is_named_and_priced(sql):
    work = rehearsed(sql)
    assert work.sweeping
    assert estimate(work, GIGABYTE // 10, 0).favours_full


def test_a_small_change_is_applied_and_a_large_one_is_recomputed():
    assert not estimate(rehearsed("select * from t0"), GIGABYTE, 0).favours_full
    assert estimate(rehearsed("select * from t0", changed_share=0.8), GIGABYTE, 0).favours_full
    assert not estimate(rehearsed("select * from t0", 0.8, only_inserts=True), GIGABYTE, 0).favours_full


def test_a_subquery_that_reads_its_table_again_and_again_is_recomputed():
    work = rehearsed("select count(*) from t0 x where exists (select 1 from t0 y where y.a = x.b)", only_inserts=True)
    assert work.subquery_bytes == 3 * GIGABYTE
    assert estimate(work, 1000, 0).favours_full


def test_a_subquery_is_refreshed_if_its_changed_keys_lie_together():
    sql = "select count(*) from t0 x where exists (select 1 from t0 y where y.a = x.b)"
    assert not estimate(rehearsed(sql, only_inserts=True, is_narrow=True), 1000, 0).favours_full


def test_followers_count_against_a_recompute():
    work = rehearsed("select * from t0", changed_share=0.5)
    assert estimate(work, GIGABYTE, downstream_models=0).favours_full
    assert not estimate(work, GIGABYTE, downstream_models=2).favours_full


def test_recent_timings_correct_the_estimate():
    costs = estimate(rehearsed("select * from t0", changed_share=0.15), GIGABYTE, 0)
    built, slow = Timing("full", 50, 50), Timing("incremental", 40, 400)
    assert costs.is_close and not costs.corrected([built, slow]).favours_full
    assert costs.corrected([built, slow, slow]).favours_full
    quick = Timing("incremental", 40, 40)
    assert costs.corrected([built, slow, slow, quick]).favours_full
    assert not costs.corrected([built, quick, slow, quick, slow, slow]).favours_full
    # Those of smaller changes count only where none is nearer.
    small = Timing("incremental", 15, 15)
    assert costs.corrected([built, small, small, small, slow, slow]).favours_full
    assert costs.corrected([built, slow, slow, Timing("incremental", 2, 2)]).favours_full


def test_a_few_changes_in_every_file_cost_a_merge_of_every_file():
    assert not estimate(rehearsed("select * from t0", rewritten_share=0.05), GIGABYTE, 0).favours_full
    assert estimate(rehearsed("select * from t0", rewritten_share=1), GIGABYTE, 0).favours_full
    assert not estimate(rehearsed("select a, sum(b) from t0 group by a", rewritten_share=1), 1000, 0).favours_full


def test_a_query_that_doubles_with_each_cte_is_refused_at_once():
    ctes = (f"c{n + 1} as (select * from c{n} union all select * from c{n})" for n in range(40))
    with pytest.raises(NotUnderstood, match="more than 500 times"):
        rehearsed(f"with c0 as (select * from t0), {', '.join(ctes)} select * from c40")


def test_layout_changes_only_white_space():
    inner = "select /*+ BROADCAST(x) */ 'a  (select' as `b , c` -- from here\n from t0 x left join t0 y on true"
    sql = f"select * from ({inner}) where 1 is distinct from 2"
    assert normalized_tokens(indented(sql)) == normalized_tokens(sql)
    assert "(\n  select /*+ BROADCAST(x) */ 'a  (select' as `b , c` -- from here\n" in indented(sql)


def test_a_pivot_that_relies_on_an_order_is_refused():
    with pytest.raises(NotUnderstood, match="ORDER BY of a subquery"):
        rehearsed("select * from (select * from t0 order by b) pivot (first(b) for a in (1, 2))")


def test_an_audit_column_beside_a_window_is_a_stamp():
    engine, clock = DuckDB(), Clock(TODAY)
    engine.put("t0", COLUMNS, [])
    reads = Reads({TableName.of("t0"): Read("select * from t0"), clock.table: clock.read(1, 1)})
    sql = f"select *, {TODAY} as loaded_on from t0 qualify rank() over (partition by a order by b) = 1"
    assert compile_view(parse(sql).tree, reads, engine.columns_of).stamps.values == {"loaded_on": TODAY}
