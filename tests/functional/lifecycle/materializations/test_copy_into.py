"""The configs of `copy_into`, and its strictness."""

from datetime import date

import pytest

from dbt.adapters.lakeflow.checkpoint import commit
from dbt.adapters.lakeflow.errors import ConnectionLost
from tests.support.faults import intercept
from tests.support.files import from_files
from tests.support.project import expect, model


def copied(arguments, columns="*", **config):
    return from_files(arguments, "copy_into", columns, **config)


@pytest.mark.essential
def test_a_load_is_strict_and_all_or_nothing(slow_project):
    project = slow_project
    project.write("landing/1.csv", "id,qty\n1,5\n")
    project.write("bad/1.csv", "qty\n1\nfifty\n")
    project.source("adopted", "qty smallint, id string, day date")
    project.models(
        fixed=copied("'landing'"),
        merging=copied("'landing'", copy_options={"mergeSchema": True}),
        adopted=copied("'landing'", "id, qty, date '2024-01-01' as day"),
        first=copied("'bad', schema => 'qty int'"),
    )
    assert "bad/1.csv, 'fifty' in column `qty` is not a valid int" in project.run(ok=False).error("first")
    project.write("bad/1.csv", "qty\n1\n50\n")
    project.write("landing/2.csv", "id,qty,Order Note\n2,6,x\n")
    assert "no column `Order Note`, which the new files bring (landing/2.csv)" in project.run(ok=False).error("fixed")
    assert project.rows("first") == [(1,), (50,)]
    assert project.rows("fixed") == [(1, 5)]
    assert project.rows("merging") == [(1, 5, None), (2, 6, "x")]

    project.write("landing/3.csv", "id,qty\n003,07\n4,70000\n")
    refused = project.run("-s", "merging", "adopted", ok=False)
    assert "landing/3.csv, '003' in column `id` is not a valid bigint" in refused.error("merging")
    assert "landing/3.csv, '70000' in column `qty` is not a valid smallint" in refused.error("adopted")
    project.write("landing/3.csv", "id,qty\n003,07\n")
    project.run("-s", "adopted")
    assert project.rows("adopted") == [(*row, date(2024, 1, 1)) for row in [(5, "1"), (6, "2"), (7, "003")]]


@pytest.mark.long
def test_choosing_forcing_and_validating(slow_project):
    project = slow_project
    for name in ("a1", "a2", "b1"):
        project.write(f"landing/{name}.csv", f"name;n\n{name};1\n")
    project.write("bare/a.csv", "x,0100\n")
    project.source("positional", "name string, n int")
    options = {"MULTILINE": "true", "inferSchema": "TRUE", "Header": "true"}
    project.models(
        patterned=copied("'landing'", pattern="a[0-9].csv", format_options=options, exclude_files="landing/a2.csv"),
        forced=copied("'landing'", files=["b1.csv", "c1.csv"], copy_options={"force": "true"}),
        checked=copied("'landing'", validate_rows="all", post_hook="select raise_error('a hook ran')"),
        untyped=copied("'landing'", files="b1.csv", format_options={"INFERSCHEMA": "False"}),
        positional=copied("'bare', header => false"),
    )
    first = project.run()
    assert first["checked"].message == "OK no_op: validated 3 rows from 3 files, wrote nothing"
    assert "| b1   | 1 |" in first.output
    assert not project.sql("show tables in $s like 'checked'")
    assert "`files` names landing/c1.csv, which is missing" in first.output
    assert project.rows("patterned") == [("a1", 1)]
    assert project.rows("positional") == [("x", 100)]
    assert project.rows("untyped") == [("b1", "1")]
    project.write("landing/b1.csv", "name;n\nb1;22\n")
    assert "`force` is set" in project.run("-s", "forced").output
    assert project.rows("forced") == [("b1", 1), ("b1", 22)]
    assert "would repeat its rows" in project.command("watch", "-s", "forced", exits=2)
    assert "would load nothing" in project.command(
        "watch", "-s", "patterned", "--vars", "{lakeflow_validate: all}", exits=2
    )

    project.write("bare/b.csv", "y,fifty\n")
    project.write("landing/a3.csv", "name;n\na3;1\n")
    validated = project.run("-s", "positional", "patterned", "--vars", "{lakeflow_validate: 10}", ok=False)
    assert "bare/b.csv, 'fifty' in column `n` is not a valid int" in validated.error("positional")
    assert "validated 1 row from 1 file" in validated["patterned"].message
    assert project.version("patterned") == 0


def test_validation_tries_rules_and_constraints(project):
    project.write("landing/a.csv", "n\n1\n-1\n")
    project.source("constrained", "n int")
    project.sql("alter table $s.constrained add constraint positive check (n > 0)")
    project.models(**dict.fromkeys(("constrained", "failing", "dropping"), copied("'landing'", validate_rows="all")))
    project.rules(failing=[expect("hard", "n > 0", "fail")], dropping=[expect("soft", "n > 0", "drop")])
    validated = project.run(ok=False)
    assert "constraint positive (n > 0) is broken by 1 of 2 rows" in validated.error("constrained")
    assert "hard (n > 0) is broken by 1 of 2 rows, which would fail the load" in validated.error("failing")
    assert "soft (n > 0) is broken by 1 of 2 rows (drop)" in validated.output
    assert (project.rows("constrained"), project.sql("show tables in $s like 'dropping'")) == ([], [])


def test_a_forced_load_that_lands_after_its_connection_was_lost_is_not_repeated(project, monkeypatch):
    project.write("landing/1.csv", "id\n1\n")
    project.models(forced=model("copy_into", "select * from read_files('landing')", copy_options={"force": True}))
    project.run()
    find, sent = commit._find_attempt, []

    def lose_answer(node, sql, send):
        result = send()
        if sql.startswith("INSERT") and "` BY NAME SELECT" in sql and not sent:
            sent.append(sql)
            # As if the server were still at work when the adapter looks.
            monkeypatch.setattr(commit, "_find_attempt", lambda *_: monkeypatch.setattr(commit, "_find_attempt", find))
            raise ConnectionLost("On purpose.")
        return result

    intercept(monkeypatch, lose_answer)
    project.run()
    assert project.rows("forced") == [(1,), (1,)]
