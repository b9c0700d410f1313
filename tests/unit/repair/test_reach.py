"""Which models downstream an erasure's condition can be applied to."""

import pytest

from dbt.adapters.lakeflow.repair.reach import joins_a_table_to_itself, passed_on, streams_all
from dbt.adapters.lakeflow.sql.names import TableName

REACHED = {TableName.of("s", "raw"): {"customer": "id"}}


@pytest.mark.parametrize(
    ("sql", "own", "column"),
    [
        ("select * from stream(s.raw)", ["id", "n"], "id"),
        ("select n as id, id as who from stream(s.raw)", ["id", "who"], "who"),
        ("select o.id, r.id as who from stream(s.other) o join s.raw r using (n)", ["id", "who"], "who"),
        ("select id, count(*) as n from s.raw group by id", ["id", "n"], "id"),
        ("select id + 1 as id from stream(s.raw)", ["id"], None),
        ("select o.id from stream(s.other) o join s.raw r using (n)", ["id"], None),
        ("select id from stream(s.raw) union all select id from stream(s.other)", ["id"], None),
        ("select id from (select id from s.raw union all select id from s.other)", ["id"], None),
    ],
)
def test_only_a_column_that_every_row_has_from_upstream_counts(sql, own, column):
    assert passed_on(sql, own, REACHED) == (column and {"customer": column})


@pytest.mark.parametrize(
    ("sql", "only_streams", "joins_itself"),
    [
        ("select * from stream(s.raw)", True, False),
        ("select * from stream(s.raw) union all select * from stream(s.raw)", True, False),
        ("select * from stream(s.raw) with (readChangeFeed = true)", False, False),
        ("select a.id, b.id as referrer from stream(s.raw) a join s.raw b on a.n = b.id", False, True),
    ],
)
def test_a_change_feed_and_a_self_join_may_keep_erased_values(sql, only_streams, joins_itself):
    kinds = dict.fromkeys(REACHED, "streaming_table")
    assert (streams_all(sql, kinds), joins_a_table_to_itself(sql, kinds)) == (only_streams, joins_itself)
