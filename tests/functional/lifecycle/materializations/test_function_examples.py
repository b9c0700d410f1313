"""Each example in Spark's own help for its functions gives the same result once the adapter has rewritten it."""

import re
from collections import Counter

import pytest

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.ivm.compile.query import compile_view
from dbt.adapters.lakeflow.ivm.plan import Read, Reads
from dbt.adapters.lakeflow.sql.functions import is_aggregate_name, volatile_part
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse, render
from dbt.adapters.lakeflow.sql.quoting import identifier
from tests.support.views.engines import TemporaryViews

pytestmark = pytest.mark.long


@pytest.fixture
def spark(project):
    return TemporaryViews(project.connect())


@pytest.fixture
def help_texts(spark):
    def help_of(name):
        return "\n".join(line for (line,) in spark.rows(f"describe function extended {identifier(name)}"))

    return {name: help_of(name) for (name,) in spark.rows("show system functions")}


def result_of(spark, query):
    """The server makes text of the rows, as no client takes every type."""
    types = [column.type for column in spark.columns_of(query)]
    names = ", ".join(f"c{number}" for number in range(len(types)))
    return types, sorted(spark.rows(f"select cast(struct(*) as string) from ({query}) as result({names})"))


def rewrites_of(spark, query):
    """As a stream's operator would write it, and as a view's plan would."""
    yield "written back", render(query.exact_tree)
    reads = Reads()
    plan = compile_view(query.exact_tree, reads, spark.columns_of)
    yield "planned", plan.built(reads, lambda name, rows: Read(rows))


def test_every_example_keeps_its_result(spark, help_texts):
    examples = {query for text in help_texts.values() for query in re.findall(r"> (SELECT .*?);\n", text, re.DOTALL)}
    tally, changed = Counter(), []
    for example in sorted(examples):
        try:
            expected = result_of(spark, example)
        except SparkError:
            tally["fails on Spark"] += 1
            continue
        try:
            query = parse(example)
            if volatile_part(example, query.tree, lambda: help_texts):
                tally["volatile"] += 1
                continue
            for way, rewritten in rewrites_of(spark, query):
                tally[way] += 1
                if result_of(spark, rewritten) != expected:
                    changed.append((example, rewritten))
        except NotUnderstood:
            tally["recomputed"] += 1
        except SparkError as error:
            changed.append((example, error.summary))
    print(len(examples), dict(tally))
    assert changed == []
    assert tally["planned"] > 0.8 * len(examples), tally


def test_every_aggregate_is_known_as_one(help_texts):
    aggregates = {name for name, text in help_texts.items() if re.search(r"Class: .*(\.aggregate\.|Agg)", text)}
    # These fold an array.
    aggregates -= {"aggregate", "reduce"}
    assert len(aggregates) > 70
    assert [name for name in aggregates if not is_aggregate_name(name)] == []
