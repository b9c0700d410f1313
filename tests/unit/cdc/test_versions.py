"""The SQL that folds events into the rows of an SCD table, run on DuckDB against the plain-Python model."""

import re
from collections import Counter
from random import Random

import duckdb
import pytest
import sqlglot

from dbt.adapters.lakeflow.cdc.events import DELETE, EVENT_KIND, SEQUENCE, TRUNCATE, UPSERT, EventShape
from dbt.adapters.lakeflow.cdc.scd import versions
from dbt.adapters.lakeflow.cdc.timeline import truncates_among
from dbt.adapters.lakeflow.config.apply_changes import read_changes_spec
from tests.support.cdc_model import current_rows, history_rows

KINDS_OF_EVENT = {"U": UPSERT, "D": DELETE, "T": TRUNCATE}
HISTORIES = {
    "latest": ({}, None),
    "every_change": ({"stored_as_scd_type": 2}, lambda values: values),
    "changes_of_a": ({"stored_as_scd_type": 2, "track_history_column_list": "a"}, lambda values: values[0]),
}


def random_events(seed, truncates):
    random = Random(seed)
    events = [
        (
            (key,),
            random.randint(1, 8),
            random.choice("UUUD"),
            (random.choice([None, 1, 2]), random.choice([None, 1, 2])),
        )
        for key in (None, *range(60))
        for _ in range(random.randint(0, 7))
    ]
    return events + [((None,), sequence, "T", (None, None)) for sequence in truncates]


@pytest.mark.parametrize("truncates", [(), (3, 5)], ids=["whole", "truncated"])
@pytest.mark.parametrize("keeps_values", [False, True])
@pytest.mark.parametrize("history", HISTORIES)
def test_the_rows_depend_only_on_the_set_of_events(history, keeps_values, truncates):
    (config, tracked), events = HISTORIES[history], random_events(len(history), truncates)
    spec = read_changes_spec({"keys": "id", "sequence_by": "at", "ignore_null_updates": keeps_values, **config})
    shape = EventShape(spec, dict.fromkeys(("id", "a", "b"), "int"), "int")
    engine = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})
    engine.execute(f"create table events ({SEQUENCE} int, {EVENT_KIND} int, id int, a int, b int)")
    rows = [(sequence, KINDS_OF_EVENT[kind], *key, *values) for key, sequence, kind, values in events]
    engine.execute(f"insert into events values {', '.join(map(str, rows))}".replace("None", "null"))

    query = "SELECT * FROM events"
    # DuckDB has no SORT BY, which only lays out the files.
    sql = versions(shape, query, truncates_among(query) if truncates else None).rows().partition(" SORT BY")[0]
    # sqlglot would drop the second argument, which skips NULLs.
    sql = re.sub(r"last\((if\(.*?\)), true\)", r"last_value(\1) IGNORE NULLS", sql)
    found = engine.sql(sqlglot.transpile(sql, "spark", "duckdb")[0]).fetchall()
    expected = history_rows(events, keeps_values, tracked) if tracked else current_rows(events, keeps_values)
    assert expected and Counter(found) == Counter(expected)
