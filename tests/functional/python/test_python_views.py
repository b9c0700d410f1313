"""Materialized views that are written in Python."""

import pytest

from tests.support.project import expect, model, unique, view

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


@pytest.mark.essential
def test_a_package_makes_each_run_call_it_until_it_is_listed_as_pure(new_project):
    project = new_project("session")
    project.source("rows", "n int", "1")
    project.models(shown=model("view", "select * from $s.rows"))
    code = 'import yaml\ndbt.config(materialized="materialized_view"{})\nreturn dbt.ref("shown")'
    project.python_models(unknown=code.format(""), listed=code.format(', pure_packages=["yaml"]'))
    project.run()
    idle = project.run()
    assert "yaml" in idle["unknown"].message and idle.refresh("listed") == "no_op"


def test_a_value_of_a_file_that_the_function_keeps_nowhere_stops_it(new_project):
    project = new_project("session")
    project.write("landing/1.csv", "id,n\n1,2\n2,many\n")
    project.source("rows", "id int", "1", "2")
    project.models(ids=model("table", "select * from $s.rows"))
    files = 'dbt.read_files("landing", format="csv", schemaHints="n int")'
    bodies = {
        "losing": ("materialized_view", f'{files}.select("id", "n")'),
        "losing_table": ("table", f'{files}.select("id", "n")'),
        "losing_stream": ("streaming_table", f'dbt.stream(dbt.ref("ids")).join({files}.select("id", "n"), "id")'),
        "keeping": ("materialized_view", f'{files}.join(dbt.ref("ids"), "id").select("id", "_rescued_data")'),
        "ignoring": ("materialized_view", f'{files}.select("id")'),
    }
    project.python_models(
        **{name: f'dbt.config(materialized="{kind}")\nreturn {code}' for name, (kind, code) in bodies.items()}
    )
    outcome = project.run(ok=False)
    for name in ("losing", "losing_table", "losing_stream"):
        assert "1.csv, 'many'" in outcome.error(name)
    assert project.rows("keeping", "id, get_json_object(_rescued_data, '$.n')") == [(1, None), (2, "many")]
    assert project.rows("ignoring") == [(1,), (2,)]


def test_a_row_that_one_key_leaves_out_takes_no_other(new_project):
    project = new_project("connect")
    project.source("rows", "id int, mail int", "1, 1", "2, 1", "2, 2")
    project.models(shown=model("view", "select * from $s.rows"))
    project.python_models(once='dbt.config(materialized="materialized_view")\nreturn dbt.ref("shown").toPandas()')
    project.rules(once=[unique(f"one_{column}", column, "drop") for column in ("id", "mail")])
    project.run()
    assert project.rows("once") == [(1, 1), (2, 2)]
