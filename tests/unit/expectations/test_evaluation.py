"""The SQL that gives each row its action, run on DuckDB."""

import duckdb
import pytest
import sqlglot

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION
from dbt.adapters.lakeflow.config.rules import Rule, read_rule
from dbt.adapters.lakeflow.expectations.evaluation import BROKEN, counts_query, passing, with_actions

POSITIVE, SMALL = "n > 0", "n < 10"


def run(sql):
    return duckdb.sql(sqlglot.transpile(sql, "spark", "duckdb")[0]).fetchall()


def rows_of(*numbers):
    return " UNION ALL ".join(f"SELECT CAST({number} AS int) AS n" for number in numbers)


@pytest.mark.parametrize(
    ("rules", "number", "broken", "action"),
    [
        ([Rule("a", POSITIVE, "drop")], 1, None, "kept"),
        ([Rule("a", POSITIVE, "drop")], "NULL", ["a"], "drop"),
        ([Rule("a", POSITIVE, "warn")], 0, ["a"], "kept"),
        ([Rule("a", POSITIVE, "drop"), Rule("b", "n = 5", "quarantine")], 0, ["a", "b"], "quarantine"),
        ([Rule("a", POSITIVE, "fail"), Rule("b", "n = 5", "quarantine")], 0, ["a", "b"], "fail"),
        ([Rule("a", POSITIVE, "drop", where="n < -5")], 0, None, "kept"),
        ([Rule("a", POSITIVE, "drop", where="n < -5")], "NULL", None, "kept"),
        ([Rule("a", POSITIVE, "drop", where="n < -5")], -6, ["a"], "drop"),
    ],
)
def test_a_row_takes_the_action_of_the_strictest_rule_that_it_breaks(rules, number, broken, action):
    assert run(f"SELECT {BROKEN}, {ACTION} FROM ({with_actions(rows_of(number), rules, {})})") == [(broken, action)]


def test_an_exempt_row_breaks_nothing_and_a_refused_row_is_not_late():
    evaluated = with_actions(rows_of(-2, -1, 1, 2), [Rule("a", POSITIVE, "drop")], {"a": "n = -1"}, late="n IN (-2, 1)")
    assert run(f"SELECT {ACTION} FROM ({evaluated}) ORDER BY n") == [("drop",), ("kept",), ("late",), ("kept",)]


def test_the_counts_and_the_plain_filter_agree_with_the_actions():
    rules, rows = (
        [Rule("a", POSITIVE, "drop"), Rule("b", SMALL, "quarantine"), Rule("c", "n <> 5")],
        rows_of(0, 1, 5, 20),
    )
    # All, dropped, quarantined, late, kept with a warning, and each rule's violations.
    assert run(counts_query(f"({with_actions(rows, rules, {})})", rules)) == [(4, 1, 1, 0, 0, 1, 1, 1, 1)]
    assert sorted(run(passing(rows, rules))) == [(1,), (5,)]


@pytest.mark.parametrize(
    ("config", "violations", "fails"),
    [
        ({"on_violation": "fail"}, 1, True),
        ({"on_violation": "drop"}, 200, False),
        ({"fail_above": 3}, 3, False),
        ({"fail_above": 3}, 4, True),
        ({"fail_above": "0.5 %"}, 1, False),
        ({"fail_above": "0.5 %"}, 2, True),
    ],
)
def test_a_rule_fails_an_update_of_200_rows_only_above_its_limit(config, violations, fails):
    assert read_rule("a", POSITIVE, config).fails_update(violations, 200) == fails
