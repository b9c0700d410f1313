"""The metadata cache: what Spark has said about each table, shared by the models of one run."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from dbt.adapters.lakeflow.sql.names import TableName

# A model may overlook for this long what someone outside the run wrote. All entries expire together, as some rest on
# others.
_LIFE_SECONDS = 30

_Value = TypeVar("_Value")


@dataclass
class _Entry:
    value: Any = None


class MetadataCache:
    """Values by the table that they describe. Under None are those that no single table's write can change."""

    def __init__(self) -> None:
        self._tables: dict[TableName | None, dict[Hashable, _Entry]] = {}
        self._expires_at = 0.0
        self._lock = threading.Lock()

    def get(self, table: TableName | None, key: Hashable, load: Callable[[], _Value]) -> _Value:
        """Return the cached value, or else load and keep it. None is never kept."""
        with self._lock:
            if time.monotonic() > self._expires_at:
                self._tables, self._expires_at = {}, time.monotonic() + _LIFE_SECONDS
            entries = self._tables.setdefault(table, {})
            known: _Value | None = entries.get(key, _Entry()).value
            if known is not None:
                return known
            # The entry is placed before the load, so that a write which ends meanwhile discards it.
            entry = entries[key] = _Entry()
        value = entry.value = load()
        return value

    def invalidate(self, written: TableName | None = None) -> None:
        """Forget a table, with its quarantine and its hidden tables. With None, forget everything."""
        with self._lock:
            if written is None:
                self._tables = {}
            else:
                self._tables = {name: each for name, each in self._tables.items() if not _may_belong(name, written)}


def _may_belong(table: TableName | None, model: TableName) -> bool:
    """Schemas are not compared, as one table can go by several names. A path may lead to any table."""
    if table is None:
        return False
    name, own = table.name.lower(), model.name.lower()
    return name == own or name.startswith(f"{own}__") or "/" in name
