"""Up to each stated limit a model runs, and past it there is a plain refusal."""

import json

import pytest

from dbt.adapters.lakeflow.config import limits
from tests.support.project import model, view
from tests.support.sizes import STREAM, Sized

LIMITS = {
    "columns": limits.COLUMNS,
    "nested_fields": limits.NESTED_FIELDS,
    "nesting": limits.NESTING,
    "rules": limits.RULES,
    "flows": limits.FLOWS,
    "chained_ctes": limits.CTE_CHAIN,
}


def test_past_a_limit_a_model_is_refused_and_nothing_is_built(project):
    Sized(project, **{name: limit.most + 1 for name, limit in LIMITS.items()}).grow()
    names = [f"c{n}" for n in range(limits.COLUMNS.most + 1)]
    project.write("columns/1.csv", f"{','.join(names)}\n{','.join('1' for _ in names)}\n")
    selected = ", ".join(f"id as {name}" for name in names)
    project.models(selected=model("streaming_table", f"select {selected} from stream($s.rows)"))
    refused = project.run(ok=False)
    for name, limit in {**LIMITS, "selected": limits.COLUMNS}.items():
        assert f"has {limit.most + 1:,} {limit.unit}, and the limit is {limit.most:,}." in refused.error(name)
    assert [name for _, name, _ in project.sql("show tables in $s")] == ["rows"]


def test_the_advice_at_a_limit_works(project, monkeypatch):
    monkeypatch.setattr(limits, "FILES", limits.Limit(1, limits.FILES.unit))
    project.write("keyed/1.json", json.dumps({"by_user": {f"user_{n}": n for n in range(20_000)}}))
    for number in (1, 2):
        project.write(f"many/{number}.csv", f"id\n{number}\n")

    def run(keyed, many, ok):
        project.models(
            keyed=model("streaming_table", f"select * from stream read_files('keyed'{keyed})"),
            many=model("streaming_table", f"select * from stream read_files('many'{many})"),
        )
        return project.run(ok=ok)

    refused = run("", "", ok=False)
    assert "`by_user`, has 20,000 nested fields" in refused.error("keyed")
    assert "has 2 files to read at once" in refused.error("many")
    run(", schemaHints => 'by_user map<string, int>'", ", maxFilesPerTrigger => 1", ok=True)
    assert (project.rows("keyed", "size(by_user)"), project.rows("many", "id")) == ([(20_000,)], [(1,), (2,)])


def test_a_query_that_is_too_deep_is_recomputed_or_refused_in_words(project):
    project.source("rows", "id int", "1")
    doubling = ", ".join(f"c{n + 1} as (select * from c{n} union all select * from c{n})" for n in range(40))
    project.models(
        deep_view=view(f"select {'abs(' * 100}id{')' * 100} as id from $s.rows"),
        deep_stream=model("streaming_table", f"select {'abs(' * 100}id{')' * 100} as id from ({STREAM})"),
        doubling=model("streaming_table", f"with c0 as ({STREAM}), {doubling} select * from c40"),
        too_deep_for_spark=model("table", f"select {'abs(' * 5000}1{')' * 5000} as id"),
    )
    outcome = project.run(ok=False)
    assert "nested too deeply" in outcome.error("deep_stream")
    assert "reads of CTEs" in outcome.error("doubling")
    assert "nested too deeply for Spark" in outcome.error("too_deep_for_spark")
    project.insert("rows", "-2")
    assert "nested too deeply" in project.run("-s", "deep_view").response("deep_view")["reason"]
    assert project.rows("deep_view") == [(1,), (2,)]


@pytest.mark.long
@pytest.mark.through_dbt
def test_at_each_limit_a_model_is_built_and_updated(project):
    sized = Sized(project, **{name: limit.most for name, limit in LIMITS.items()})
    for _ in range(2):
        sized.grow()
        outcome = project.run()
    print({name: round(result.execution_time) for name, result in outcome.results.items()})
    assert {outcome.refresh(name) for name in outcome.results} == {"incremental"}
    last_values = {
        **dict.fromkeys(("columns", "wide_history", "wide_view"), f"c{limits.COLUMNS.most - 2}"),
        **dict.fromkeys(("rules", "chained_ctes"), "id"),
        "nested_fields": f"`all`.f{limits.NESTED_FIELDS.most - 1}",
        "nesting": ".".join(["`inner`"] * (limits.NESTING.most + 1)),
    }
    for name, value in last_values.items():
        assert project.rows(name, value) == [(1,), (2,)], name
    assert project.rows("flows", "count(*), sum(id)") == [(2 * limits.FLOWS.most, 3 * limits.FLOWS.most)]
