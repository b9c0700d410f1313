"""Random queries and changes as on DuckDB, and wider ones, with Spark's own name resolution, types and optimizer."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pyspark
import pytest

from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.sql import masks, parsing
from tests.support.paths import FIXTURES
from tests.support.views.engines import TemporaryViews, create_text_types
from tests.support.views.maintenance import Difference, MaintainedView, Sources, check, follow, recompute, run_case
from tests.support.views.random_queries import TABLES
from tests.support.views.spark_queries import TEXT_TYPES


@pytest.mark.parametrize(
    "seeds",
    [range(12), *(pytest.param(range(n, n + 50), marks=pytest.mark.long) for n in range(100, 1100, 50))],
    ids=lambda seeds: f"{seeds.start}-{seeds.stop}",
)
@pytest.mark.essential
def test_random_views_equal_their_queries(project, seeds):
    assert_all_follow(random_case(project), seeds)


RARE_SHAPES = (
    *(r"cast\(exists \(select 1 from t\d \w+\)", r" pivot ", r" unpivot", r"join \(t\d \w+ \w* ?join"),
    *(r"lateral \(select (sum|count)", r"(first|collect_list)\(b", r"day\(current_date\)"),
    r"\(select (count|sum|max|min)\(.*\) as b, .*group by",
)


@pytest.mark.long
@pytest.mark.parametrize("having", RARE_SHAPES)
def test_random_views_of_a_rare_shape_equal_their_queries(project, having):
    assert_all_follow(random_case(project, having), range(8))


def test_a_filter_on_a_selected_subquery_over_a_join(project):
    sql = """select * from (
        select (select min(s.b) from t2 s where s.a = j.b) as least
        from (select l.b + r.b as b from t0 l left join t1 r on l.c = r.c) j
    ) where least > 0"""
    sources = Sources(TemporaryViews(project.connect()), Random(0), TABLES, 7)
    view = MaintainedView(sources.engine, sql, sources.unchanged())
    view.refresh(sources.change(kinds=("mixed",)))
    check(view, sql, sources)


SHAPES = (
    "select a, exists (select 1 from t1 where b > 4) as b, c from t0",
    "select * from t0 x pivot (count(x.b) as n, first(1) as one for c in ('x', 'y' as why, null)) p where p.a > 0",
    "select u.* from t0 unpivot (v for n in (a as first, b)) u join t1 on u.v = t1.a",
    "select x.a, y.b, z.c from t0 x full join (t1 y left join t2 z on y.a = z.b) on x.a = y.a",
    "select x.a, s.total from t0 x, lateral (select sum(y.b / 2) as total from t1 y where y.a = x.a) s",
    "select x.a, s.b from t0 x join lateral (select y.b from t1 y where y.a = x.a order by y.b desc limit 1) s",
    "with s as (select b, c from t0 order by a desc, b) "
    "select c, first(b) ignore nulls as f, string(collect_list(b)) as l from s group by c",
    "select c, last(b) as l from (select * from t0 order by a nulls last, b) s group by c",
    "select c, first(b) as f from (select c, b, -a from t0 order by (3), 2) s group by c",
    "select c, a + b as s, day(current_date) as d from t0 qualify rank() over (partition by c order by s) = 1",
)


def test_shapes_that_have_rules_of_their_own(project):
    # Before 4.2, Spark takes no alias after a PIVOT.
    shapes = [sql for sql in SHAPES if pyspark.__version__ >= "4.2" or ")) p where" not in sql]
    assert_all_follow(written_case(project), shapes)


def without_padded_stages(monkeypatch):
    monkeypatch.setattr(Padding, "in_types_of", lambda self, stored, step: step)


def without_masks_for_shifts(monkeypatch):
    monkeypatch.setattr(masks, "_end_of_operator", lambda tokens, index: None)
    monkeypatch.setattr(parsing, "first_difference", lambda tree, written, rendered: None)


@pytest.mark.long
@pytest.mark.parametrize("take_out", [without_padded_stages, without_masks_for_shifts])
def test_a_safeguard_that_is_taken_out_is_missed(project, monkeypatch, take_out):
    take_out(monkeypatch)
    case = random_case(project)
    with pytest.raises(Difference) as found:
        for seed in range(100, 1100):
            case(seed)
    print(found.value)


def random_case(project, having=""):
    text_types = create_text_types(project, TEXT_TYPES)

    def case(seed):
        with closing(project.connect()) as connection:
            return run_case(TemporaryViews(connection, text_types), seed, rounds=2, having=having)

    return case


@pytest.mark.long
def test_what_only_spark_reads(project):
    assert_all_follow(written_case(project), (FIXTURES / "spark_queries.sql").read_text().split(";\n")[:-1])


def written_case(project):
    def case(sql):
        sources = Sources(TemporaryViews(project.connect()), Random(sql), [t for t in TABLES if t in sql.lower()], 7)
        return follow(sql, sources, recompute(sql, sources), rounds=2, label="written by hand")

    return case


def assert_all_follow(case, arguments):
    with ThreadPoolExecutor(2) as pool:
        cases = [pool.submit(case, argument) for argument in arguments]
    failures = [f"{error}\n{error.__cause__ or ''}" for each in cases if (error := each.exception())]
    if failures:
        pytest.fail("\n\n".join(failures))
    assert sum(each.result() for each in cases) > len(cases) / 3, "a result that never changes proves little"
