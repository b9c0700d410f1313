"""Whatever wrote the files, and however they fall into runs, every value is in the table or the load says why not."""

import json
import random
import re

import pytest

from tests.support.files import deliver, from_files
from tests.support.random_tables import WRITERS, Table, stored_rows

RUNS = 3
STOP = re.compile(r"In (\w+/\d)\.\w+, '(?s:.*)' in column `(\w+)` is not a valid|(\w+/\d)\.csv .*backslash")
UNSEEN = re.compile(r"name `(\w+)` cannot be resolved(?s:.*)schemaHints")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 11))])
def test_every_value_is_kept_or_the_load_stops(slow_project, seed):
    project, rng = slow_project, random.Random(seed)
    tables = {writer: Table.random(rng, writer) for writer in WRITERS}
    models = {
        name: from_files(f"'{name}'", columns=rng.choice(["*", ", ".join(f"`{c}`" for c in ("id", *table.columns))]))
        for name, table in tables.items()
    }
    runs = {name: sorted([0, *rng.choices(range(RUNS), k=len(table.files) - 1)]) for name, table in tables.items()}
    project.models(**models)
    stops = {}
    for run in range(RUNS):
        due = [name for name in tables if run in runs[name] and name not in stops]
        for name, table in tables.items():
            files = [(n, rows) for n, rows in enumerate(table.files) if runs[name][n] == run]
            deliver(project, {f"{name}/{n}.{table.format}": table.content(project, rows) for n, rows in files})
        stops |= stopped(project, due)
    project.models(**{f"{name}_whole": sql for name, sql in models.items()})
    stops |= stopped(project, [f"{name}_whole" for name in tables])

    compared = 0
    for name, table in tables.items():
        loaded = {each: stored_rows(project, each) for each in (name, f"{name}_whole") if each not in stops}
        for each in {name, f"{name}_whole"} - loaded.keys():
            first_files = table.files[: runs[name].count(0)] if each == name else table.files
            check_stop(table, first_files, stops[each])
        rescued = [check_rows(table, rows) for rows in loaded.values()]
        if len(loaded) == 2 and not any(rescued):
            assert loaded[name] == loaded[f"{name}_whole"], name
            assert sorted_types(project, name) == sorted_types(project, f"{name}_whole"), name
            compared += 1
    assert compared >= len(tables) // 2


def stopped(project, names):
    results = project.run("-s", *names, ok=None).results if names else {}
    return {name: result.message for name, result in results.items() if str(result.status) == "error"}


def check_stop(table, first_files, message):
    """Only text in a column of numbers, Spark's backslashes, and a key that Spark left out as NULL are reasons."""
    if table.writer == "spark_json" and (unseen := UNSEEN.search(message)):
        assert all(row[unseen[1]] is None for rows in first_files for row in rows), message
        return
    found = STOP.search(message)
    assert found, message
    assert may_not_fit(table, found[2]) if found[2] else table.writer == "spark_csv", message


def may_not_fit(table, column):
    """In CSV, text can look like a number until a later file shows that it is none."""
    return column == "code" or (table.format == "csv" and "text" in column)


def check_rows(table, stored):
    """Gives the number of values that were kept raw."""
    rescued = 0
    for written, row in zip((row for rows in table.files for row in rows), stored, strict=True):
        raw = json.loads(row.get("_rescued_data", "{}"))
        for column, value in written.items():
            assert table.is_kept(value, raw.get(column, row.get(column))), (table.writer, column, value, row)
            assert column not in raw or may_not_fit(table, column), (table.writer, column, value, row)
            rescued += column in raw
    return rescued


def sorted_types(project, table):
    """Columns and fields are in the order in which they came."""
    return {name: sorted(re.split("[<,>]", type_)) for name, type_ in project.columns(table)}
