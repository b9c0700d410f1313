"""Materialized views that are written in Python."""

import pytest

from tests.support.project import expect, model, view

CODE = """dbt.config(materialized="materialized_view")
print("The function was called.")
totals = dbt.ref("shown").toPandas().groupby("k", as_index=False).n.sum()
return totals.assign(n=totals.n * {})"""


@pytest.mark.parametrize("method", ["session", "connect"])
def test_it_is_computed_only_after_a_change_and_writes_only_what_differs(new_project, method):
    project = new_project(method)
    project.source("rows", "k string, n bigint", "'a', 1", "'b', 2", "'c', -1")
    project.models(
        shown=model("view", "select * from $s.rows"),
        below=view("select sum(n) as n from {{ ref('totals') }}", refresh_policy="incremental"),
    )
    project.python_models(
        totals=CODE.format(1),
        timed="""dbt.config(materialized="materialized_view")
return dbt.ref("shown").where("now() > '2020-01-01'")""",
    )
    project.rules(totals=[expect("positive", "n > 0", "quarantine")])
    assert project.run().output.count("was called") == 1

    project.sql("optimize $s.rows")
    project.python_models(totals=CODE.format(1) + "  # A comment is no change.")
    idle = project.run()
    assert idle.refresh("totals") == "no_op" and "was called" not in idle.output
    assert "`now` in its code may give another result" in idle["timed"].message and idle["timed"].message.endswith(
        "0 rows"
    )

    project.insert("rows", "'a', 3")
    changed = project.run("--exclude", "timed")
    assert changed["totals"].message == "OK full: it is written in Python, +1 -1 rows, 1 quarantined"
    assert changed.refresh("below") == "incremental" and project.rows("below") == [(6,)]
    assert project.rows("totals__quarantine", "k") == [("c",)]

    project.python_models(totals=CODE.format(2))
    project.run("-s", "totals")
    assert project.rows("totals") == [("a", 8), ("b", 4)]
    assert "equal: 2 rows" in project.command("verify", "-s", "totals")
    project.python_models(totals=CODE.format(2) + "[:0]")
    assert project.run("-s", "totals")["totals"].message.endswith("-2 rows")
