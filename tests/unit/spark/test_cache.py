"""When the metadata that the models of a run share is no longer given."""

from itertools import count

import pytest

from dbt.adapters.lakeflow.spark.cache import MetadataCache
from dbt.adapters.lakeflow.sql.names import TableName

ORDERS, ITEMS = TableName.of("s", "orders"), TableName.of("s", "items")


@pytest.fixture
def load():
    return count(1).__next__


@pytest.mark.parametrize(
    ("table", "is_forgotten"),
    [
        (ORDERS, True),
        (TableName.of("catalog", "s", "Orders"), True),
        (TableName.of("s", "orders__quarantine"), True),
        (TableName.of("s__lakeflow", "orders__ledger_1_0a1b2c3d"), True),
        (TableName.of("delta", "/some/folder"), True),
        (TableName.of("s", "orders_by_day"), False),
        (ITEMS, False),
        (None, False),
    ],
    ids=str,
)
def test_a_write_invalidates_its_table_and_those_that_belong_to_it(load, table, is_forgotten):
    cache = MetadataCache()
    cache.get(table, "history", load)
    cache.invalidate(ORDERS)
    assert cache.get(table, "history", load) == (2 if is_forgotten else 1)


def test_a_write_to_an_unknown_table_invalidates_everything(load):
    cache = MetadataCache()
    assert [cache.get(table, "key", load) for table in (ORDERS, None, ORDERS)] == [1, 2, 1]
    cache.invalidate()
    assert [cache.get(table, "key", load) for table in (ORDERS, None)] == [3, 4]


def test_a_value_that_was_on_its_way_during_a_write_is_not_kept(load):
    cache = MetadataCache()
    assert cache.get(ORDERS, "history", lambda: cache.invalidate(ORDERS) or "stale") == "stale"
    assert cache.get(ORDERS, "history", load) == 1


def test_a_table_that_was_missing_is_asked_for_again(load):
    cache = MetadataCache()
    assert cache.get(ORDERS, "description", lambda: None) is None
    assert cache.get(ORDERS, "description", load) == 1


def test_all_values_expire_together(load, monkeypatch):
    cache, given = MetadataCache(), []
    for now, table in ((100, ORDERS), (129, ITEMS), (129, ORDERS), (131, ITEMS)):
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        given.append(cache.get(table, "history", load))
    assert given == [1, 2, 1, 3]
