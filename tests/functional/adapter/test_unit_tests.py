"""Unit tests of what a model would store."""

import pytest
import yaml

from tests.support.project import expect, expect_type, model, view

ORDERS = "select * from stream({{ ref('raw') }})"
GIVEN = [
    {"id": 1, "status": "new", "n": "1", "at": 1},
    {"id": 1, "status": "paid", "n": "2", "at": 2},
    {"id": 2, "status": "bad", "n": "3", "at": 1},
    {"id": 3, "status": "new", "n": "x", "at": 1},
]


def unit_test(name, tested, result, *rows):
    test = {
        "name": name,
        "model": tested,
        "given": [{"input": "ref('raw')", "rows": GIVEN}],
        "expect": {"rows": [*rows]},
    }
    return test | ({"config": {"meta": {"lakeflow_result": result}}} if result else {})


@pytest.mark.essential
def test_a_test_can_ask_for_the_table_or_for_what_is_kept_out(thrift_project):
    project = thrift_project
    changes = {"keys": "id", "sequence_by": "at", "stored_as_scd_type": 2}
    project.models(
        raw=model("table", "select 9 as id, '' as status, '' as n, 1 as at"),
        versions=model("apply_changes", ORDERS, **changes),
        snapshots=model("apply_changes", ORDERS, from_snapshot=True, **changes),
        once=model("streaming_table", ORDERS, deduplicate_by="id"),
        timed=model(
            "streaming_table",
            f"{ORDERS} watermark timestamp_seconds(-at) as ts delay of interval 1 hour",
            deduplicate_by="id",
        ),
        strict=view("select * from {{ ref('raw') }}"),
        related=view("select id + 1 as id from {{ ref('raw') }}"),
    )
    arguments = {"column_name": "id", "to": "ref('raw')", "field": "id"}
    project.rules(
        versions=[expect("good", "status <> 'bad'", "quarantine")],
        once=[expect("fine", "status <> 'bad'", "drop"), expect_type("whole", "n", "int")],
        strict=[expect("few", "count(*) < 4", "fail")],
        related=[{"relationships": {"name": "known", "arguments": arguments, "config": {"on_violation": "drop"}}}],
    )

    def versions(*rows):
        return [dict(zip(("id", "__START_AT", "__END_AT"), row, strict=True)) for row in rows]

    def kept_out(*rows):
        return [dict(zip(("id", "n", "_failed_expectations", "_action"), row, strict=True)) for row in rows]

    left_out = kept_out((1, "2", None, "duplicate"), (2, "3", "fine", "drop"), (3, "x", "whole", "quarantine"))
    tests = [
        unit_test("as_before", "versions", None, *GIVEN),
        unit_test("history", "versions", "table", *versions((1, 1, 2), (1, 2, None), (3, 1, None))),
        unit_test("compared", "snapshots", "table", *versions((1, 1, 2), (1, 2, None), (2, 1, 2), (3, 1, 2))),
        unit_test("refused", "versions", "kept_out", *kept_out((2, "3", "good", "quarantine"))),
        unit_test("first", "once", "table", {"id": 1, "n": 1}),
        unit_test("earliest", "timed", "table", {"id": 1, "at": 2}, {"id": 2, "at": 1}, {"id": 3, "at": 1}),
        unit_test("others", "once", "kept_out", *left_out),
        unit_test("of_fixtures", "related", "table", {"id": 2}, {"id": 2}, {"id": 3}),
        unit_test("wrong", "once", "table", {"id": 1, "n": 2}),
        unit_test("stopped", "strict", "table"),
        unit_test("misspelt", "once", "tabel"),
    ]
    project.write("models/unit_tests.yml", yaml.safe_dump({"unit_tests": tests}))
    project.run("-s", "raw")
    outcome = project.dbt("test", "-s", "test_type:unit", ok=False)
    others = {name: status for name, status in outcome.statuses().items() if status != "pass"}
    assert others == {"wrong": "fail", "stopped": "error", "misspelt": "error"}, outcome.output
    assert "would break the rule few" in outcome["stopped"].message and "'table'?" in outcome["misspelt"].message
    assert project.hidden_tables() == [] and [row[1] for row in project.sql("show tables in $s")] == ["raw"]
