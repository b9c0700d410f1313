"""Checks of the whole table, which come before the commit."""

import pytest

from tests.support.project import expect, model, unique, view

STREAM = "select * from stream($s.rows)"


@pytest.mark.essential
def test_a_state_that_fails_is_never_committed(project):
    project.source("rows", "id int, n int, at int", "1, 4, 1", "2, 4, 1")
    changes = {"keys": "id", "sequence_by": "at"}
    models = {
        "appended": model("streaming_table", STREAM),
        "latest": model("apply_changes", STREAM, **changes),
        "versions": model("apply_changes", STREAM, stored_as_scd_type=2, **changes),
        "copied": view("select * from $s.rows", refresh_policy="incremental"),
        "summed": view("select id, sum(n) as n from $s.rows group by id", refresh_policy="incremental"),
        "recomputed": view("select * from $s.rows", refresh_policy="full"),
    }
    project.models(**models)

    def limit(most, action="fail"):
        project.rules(
            **{
                name: [expect(f"total_{name}", f"count(distinct struct(*)) = count(*) and sum(n) <= {most}", action)]
                for name in models
            }
        )

    limit(10)
    project.run()
    project.insert("rows", "1, 2, 2")
    passed = project.run()
    assert passed.refresh("summed") == passed.refresh("copied") == "incremental"
    versions = {name: project.version(name) for name in models}
    project.insert("rows", "3, 4, 3")
    outcome = project.run(ok=False)
    # Type 1 has replaced 4 by 2.
    assert project.rows("latest", "sum(n)") == [(10,)]
    for name in models.keys() - {"latest"}:
        assert "would break the rule" in outcome.error(name) and '"sum(n)":14}' in outcome.error(name)
        assert project.version(name) == versions[name]

    project.sql("delete from $s.rows where id = 2")
    assert project.run("-s", "copied", "summed").refresh("summed") == "incremental"
    assert project.rows("copied", "sum(n)") == project.rows("summed", "sum(n)") == [(10,)]


def test_unique_on_the_table_of_apply_changes(project):
    project.source("rows", "id int, email string, at int", "1, 'a', 1", "2, 'b', 1")
    changes = {"keys": "id", "sequence_by": "at"}
    project.models(
        latest=model("apply_changes", STREAM, **changes),
        versions=model("apply_changes", STREAM, stored_as_scd_type=2, **changes),
        dropping=model("apply_changes", STREAM, **changes),
    )
    project.rules(
        latest=[unique("one", "email", "fail")],
        versions=[unique("one_open", "email", "fail", where="__END_AT is null")],
        dropping=[unique("first", "email", "drop")],
    )
    assert "warn or fail" in project.run(ok=False).error("dropping")
    project.insert("rows", "1, 'b', 2", "2, 'a', 2")
    project.run("--exclude", "dropping")
    project.insert("rows", "3, 'a', 3")
    outcome = project.run(ok=False)
    for name in ("latest", "versions"):
        assert '{"email":"a","rows":2}' in outcome.error(name)
    assert project.rows("latest", "id, email") == [(1, "b"), (2, "a")]


@pytest.mark.through_dbt
def test_warnings_reach_the_event_log_and_dbt_test(project):
    project.source("rows", "id int", "1", "1")
    rows = "select * from $s.rows"
    project.models(streamed=model("streaming_table", STREAM), built=model("table", rows), shown=model("view", rows))
    project.models(empty=model("table", f"{rows} where false"), dropping=model("table", rows))
    project.rules(
        **{
            name: [expect(f"many_{name}", "count(*) > 2"), unique(f"one_{name}", "id", "warn")]
            for name in ("streamed", "built", "shown")
        },
        empty=[expect("some", "count(*) > 0", "fail")],
        dropping=[expect("wrong", "count(*) > 0", "drop")],
    )
    outcome = project.run(ok=False)
    assert "would break the rule some" in outcome.error("empty") and "no single row" in outcome.error("dropping")
    assert "The table breaks the rule many_streamed (count(*) > 2)" in outcome.output
    logged = project.sql(
        "select message from $s__lakeflow.event_log where level = 'WARN' and event_type = 'flow_progress'"
    )
    assert sum("is broken by the table" in text and "is broken by 1 of 2" in text for (text,) in logged) == 2
    tested = project.dbt("test", "-s", "streamed", "built", "shown")
    assert {(str(each.status), each.failures) for each in tested.results.values()} == {("warn", 1)}


def test_a_step_of_a_backlog_that_fails_a_check_names_the_rate_limit(project):
    for name in ("1", "2"):
        project.write(f"landing/{name}.csv", f"id\n{name}\n")
    files = "select * from stream read_files('landing', format => 'csv', maxFilesPerTrigger => {})"
    project.models(stepped=model("streaming_table", files.format(1)))
    project.rules(stepped=[expect("many", "count(*) > 1", "fail")])
    assert "raise its rate limit" in project.run(ok=False).error("stepped")
    project.models(stepped=model("streaming_table", files.format(2)))
    project.run()
    assert project.rows("stepped", "id") == [(1,), (2,)]
