"""No row vanishes uncounted: every place that reports on random rules agrees with plain Python, over three updates."""

import csv
import io
import json
from collections import defaultdict
from random import Random

import pytest

from dbt.adapters.lakeflow.sql.quoting import literal
from tests.support.project import in_order, model
from tests.support.random_rules import COLUMNS, DBT_UTILS, broken_by, judged, random_rows, random_rules

PARENT = "-- depends_on: {{ ref('allowed') }}\n"
FILES = "read_files('landing', format => 'csv', schemaHints => 'id int, n int, price double')"
ACCUMULATING = {
    "streamed": model("streaming_table", "select * from stream($s.arrivals)"),
    "copied": model("copy_into", f"{PARENT}select * from {FILES}"),
    "changed": model("apply_changes", "select * from stream($s.arrivals)", keys="id", sequence_by="id"),
}
INCREMENTAL = {"refresh_policy": "incremental_strict"}
WHOLE = {
    # Its rows repeat.
    "viewed": model("materialized_view", f"{PARENT}select id % 2 as id, n, code, price from $s.now", **INCREMENTAL),
    "grouped": model(
        "materialized_view",
        "select id % 12 as id, max(n) as n, min(code) as code, min(price) as price from $s.now group by 1",
        **INCREMENTAL,
    ),
    "plain": model("table", "select * from $s.now"),
    "filtered": model("view", "select * from $s.now"),
}


def result_of(name, rows):
    if name == "viewed":
        return [(row[0] % 2, *row[1:]) for row in rows]
    if name != "grouped":
        return rows
    groups = defaultdict(list)
    for row in rows:
        groups[row[0] % 12].append(row)
    return [
        (
            key,
            *(
                pick((r[at] for r in group if r[at] is not None), default=None)
                for at, pick in enumerate((max, min, min), 1)
            ),
        )
        for key, group in groups.items()
    ]


def as_values(rows):
    return [
        ", ".join("null" if v is None else literal(v) if isinstance(v, str) else str(v) for v in row) for row in rows
    ]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([COLUMNS, *rows])
    return text.getvalue()


def expected_in_test(name, rule, last, kept, waiting, parents):
    if rule.action == "quarantine":
        return sum(rule.name in row[-1].split() for row in waiting)
    if rule.action == "drop" or rule.test == "expect_type" or name == "changed":
        return last.violations[rule.name]
    return sum(bool(broken_by(row, [rule], parents)) for row in kept)


def assert_reported(name, result, event, fates):
    response, quality, refused = result.adapter_response, event["data_quality"], fates.dropped + len(fates.quarantined)
    assert len(fates.kept) + refused == fates.evaluated
    assert (response["rows_dropped"], response["rows_quarantined"]) == (fates.dropped, len(fates.quarantined))
    assert (quality["dropped_records"], quality["quarantined_records"]) == (refused, len(fates.quarantined))
    assert quality["warned_records"] == fates.warned
    assert {e["name"]: (e["passed_records"], e["failed_records"]) for e in quality["expectations"]} == {
        rule: (fates.evaluated - failed, failed) for rule, failed in fates.violations.items()
    }
    if name not in ("viewed", "grouped"):
        assert response["rows_affected"] == event["metrics"]["num_output_rows"] == len(fates.kept)


@pytest.mark.parametrize(
    ("seed", "updates"), [(0, 2), *(pytest.param(seed, 3, marks=pytest.mark.long) for seed in range(1, 6))]
)
def test_every_count_equals_an_independent_one(new_project, seed, updates):
    project, random = new_project(("thrift", "session", "connect")[seed % 3]), Random(seed)
    rules = {
        name: random_rules(random, name, ["warn", "drop", *["quarantine"] * (name != "filtered")], PARENT in sql)
        for name, sql in (ACCUMULATING | WHOLE).items()
    }
    project.write("dbt_packages/dbt_utils/dbt_project.yml", "name: dbt_utils")
    project.write("dbt_packages/dbt_utils/macros/tests.sql", DBT_UTILS)
    project.models(allowed=model("view", "select * from $s.keys"), **ACCUMULATING, **WHOLE)
    project.rules(**{name: [rule.declared for rule in own] for name, own in rules.items()})
    for table in ("arrivals", "now"):
        project.source(table, "id int, n int, code string, price string")
    project.source("keys", "id int", "null", *map(str, range(6)))
    parents, now, kept, waiting = set(range(6)), [], defaultdict(list), defaultdict(list)

    for update in range(updates):
        new = random_rows(random, range(update * 60, update * 60 + 60))
        project.write(f"landing/{update}.csv", as_csv(new))
        project.insert("arrivals", *as_values(new))
        project.insert("now", *as_values(new))
        now += new
        if update == updates - 1:
            project.sql("delete from $s.now where id % 3 = 0", "update $s.now set n = 3 where id % 4 = 1")
            project.sql("update $s.keys set id = id + 6 where id < 2")
            now, parents = [(r[0], 3 if r[0] % 4 == 1 else r[1], *r[2:]) for r in now if r[0] % 3], set(range(2, 8))
        built = project.dbt("build")
        logged = dict(
            project.sql(
                "select origin.flow_name, max_by(details, timestamp) from $s__lakeflow.event_log "
                "where event_type = 'flow_progress' group by 1"
            )
        )
        for name, own in rules.items():
            fates = judged(new if name in ACCUMULATING else result_of(name, now), own, parents)
            kept[name] = kept[name] * (name in ACCUMULATING) + fates.kept
            waiting[name] = waiting[name] * (name in ACCUMULATING) + fates.quarantined
            assert project.rows(name) == in_order(kept[name]), name
            for rule in own:
                count = expected_in_test(name, rule, fates, kept[name], waiting[name], parents)
                assert (built[rule.name].failures, str(built[rule.name].status)) == (count, "warn" if count else "pass")
            if name != "filtered":
                labelled = "id, n, code, price, array_join(_failed_expectations, ' ')"
                assert project.rows(f"{name}__quarantine", labelled) == in_order(waiting[name]), name
                assert built.refresh(name) == ("incremental" if update and name != "plain" else "full")
                assert_reported(name, built[name], json.loads(logged[name])["flow_progress"], fates)
    assert all(kept.values()) and sum(map(bool, waiting.values())) >= 4, "the rules were too hard or too easy to tell"
    assert project.sql("describe history $s__lakeflow.event_log")[0][0] == updates - 1, "one commit a run"
