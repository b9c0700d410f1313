"""`dbt-lakeflow explain`, against what the next run then does."""

import re
from collections import defaultdict

import pytest

from dbt.adapters.lakeflow.sql.quoting import without_key_marks
from tests.support.faults import intercept, is_write
from tests.support.project import expect, model, view

FILES = "read_files('landing', format => 'csv')"
WINDOWED = """select window.start, count(*) as n from stream($s.rows)
    watermark timestamp_seconds(id * 60) as at delay of interval 1 second group by window(at, '1 minute')"""
# What differs between any two attempts: their ids, and the clock.
_GENERATED = re.compile(r"_\d+_[0-9a-f]{8}\b|[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b0*1\d{12}\b|\s")


def stored_files(project):
    folder = project.location("rows").parent
    schemas = folder.parent.glob(f"{project.schema}__lakeflow.db")
    return {path for schema in (folder, *schemas) for path in schema.rglob("*")}


def explained(project):
    """For each model: the line that `explain --sql` prints, and its statements."""
    before, found = stored_files(project), {}
    for part in re.split(r"^(?=\w+ \[\w+\] )", project.command("explain", "--sql"), flags=re.MULTILINE)[1:]:
        head, _, statements = part.partition("\n\n")
        found[part.split()[0]] = head, [_GENERATED.sub("", sql) for sql in statements.split(";\n")[:-1]]
    assert stored_files(project) == before
    return found


def record_statements(monkeypatch):
    """For each model, those that Spark carries out from here on."""
    sent = defaultdict(list)

    def recording(node, sql, send):
        result = send()
        sent[node].append(without_key_marks(sql))
        return result

    intercept(monkeypatch, recording)
    return sent


def test_it_prints_the_statements_that_the_run_then_sends(project, monkeypatch):
    project.source("rows", "id int, x int")
    project.models(
        copied=model("copy_into", f"select id, x from {FILES}"),
        windowed=model("streaming_table", WINDOWED),
        changed=model("apply_changes", "select * from stream($s.rows)", keys="x", sequence_by="id"),
        totals=view("select x, avg(id) as mean from $s.rows group by x", refresh_policy="incremental"),
    )
    project.rules(copied=[expect("odd", "id % 2 = 1", "quarantine")], totals=[expect("some", "x > 0", "drop")])
    sent = record_statements(monkeypatch)
    for step, refresh in enumerate(("full", "incremental")):
        project.insert("rows", f"{2 * step + 1}, 1", f"{2 * step + 2}, {step}")
        project.write(f"landing/{step}.csv", "id,x\n1,1\n2,1\n")
        told = explained(project)
        sent.clear()
        outcome = project.run()
        assert told.keys() == outcome.results.keys()
        for name, (head, statements) in told.items():
            assert f"] {refresh}: " in head and f"({outcome.response(name)['technique']})" in head
            # The run ends by dropping the hidden tables that it no longer needs.
            writes = [sql for sql in sent[name] if is_write(sql) and not sql.startswith("DROP")]
            views = [sql for sql in statements if sql.startswith("CREATETEMPORARY")]
            assert [sql for sql in statements if sql not in views] == [_GENERATED.sub("", sql) for sql in writes], name
            assert set(views) <= {_GENERATED.sub("", sql) for sql in sent[name]}, name
            assert len(writes) >= 2, name


@pytest.mark.essential
def test_it_exits_with_1_where_a_run_or_a_full_refresh_would_stop(project):
    project.source("rows", "id int", "1")
    project.write("landing/1.csv", "id\n1\n")
    streamed = model("streaming_table", "select * from stream($s.rows)")
    project.models(loaded=model("copy_into", f"select id from {FILES}"), ruled=streamed)
    project.rules(ruled=[expect("small", "id < 2", "fail")])
    project.run()
    project.remove("landing/1.csv")
    project.insert("rows", "2")
    before = stored_files(project)

    told = project.command("explain", exits=1)
    assert "loaded [copy_into] no_op: no new files" in told
    assert "ruled [streaming_table] stop: The rule small (id < 2) is broken by 1 of 1 rows" in told

    loss = "would lose the rows of loaded files that are gone (1), such as landing/1.csv"
    project.write("landing/2.csv", "id\n2\n")
    refresh = ("explain", "--full-refresh", "--select", "loaded")
    assert f"stop: A full refresh {loss}" in project.command(*refresh, exits=1)
    allowed = project.command(*refresh, "--vars", "{lakeflow_allow_data_loss: loaded}")
    assert "loaded [copy_into] full: full refresh" in allowed and f"It {loss}" in allowed
    assert stored_files(project) == before


def test_a_model_whose_input_is_not_built_yet_waits_for_it(project):
    project.source("rows", "id int", "1")
    project.models(
        below=view("select id, count(*) as n from $s.rows group by 1"), above=view("select * from {{ ref('below') }}")
    )
    told = project.command("explain")
    assert "below [materialized_view] full: first build" in told
    assert "above [materialized_view] waiting: it cannot be planned before below has run" in told
