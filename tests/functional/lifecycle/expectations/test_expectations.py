"""Rules: enforced while writing, and reported by `dbt test`."""

import json
from functools import partial

import pytest
import yaml

from tests.support.project import expect, model, view

STREAM = "select * from stream($s.rows)"


@pytest.mark.essential
def test_the_documented_rules_are_enforced_reported_and_repaired(project, documented):
    page = partial(documented, "expectations.md")
    project.source("rows", "id int, status string, amount string", "1, 'paid', '5'", "2, 'paid', 'fifty'")
    project.insert("rows", "3, 'paid', '-1'", "4, 'refund', '-1'", "null, 'paid', '1'", "6, null, '1'", "7, 'odd', '1'")
    project.write("dbt_project.yml", f"name: shop\nprofile: shop\n{page('folder')}")
    nothing = {"has_status": None, "known_status": None}
    project.models(
        orders=model("streaming_table", STREAM),
        waiting=model("view", page("waiting"), expectations=nothing),
        lenient=model("view", "select * from $s.rows", expectations={"known_status": None, "has_id": "id > 0"}),
    )
    (orders,), (contract,) = (yaml.safe_load(page(name))["models"] for name in ("rules", "contract"))
    columns = {column["name"]: column for column in orders["columns"]}
    contract["columns"] = [columns.get(column["name"], {}) | column for column in contract["columns"]]
    orders["data_tests"].append("expectations_met")
    lenient = [{"expectations_met": {"name": "all_met"}}, expect("severe", "id > 1", severity="error")]
    lenient += [expect("bounded", "id > 1", error_if="> 5"), {"not_null": {"name": "plain", "column_name": "id"}}]
    project.describe(orders=orders | contract, lenient={"data_tests": lenient})

    built = project.dbt("build", "--store-failures", "--exclude", "has_id", ok=False)
    assert built["orders"].message == "OK full: first build, +2 rows, 3 dropped, 2 quarantined"
    assert project.rows("orders") == [(1, "paid", 5), (4, "refund", -1)]
    assert project.rows("waiting") == [("amount_is_money", 1), ("non_negative_amount", 2)]
    assert {name: (str(r.status), r.failures) for name, r in built.results.items() if r.failures is not None} == {
        **{"non_negative_amount": ("warn", 2), "amount_is_money": ("warn", 1), "expectations_met_orders_": ("warn", 2)},
        **{"all_met": ("warn", 2), "severe": ("fail", 2), "bounded": ("warn", 2), "plain": ("fail", 1)},
    }
    assert project.sql("select id, amount from $s_dbt_test__audit.amount_is_money") == [(2, "fifty")]
    assert [name for name, _ in project.columns("orders__quarantine")] == [
        *("id", "status", "amount", "_failed_expectations", "_quarantined_at", "_invocation_id")
    ]

    project.sql(page("repair").replace("analytics", "$s"))
    assert project.command("replay", "--select", "orders").strip() in documented.page("expectations.md")
    assert project.rows("orders", "amount") == [(-1,), (5,), (50,)]


def test_a_view_follows_the_clock_in_its_rules_and_undoes_edits_to_its_quarantine(project):
    project.source("rows", "id int, due timestamp", "1, timestamp '2020-01-01'", "2, timestamp '2999-01-01'")
    project.models(due=view("select * from $s.rows", refresh_policy="incremental"))
    project.rules(due=[expect("is_due", "due <= current_timestamp()", "quarantine", fail_above=2)])
    project.run()
    first = project.rows("due__quarantine")
    project.insert("rows", "2, timestamp '2999-01-01'", "3, current_timestamp()")
    assert project.run()["due"].message == "OK incremental: +1 row, 2 quarantined"
    assert project.rows("due__quarantine")[0] == first[0], "a row keeps its stamps while it fails"

    project.insert("rows", "4, null")
    assert "is broken by 3 of 5 rows, more than its fail_above of 2" in project.run(ok=False).error("due")
    project.sql("delete from $s.rows where id = 4", "delete from $s.due__quarantine")
    assert "shows DELETE" in project.run().response("due")["reason"]
    assert project.rows("due__quarantine", "id") == [(2,), (2,)]


