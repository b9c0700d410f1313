"""Find the rows whose key an earlier row has, for `unique` and `deduplicate_by`.

A row is earlier if the table holds it. Of the new rows with one key, the first is the least by its columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.config.rules import Key
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifiers, subquery
from dbt.adapters.lakeflow.sql.values import comparable

_COMPETES, _PLACE, PREFERRED = "__lakeflow_competes", "__lakeflow_place", "__lakeflow_preferred"
# What `deduplicate_by` goes by among the rules.
DEDUPLICATION = ""


@dataclass(frozen=True)
class Keys:
    """What decides between the rows of a key. With none of it, they are only counted right."""

    # SQL for the values by which new rows are ordered.
    order: Sequence[str] = ()
    # By the name of a rule: a query for the keys that the table holds, or for those of them that the new rows may have.
    held: Mapping[str, str] = field(default_factory=dict)
    deduplicate_by: Key | None = None
    # SQL for a number. The new rows for which it is highest come first.
    preferred: str | None = None
    # How many `rivals` take to decide. With none, several keys are applied one after the other.
    rounds: int = 0
    # Whether the rows for which that goes wrong get the action UNDECIDED.
    shows_undecided: bool = False

    def order_for(self, parts: Sequence[str]) -> str:
        """Return what follows ORDER BY. The rows must have `preferred` as the column PREFERRED."""
        return ", ".join([f"{PREFERRED} DESC"] * bool(self.preferred) + list(self.order or parts))


def order_of(columns: Sequence[Column]) -> list[str]:
    return [f"{comparable(column.sql, column.tree)} NULLS LAST" for column in columns]


def key_names(key: Key) -> list[str]:
    return [f"__lakeflow_key_{number}" for number in range(len(key.parts))]


def in_scope(key: Key, where: str | None) -> str:
    """Return a condition, never NULL, for the rows that must not share a key."""
    tests = [f"({part}) IS NOT NULL" for part in key.parts if key.ignores_null]
    return " AND ".join([*tests, f"{subquery(where)} IS TRUE" if where else "true"])


def keys_of(rows: str, key: Key, where: str | None, more: Sequence[str] = ()) -> str:
    parts = (f"{part} AS {name}" for part, name in zip(key.parts, key_names(key), strict=True))
    return f"SELECT {', '.join((*parts, *more))} FROM {subquery(rows)} WHERE {in_scope(key, where)}"


def broadcast(query: str) -> str:
    return f"SELECT /*+ BROADCAST(few) */ * FROM ({query}) AS few"


def has_key_among(keys: str, key: Key, parts: Sequence[str]) -> str:
    """Return a condition that a query from `keys_of` has a row with these values."""
    names = [f"{name}_other" for name in key_names(key)]
    same = " AND ".join(f"{name} <=> ({part})" for name, part in zip(names, parts, strict=True))
    return f"EXISTS (SELECT 1 FROM ({keys}) AS others({identifiers(names)}) WHERE {same})"


def with_later_flagged(
    rows: str, flag: str, name: str, key: Key, competes: str, keys: Keys, is_shared: str | None = None
) -> str:
    """Add a column that is true for each row which `competes`, and is not the first of its key in the rule `name`.

    `is_shared` names a second column, which says whether several rows compete for that key.
    """
    helpers = {_COMPETES: competes} | ({PREFERRED: keys.preferred} if keys.preferred else {})
    items = ", ".join(f"{value} AS {helper}" for helper, value in helpers.items())
    group = f"PARTITION BY {', '.join((_COMPETES, *key.parts))}"
    windows = f"row_number() OVER ({group} ORDER BY {keys.order_for(key.parts)}) AS {_PLACE}"
    windows += f", {_COMPETES} AND count(*) OVER ({group}) > 1 AS {is_shared}" if is_shared else ""
    placed = f"SELECT *, {windows} FROM (SELECT *, {items} FROM {subquery(rows)})"
    is_later = f"{_PLACE} > 1" + (f" OR {has_key_among(keys.held[name], key, key.parts)}" if name in keys.held else "")
    return f"SELECT * EXCEPT ({', '.join(helpers)}, {_PLACE}), {_COMPETES} AND ({is_later}) AS {flag} FROM ({placed})"
