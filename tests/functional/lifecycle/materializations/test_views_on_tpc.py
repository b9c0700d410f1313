"""Every TPC-H and TPC-DS query as a view, against the query itself after each round of changes.

`QUERIES="q3 q17" pytest -m long -k tpch` runs just those.
"""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlglot
from sqlglot import exp

from dbt.adapters.lakeflow.sql.parsing import parse
from tests.support.project import model
from tests.support.views.tpc_data import TPCDS, TPCH, Dataset
from tests.support.views.tpc_queries import tpcds_queries, tpch_queries

pytestmark = [pytest.mark.long, pytest.mark.through_dbt]
# These stay equal to their queries, but one of their steps goes over all its input. The guide to views says why.
SWEEPING_TPCDS = {"q9"}
# Each part loads the tables again, and keeps its result if a later one is cut short.
PARTS = 3


def test_tpch(project, tmp_path):
    queries = tpch_queries()
    assert len(queries) == 22
    assert not Trial(project, Dataset("tpch", TPCH, tmp_path), queries).sweeping_queries()


@pytest.mark.parametrize("part", range(PARTS))
def test_tpcds(project, tmp_path, part):
    queries = tpcds_queries()
    assert len({name.rstrip("ab") for name in queries}) == 99
    queries = {name: queries[name] for name in list(queries)[part::PARTS]}
    assert Trial(project, Dataset("tpcds", TPCDS, tmp_path), queries).sweeping_queries() <= SWEEPING_TPCDS


class Trial:
    def __init__(self, project, dataset, queries):
        self.project, self.dataset = project, dataset
        chosen = os.environ.get("QUERIES", "").split() or queries
        self.queries = {name: self._in_schema(sql) for name, sql in queries.items() if name in chosen}
        if not self.queries:
            pytest.skip("QUERIES names none of these.")
        self.faults, self.sweeping = {}, set()
        self.results = {name: [] for name in self.queries}

    def sweeping_queries(self):
        self.dataset.load(self.project)
        for name, sql in self.queries.items():
            strict = model("materialized_view", self._with_distinct_names(sql), refresh_policy="incremental_strict")
            self.project.models(**{name: strict})
        for round_ in (0, *self.dataset.rounds):
            self.dataset.change(self.project, round_)
            outcome = self.project.run("--select", *self.queries.keys() - self.faults, ok=None)
            with ThreadPoolExecutor(2) as pool:
                faults = pool.map(self._fault, outcome.results.values(), [round_] * len(outcome.results))
            for name, fault in zip(outcome.results, faults, strict=True):
                said = fault or f"{outcome[name].message} ({outcome.response(name).get('reason')})"
                print(round_, name, f"{outcome[name].execution_time:.0f} s", said, flush=True)
                self.faults |= {name: f"round {round_}: {fault}"} if fault else {}
        for name, results in self.results.items():
            if all(result == results[0] for result in results):
                self.faults.setdefault(name, "its result never changed")
        assert not self.faults, "\n".join(f"{name}: {fault}" for name, fault in self.faults.items())
        return self.sweeping

    def _fault(self, result, round_):
        name, response = result.node.name, result.adapter_response
        if str(result.status) != "success" or (round_ and response["refresh"] == "full"):
            return result.message
        if round_ and response["refresh"] == "no_op":
            return None
        # After the changed inputs, the reason names any step that had to go over all its input.
        if round_ and not re.fullmatch(r"changes in [\w., ]+", response["reason"]):
            self.sweeping.add(name)
        spark, sql = self.project.connect(), self.queries[name]
        stored = _bag(spark.execute(f"select * from {self.project.schema}.{name}").rows)
        self.results[name].append(stored)
        if all(value is None for row in stored for value in row):
            return "its result is empty"
        if round_ and stored != (expected := _bag(spark.execute(sql).rows)) and not _ties(spark, sql, stored, expected):
            return f"it lacks {list(expected - stored)[:2]} and has {list(stored - expected)[:2]}"
        return None

    def _in_schema(self, sql):
        return parse(sql).rewrite_tables(lambda table: f"{self.project.schema}.{table.name}")

    def _with_distinct_names(self, sql):
        """A table cannot have two columns of one name, as a few of the queries do."""
        names = [row[0].lower() for row in self.project.sql(f"describe query {sql}")]
        numbered = ", ".join(f"column_{number}" for number in range(len(names)))
        return sql if len(set(names)) == len(names) else f"select * from ({sql}) as result({numbered})"


def _bag(rows):
    return Counter(tuple(f"{value:.9g}" if isinstance(value, float) else value for value in row) for row in rows)


def _ties(spark, sql, stored, expected):
    """Whether the two differ only in which of the rows that tie at the LIMIT they hold."""
    tree = sqlglot.parse_one(sql, "spark")
    if not tree.args.pop("limit", None):
        return False
    unlimited = spark.execute(tree.sql("spark"))
    names, selected = [name.lower() for name, _ in unlimited.columns], [item.unalias() for item in tree.selects]
    positions = []
    for key in (ordered.this for ordered in tree.args.get("order", exp.Order()).expressions):
        if key.is_int:
            positions.append(int(key.name) - 1)
        elif key in selected or (isinstance(key, exp.Column) and key.name.lower() in names):
            positions.append(selected.index(key) if key in selected else names.index(key.name.lower()))

    def sort_keys(rows):
        return Counter(tuple(row[position] for position in positions) for row in rows.elements())

    return stored <= _bag(unlimited.rows) and sort_keys(stored) == sort_keys(expected)