@pytest.mark.long
def test_rules_are_judged_alone_with_ansi_mode_on_and_off(project):
    project.source("rows", "a int, b int, c int", "null, 0, 1", "null, 0, 0", "1, 0, 1", "1, 1, null", "1, 1, 1")
    modes = {"ansi": "true", "legacy": "false"}
    for name, ansi in modes.items():
        # Only without ANSI mode does this cast pass.
        sql = STREAM + " where int(concat('x', a)) is null" * (ansi == "false")
        project.models(**{name: model("streaming_table", sql, pre_hook=f"set spark.sql.ansi.enabled = {ansi}")})
    project.rules(
        **{
            name: [expect(f"{name}_ab", "a is null or b > 0", "quarantine"), expect(f"{name}_c", "c > 0", "quarantine")]
            for name in modes
        }
    )
    project.run()
    for name in modes:
        assert project.rows(name) == [(None, 0, 1), (1, 1, 1)]
        assert project.rows(f"{name}__quarantine", "a, b, c, array_join(_failed_expectations, ' ')") == [
            (None, 0, 0, f"{name}_c"),
            (1, 0, 1, f"{name}_ab"),
            (1, 1, None, f"{name}_c"),
        ]


@pytest.mark.essential
def test_a_broken_fail_rule_writes_nothing(project):
    project.source("rows", "id int, amount int", "1, 5")
    project.models(strict=model("streaming_table", STREAM), bounded=model("streaming_table", STREAM))
    positive = expect("positive", "amount > 0", "quarantine")
    project.rules(
        strict=[expect("has_id", "id is not null", "fail"), positive],
        bounded=[expect("mostly_positive", "amount > 0", "quarantine", fail_above="25%")],
    )
    project.run()
    project.insert("rows", "null, 7", "2, -1", "3, 3")
    failed = project.run(ok=False)
    assert "The rule has_id (id is not null) is broken by 1 of 3 rows" in failed.error("strict")
    assert '{"id":null,"amount":7}' in failed.error("strict")
    assert "more than its fail_above of 25%" in failed.error("bounded")
    assert [project.version(name) for name in ("strict", "strict__quarantine", "bounded")] == [0, 0, 0]
    assert project.hidden_tables() == []

    project.rules(strict=[expect("has_id", "id is not null", "drop"), positive])
    project.run("--select", "strict")
    assert project.rows("strict") == [(1, 5), (3, 3)]
    assert project.rows("strict__quarantine", "id") == [(2,)]


@pytest.mark.long
def test_three_chained_tables_warn_drop_and_fail(project):
    def land(name, *orders):
        lines = (json.dumps(dict(zip(("id", "amount", "customer"), order, strict=True))) for order in orders)
        project.write(f"landing/{name}.json", "\n".join(lines))

    project.models(
        bronze=model(
            "streaming_table", "select id, amount, customer from stream read_files('landing', format => 'json')"
        ),
        silver=model("streaming_table", "select * from stream({{ ref('bronze') }})"),
        gold=model("streaming_table", "select * from stream({{ ref('silver') }})"),
    )
    project.rules(
        bronze=[expect("valid_id", "id is not null")],
        silver=[expect("valid_amount", "amount >= 0", "drop")],
        gold=[expect("valid_customer", "customer is not null", "fail")],
    )
    land("1", (1, 10, "ann"), (None, 20, "bob"), (3, -5, "cy"), (4, 40, None))
    assert "valid_customer" in project.dbt("build", ok=False).error("gold")
    land("2", (5, 50, "dee"), (6, -6, "eve"))
    later = project.dbt("build", ok=False)
    assert "valid_customer" in later.error("gold")
    assert later.refresh("bronze") == later.refresh("silver") == "incremental"
    assert project.rows("bronze", "id") == [(None,), (1,), (3,), (4,), (5,), (6,)]
    assert project.rows("silver", "id") == [(None,), (1,), (4,), (5,)]
    assert "gold" not in [row[1] for row in project.sql("show tables in $s")]


