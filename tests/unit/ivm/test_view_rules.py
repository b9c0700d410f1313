"""The rules for views, on DuckDB: random queries under random changes, against a recompute."""

import pytest

from dbt.adapters.lakeflow.ivm import patches
from dbt.adapters.lakeflow.ivm.operators import aggregate as groups
from dbt.adapters.lakeflow.ivm.operators import join as joins
from dbt.adapters.lakeflow.ivm.operators import parameters
from dbt.adapters.lakeflow.ivm.operators import subquery as subqueries
from dbt.adapters.lakeflow.ivm.plan import WEIGHT
from dbt.adapters.lakeflow.ivm.touched import TouchedKeys
from tests.support.views import maintenance
from tests.support.views.engines import DuckDB
from tests.support.views.maintenance import Difference, run_case

ROUNDS = 3


@pytest.mark.parametrize(
    "seeds",
    [range(200), *(pytest.param(range(n, n + 1000), marks=pytest.mark.long) for n in range(1000, 11000, 1000))],
    ids=lambda seeds: f"{seeds.start}-{seeds.stop}",
)
def test_random_views_equal_their_queries(seeds):
    engine = DuckDB()
    changing = sum(run_case(engine, seed, ROUNDS) for seed in seeds)
    assert changing > len(seeds) * 0.7, "a result that never changes proves little"


def edited(function, right, wrong):
    return lambda *arguments: function(*arguments).replace(right, wrong)


BROKEN_RULES = {
    "a join's second term reads the new rows": (
        joins._Join,
        "_left",
        lambda self, old: joins.from_clause(self.before, self.reads, False),
    ),
    "NULL keys do not match": (TouchedKeys, "includes", edited(TouchedKeys.includes, "<=>", "=")),
    "a sum of no values is 0": (groups.Groups, "_total", edited(groups.Groups._total, "= 0, NULL,", "= 0, 0,")),
    "a patch forgets the keys that have gone": (
        maintenance,
        "next_patch",
        edited(patches.next_patch, "AS marked\nWHERE", f"AS marked WHERE {WEIGHT} <> {patches.GONE} AND"),
    ),
    "a filter that is NULL counts as unchanged": (
        subqueries,
        "result_changes",
        edited(parameters.result_changes, ", false)", ", NULL)"),
    ),
}


@pytest.mark.parametrize(
    "rule", [*list(BROKEN_RULES)[:-1], pytest.param(list(BROKEN_RULES)[-1], marks=pytest.mark.long)]
)
def test_a_broken_rule_is_found(monkeypatch, rule):
    monkeypatch.setattr(*BROKEN_RULES[rule])
    engine = DuckDB()
    with pytest.raises(Difference):
        for seed in range(1000):
            run_case(engine, seed, ROUNDS)
