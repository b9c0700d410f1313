"""Tell when two rows are the same row. SQL's equality is too loose for some types, and missing for others."""

import re
from collections.abc import Sequence

from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.types import Nested, Type

_NEEDS_A_STAND_IN = re.compile(r"(^|[<:,])(map<|(variant|double|float)\b(?!:)|string collate )")
_TOLERANCES = {"double": "1e-9", "float": "1e-5"}


def identity(column: Column, qualifier: str = "") -> str:
    """Return an expression that can be grouped, and that is equal exactly when the column's values are."""
    return _identity(f"{qualifier}.{column.sql}" if qualifier else column.sql, column.tree, 0)


def same_rows(columns: Sequence[Column], left: str, right: str) -> str:
    """Return a condition that the rows under two aliases are identical in these columns."""
    return " AND ".join(f"{identity(column, left)} <=> {identity(column, right)}" for column in columns)


def nearly_same_rows(columns: Sequence[Column], left: str, right: str) -> str:
    """Return a condition like `same_rows`, but with a tolerance for floats.

    A sum of floats ends in other digits when its rows come in another order.
    """
    tests = []
    for column in columns:
        first, second = f"{left}.{column.sql}", f"{right}.{column.sql}"
        if tolerance := _TOLERANCES.get(column.type):
            scale = f"greatest(abs({first}), abs({second}), 1)"
            finite = f"{scale} < double('inf')"
            tests.append(f"({first} <=> {second} OR ({finite} AND abs({first} - {second}) <= {tolerance} * {scale}))")
        else:
            tests.append(same_rows([column], left, right))
    return " AND ".join(tests)


def distinct_values(columns: Sequence[Column]) -> tuple[str, str]:
    """Return the SELECT list and the GROUP BY list that give each distinct row once."""
    items = (c.sql if identity(c) == c.sql else f"any_value({c.sql}) AS {c.sql}" for c in columns)
    return ", ".join(items), ", ".join(map(identity, columns))


def _identity(value: str, type_: Type, depth: int) -> str:
    if not _NEEDS_A_STAND_IN.search(str(type_)):
        return value
    if type_ in ("double", "float"):
        # Its text tells -0.0 from 0.0, and is slow to make, so only zeros get it.
        return f"struct({value}, if({value} = 0, CAST({value} AS string), NULL))"
    if type_ == "variant":
        return f"struct(to_json({value}), schema_of_variant({value}))"
    if isinstance(type_, str):
        return f"CAST({value} AS binary)"
    each = f"each_{depth}"
    if type_.kind == "array":
        return f"transform({value}, {each} -> {_identity(each, type_.parts[0][1], depth + 1)})"
    if type_.kind == "map":
        entry = _identity(each, Nested("struct", type_.parts), depth + 1)
        return f"sort_array(transform(map_entries({value}), {each} -> {entry}))"
    values = (_identity(f"{value}.{identifier(name)}", part, depth) for name, part in type_.parts)
    return f"struct({value} IS NULL, {', '.join(values)})"