@pytest.mark.long
def test_a_rule_can_be_added_later_and_a_wrong_one_is_refused(project):
    project.source("rows", "id int", "-1")
    project.models(**dict.fromkeys(("later", "typo", "value", "column", "generic"), model("streaming_table", STREAM)))
    project.models(plain=model("view", "select * from $s.rows"), orphan=model("table", "select * from $s.rows"))
    project.models(
        inlined=model("ephemeral", STREAM), beyond=model("streaming_table", "select * from {{ ref('inlined') }}")
    )
    project.run("--select", "later")
    parent = {"column_name": "id", "to": "ref('later')", "field": "id"}
    project.models(
        misspelt=model("table", "select 1 as id", expectation={"x": "id > 0"}),
        sourced=model("table", "select * from {{ source('raw', 'rows') }}"),
        no_field=model("table", "select id as own from {{ ref('later') }}"),
    )
    dropping = {"relationships": {"arguments": parent, "config": {"meta": {"on_violation": "drop"}}}}
    raw = {"name": "raw", "schema": project.schema, "tables": [{"name": "rows", "data_tests": [dropping]}]}
    project.write("models/sources.yml", yaml.safe_dump({"sources": [raw]}))
    own = {"arguments": parent | {"column_name": "own", "field": "own"}, "config": {"on_violation": "drop"}}
    project.describe(
        inlined={"data_tests": [expect("e", "id > 0", "drop")]},
        later={"data_tests": [expect("positive", "id > 0", "quarantine")]},
        typo={"data_tests": [expect("a", "id > 0", on_violaton="drop")]},
        value={"data_tests": [expect("b", "id > 0", "quarantined")]},
        column={"data_tests": [expect("c", "nope > 0")]},
        generic={"columns": [{"name": "id", "data_tests": [{"unique": {"config": {"on_violation": "drop"}}}]}]},
        plain={"data_tests": [expect("d", "id > 0", "quarantine")]},
        no_field={"data_tests": [{"relationships": own}]},
        orphan={"data_tests": [{"relationships": {"arguments": parent, "config": {"on_violation": "drop"}}}]},
    )
    outcome = project.run(ok=False)
    assert "Did you mean `on_violation`?" in outcome.error("typo")
    assert "Valid choices: warn, drop, quarantine, fail." in outcome.error("value")
    assert "The rule c (nope > 0) is not valid" in outcome.error("column")
    assert "A `unique` test cannot have `on_violation`" in outcome.error("generic")
    assert "a rule on a view can only warn or drop" in outcome.error("plain")
    assert "-- depends_on: {{ ref('later') }}" in outcome.error("orphan")
    assert "a rule on an ephemeral model can only warn" in outcome.error("beyond")
    assert "Did you mean `expectations`?" in outcome.error("misspelt")
    assert "A source is not written" in outcome.error("sourced")
    assert "`parent`.`own` cannot be resolved" in outcome.error("no_field")
    assert outcome.refresh("later") == "no_op"
    assert project.rows("later__quarantine") == []

    project.insert("rows", "-2", "2")
    project.run("--select", "later")
    assert project.rows("later") == [(-1,), (2,)]
    assert project.rows("later__quarantine", "id") == [(-2,)]
    project.run("--select", "later", "--full-refresh")
    assert project.rows("later__quarantine", "id") == [(-2,), (-1,)]
    project.sql("update $s.later__quarantine set id = -id")
    assert "would lose the repairs" in project.run("--select", "later", "--full-refresh", ok=False).error("later")
