"""Splitting a query into its flows."""

import pytest

from dbt.adapters.lakeflow.streams.flows import flow_name, split_flows
from dbt.adapters.lakeflow.streams.shape import unstreamed_inputs


@pytest.mark.parametrize(
    "sql",
    [
        "select 'union all' -- union all",
        "select * from (select 1 union all select 2)",
        "select 1 union all select 2 union select 3",
        "select 1 union all select 2 except (select 3)",
    ],
)
def test_queries_that_are_one_flow(sql):
    assert split_flows(sql) is None


def test_each_flow_has_the_inputs_that_it_reaches():
    flows = split_flows("""
        with live (x) as (select * from stream(s.a)), b as (select * from s.b), c as (select * from b join s.d)
        (select * except (y) from live)
        union all /* flow: the past */ select live from c where x in (from_json(z, 'int'), (select 1 from s.e))
        union all select 1""")
    assert list(map(flow_name, flows.branches)) == [None, "the past", None]
    inputs = [unstreamed_inputs(flows.query([branch])) for branch in flows.branches]
    assert [found and sorted(map(str, found)) for found in inputs] == [None, ["s.b", "s.d", "s.e"], []]
