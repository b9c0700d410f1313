"""Contracts: constraints that Delta enforces on every writer."""

from datetime import date
from decimal import Decimal

import pytest

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.materializations.materialized_view import view as views
from tests.support.project import expect_type, model

ENFORCED = {"contract": {"enforced": True}}
QUIET = {"warn_unsupported": False}
ZIP = {"type": "check", "name": "zip_has_digits", "expression": r"zip regexp '^\\d{5}$'", **QUIET}
DAY = {"type": "check", "expression": "try_cast(day as date) is not null", **QUIET}


def contract(*constraints, **more_columns):
    columns = [{"name": "id", "data_type": "int", "constraints": [{"type": "not_null", **QUIET}]}]
    columns += [
        {"name": name, "data_type": type_} for name, type_ in {"zip": "string", "day": "string", **more_columns}.items()
    ]
    return {"config": ENFORCED, "columns": columns, "constraints": list(constraints)}


def assert_refuses(project, name, row):
    with pytest.raises(SparkError, match="CHECK constraint"):
        project.insert(name, row)


@pytest.mark.essential
def test_checks_refuse_bad_rows_and_types_quarantine_them(project):
    project.write("landing/1.csv", "id,zip,day\n1,01234,2024-01-31\n")
    project.write("prices/1.csv", "price,day\n1.5,2024-01-31\n")
    project.models(
        checked=model("copy_into", "select * from read_files('landing', format => 'csv')"),
        typed=model("streaming_table", "select price as amount, day from stream read_files('prices', format => 'csv')"),
    )
    types = [
        expect_type("money", "amount", "decimal(10,2)", "quarantine"),
        expect_type("dated", "day", "date", "quarantine"),
    ]
    project.describe(checked=contract(ZIP, DAY), typed={"data_tests": types})
    project.run()
    project.run("-s", "checked", "--full-refresh")
    for row in ("null, '01234', '2024-01-31'", "2, 'ddddd', '2024-01-31'", "2, '01234', '2024-02-31'"):
        assert_refuses(project, "checked", row)

    project.write("landing/2.csv", "id,zip,day\n2,54321,2024-02-01\n3,5432x,2024-02-01\n")
    project.write("prices/2.csv", "price,day\nfifty,2024-02-01\n2.50,31/01/2024\n,2024-02-02\n")
    error = project.run(ok=False).error("checked")
    assert f"The constraint zip_has_digits ({ZIP['expression']}) refuses a row" in error
    assert '{"id":3,"zip":"5432x","day":"2024-02-01"}' in error
    assert project.rows("checked", "id") == [(1,)]
    assert project.rows("typed") == [(None, date(2024, 2, 2)), (Decimal("1.50"), date(2024, 1, 31))]
    assert project.rows("typed__quarantine", "amount, day, _failed_expectations[0]") == [
        *(("2.50", "31/01/2024", "dated"), ("fifty", "2024-02-01", "money"))
    ]


def test_a_view_gets_a_constraint_that_is_added_together_with_an_upgrade(project, monkeypatch):
    project.models(viewed=model("materialized_view", "select 1 as id, '01234' as zip, 'today' as day"))
    project.describe(viewed=contract())
    project.run()
    monkeypatch.setattr(views, "_COMPILER_VERSION", views._COMPILER_VERSION + 1)
    project.describe(viewed=contract(ZIP))
    project.run()
    assert_refuses(project, "viewed", "2, 'x', 'today'")


@pytest.mark.long
def test_every_kind_of_table_keeps_its_constraints_as_they_change(project):
    project.source("rows", "id int, zip string, day string", "1, '01234', 'it\\'s'")
    kinds = {
        "streamed": model("streaming_table", "select * from stream($s.rows)"),
        "changed": model("apply_changes", "select * from stream($s.rows)", keys="id", sequence_by="zip"),
        "viewed": model("materialized_view", "select * from $s.rows"),
        "plain": model("table", "select * from $s.rows"),
        "merged": model("incremental", "select * from $s.rows", unique_key="id", on_schema_change="append_new_columns"),
    }
    project.models(**kinds)
    project.describe(**dict.fromkeys(kinds, contract(ZIP)))
    project.run()
    for name in kinds:
        assert_refuses(project, name, "2, 'x', 'it\\'s'")

    project.describe(**dict.fromkeys(kinds, contract(DAY)))
    failed = project.run(ok=False)
    for name in kinds:
        assert "check_" in failed.error(name) and "it's" in failed.error(name)
        assert_refuses(project, name, "2, 'x', 'it\\'s'")

    project.sql("alter table $s.rows add column n int")
    project.insert("rows", "2, 'x', 'it\\'s', 1")
    assert "`n` is not in the contract" in project.run("-s", "streamed", ok=False).error("streamed")
    quoted = {"type": "check", "name": "quoted", "expression": "day = 'it''s' and coalesce(n, 1) > 0", **QUIET}
    project.describe(**dict.fromkeys(kinds, contract(quoted, n="int")))
    project.run("--exclude", "merged")
    project.sql("alter table $s.merged drop constraint zip_has_digits")
    project.run("-s", "merged")
    project.insert("rows", "3, 'y', 'it\\'s', -1")
    failed = project.run(ok=False)
    for name in kinds:
        assert project.rows(name, "id") == [(1,), (2,)]
        assert "constraint quoted" in failed.error(name)
        assert_refuses(project, name, "4, 'x', 'its', 1")
    assert '{"id":3,"zip":"y","day":"it\'s","n":-1}' in failed.error("viewed")
