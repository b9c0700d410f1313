"""Know a row again by a hash of its values, also after its table has gained columns or given them other types."""

import json
from collections.abc import Iterable, Sequence

from dbt.adapters.lakeflow.sql.names import Column, by_name, renamed
from dbt.adapters.lakeflow.sql.quoting import any_holds, identifier, literals
from dbt.adapters.lakeflow.sql.types import Type, parse_type
from dbt.adapters.lakeflow.sql.values import comparable, converted

# The columns that a hash was taken over, each with its type at that time.
Hashed = Sequence[tuple[str, Type]]
Renames = Sequence[tuple[str, str]]

_TIME = "yyyy-MM-dd HH:mm:ss.SSSSSS"
_JSON_OPTIONS = ("timestampFormat", _TIME, "timestampNTZFormat", _TIME, "timeZone", "UTC")


def hashed(columns: Iterable[Column]) -> Hashed:
    return [(column.name, column.tree) for column in columns]


def hashed_to_text(columns: Hashed, renames: Renames) -> str:
    listed = [(name, str(type_)) for name, type_ in columns]
    return json.dumps({"columns": listed, "renames": len(renames)}, separators=(",", ":"))


def hashed_from_text(text: str, renames: Renames) -> Hashed:
    """Return the columns under their present names. `renames` are all that the table has had, then and since."""
    stored = json.loads(text)
    names = renamed((name for name, _ in stored["columns"]), renames[stored["renames"] :])
    return [(name, parse_type(type_)) for name, (_, type_) in zip(names, stored["columns"], strict=True)]


def row_hash(then: Hashed, present: Sequence[Column], function: str = "xxhash64") -> str:
    """Return SQL for the hash of the columns `then`, over rows that have the `present` columns.

    Ledgers store such hashes, so the result for the same values must never change.
    """
    found, parts = by_name(present), []
    for name, type_ in then:
        column = found.get(name.lower())
        value = converted(identifier(name), column.tree if column else None, type_)
        # Spark's hashes pass over NULL, wherever it stands.
        is_nested = not isinstance(type_, str)
        stand_in = comparable(value, type_)
        parts += [f"{value} IS NULL", f"to_json({stand_in}, map({literals(_JSON_OPTIONS)}))" if is_nested else stand_in]
    return f"{function}({', '.join(parts) or 0})"


def earlier_hash(then: Hashed, present: Sequence[Column], is_whole_row: bool = False) -> str:
    """Return `row_hash`, or NULL for a row whose values could not have been stored in the columns of that time.

    With `is_whole_row`, the row must also be NULL in each column that has been added since.
    """
    before, misfits = {name.lower(): type_ for name, type_ in then}, []
    for column in present:
        type_ = before.get(column.name.lower())
        if type_ is None and is_whole_row:
            misfits.append(f"{column.sql} IS NOT NULL")
        elif type_ is not None and type_ != column.tree:
            there_and_back = converted(converted(column.sql, column.tree, type_), type_, column.tree)
            misfits.append(f"NOT {comparable(there_and_back, column.tree)} <=> {comparable(column.sql, column.tree)}")
    return f"if({any_holds(misfits)}, NULL, {row_hash(then, present)})" if misfits else row_hash(then, present)


def is_among(hash_: str, hashes: str) -> str:
    """Return a condition, never NULL, that a query of one column has this hash."""
    return f"EXISTS (SELECT 1 FROM ({hashes}) AS marks(__lakeflow_mark) WHERE __lakeflow_mark = {hash_})"


def has_values_among(rows: str, columns: Sequence[Column], present: Sequence[Column]) -> str:
    """Return a condition for a row with the `present` columns, that one of these rows has its values in `columns`."""
    return is_among(row_hash(hashed(columns), present), f"SELECT {row_hash(hashed(columns), columns)} FROM ({rows})")
