"""Apply a change to a table that has no key, where equal rows are told apart only by their number."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.ivm.bounds import bounds_of_change
from dbt.adapters.lakeflow.ivm.identity import distinct_values, same_rows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Reads, Step, part_names
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifiers

_COPY = "__lakeflow_copy"
_STORED = "__lakeflow_stored"
_MOST_BOUNDED_COLUMNS = 3
_LACKS_A_ROW = "raise_error('the table lacks a row that its sources have removed')"


def write_rows(change: Changes, table: str, stored: str, columns: Sequence[Column], within: Sequence[str] = ()) -> Step:
    """Return the INSERT or MERGE that applies a change to a table.

    `stored` is a query for the table's rows, and `within` is as for `merge_counted`.
    """
    listed = identifiers(column.name for column in columns)
    changed = f"({change.sql}) AS changed({listed}, {WEIGHT})"
    arriving = f"SELECT {listed} FROM {changed}"
    if change.only_inserts:
        return Step(f"INSERT INTO {table}\n{arriving}", "append_only", change, arriving=arriving)
    items, groups = distinct_values(columns)
    counted = f"""SELECT {items}, any_value({WEIGHT}) AS {WEIGHT}, count({_STORED}) AS {_STORED}
FROM (
  SELECT net.*, stored.{_STORED}
  FROM (SELECT {items}, sum({WEIGHT}) AS {WEIGHT} FROM {changed} GROUP BY {groups}) AS net
  LEFT JOIN (SELECT *, 1 AS {_STORED} FROM ({stored}) AS stored) AS stored
    ON net.{WEIGHT} < 0 AND {same_rows(columns, "net", "stored")}
  WHERE net.{WEIGHT} <> 0
) AS matched
GROUP BY {groups}"""
    return Step(merge_counted(counted, table, columns, within), "row_based", change, arriving=arriving)


def write_few_rows(reads: Reads, change: Changes, table: str, stored: str, columns: Sequence[Column]) -> Step:
    """Do as `write_rows` does for a small change of a large table, which is then neither shuffled nor read whole."""
    parts, listed = part_names(len(columns)), identifiers(column.name for column in columns)
    # Once it is stored, Spark knows its size, and broadcasts it. Parquet takes fewer names than Delta does.
    kept = reads.keep(f"SELECT * FROM ({netted(change, columns)}) AS net({', '.join(parts)}, {WEIGHT})")
    gone = replace(change, sql=f"SELECT * FROM ({kept}) AS net WHERE {WEIGHT} < 0", tiny=False)
    numbered = {part: c for part, c in zip(parts, columns, strict=True) if c.is_numbered}
    bounds = bounds_of_change(reads, gone, list(numbered)[:_MOST_BOUNDED_COLUMNS])
    within = [test for part, each in bounds.items() for test in each.merge_conditions(f"target.{numbered[part].sql}")]
    met = f"""SELECT * FROM (SELECT * FROM ({stored}) AS target WHERE {" AND ".join(within) or "true"}) AS stored
LEFT SEMI JOIN ({gone.sql}) AS gone({listed}, {WEIGHT}) ON {same_rows(columns, "stored", "gone")}"""
    counted = count_change(met, kept, columns)
    arriving = f"SELECT {', '.join(parts)} FROM ({kept}) AS net"
    return Step(merge_counted(counted, table, columns, within), "row_based", change, arriving=arriving)


def merge_change(change: str, table: str, columns: Sequence[Column], within: Sequence[str]) -> str:
    """Return the MERGE for rows with weights. Those that go all meet the conditions `within`, which are on `target`."""
    stored = f"SELECT * FROM {table} AS target WHERE {' AND '.join(within) or 'true'}"
    return write_rows(Changes(change), table, stored, columns, within).sql


def netted(change: Changes, columns: Sequence[Column]) -> str:
    """Return the change under the names of `columns`, and without rows that cancel each other."""
    changed = f"({change.sql}) AS changed({identifiers(column.name for column in columns)}, {WEIGHT})"
    if change.only_inserts:
        return f"SELECT * FROM {changed}"
    items, groups = distinct_values(columns)
    sums = f"SELECT {items}, sum({WEIGHT}) AS {WEIGHT} FROM {changed} GROUP BY {groups}"
    return f"SELECT * FROM ({sums}) WHERE {WEIGHT} <> 0"


def copies_of(net: str, sign: int) -> str:
    """Return a query for the rows that a netted change adds, or with a `sign` of -1 removes, one for each copy."""
    rows = f"SELECT * FROM ({net}) WHERE sign({WEIGHT}) = {sign}"
    return (
        f"SELECT * EXCEPT ({WEIGHT}, {_COPY}) FROM ({rows}) LATERAL VIEW explode(sequence(1, abs({WEIGHT}))) AS {_COPY}"
    )


def count_replacement(stored: str, fresh: str, columns: Sequence[Column]) -> str:
    """Return each distinct row once, with how many copies `fresh` adds to it and how many are stored."""
    return _count(f"SELECT *, -1 AS {WEIGHT} FROM ({stored}) AS old", f"SELECT *, 1 FROM ({fresh}) AS new", columns)


def count_change(stored: str, change: str, columns: Sequence[Column]) -> str:
    """Return each distinct row once, with how many copies `change` adds to it and how many are stored."""
    return _count(f"SELECT *, 0 AS {WEIGHT} FROM ({stored}) AS old", change, columns)


def _count(stored: str, others: str, columns: Sequence[Column]) -> str:
    items, groups = distinct_values(columns)
    return f"""SELECT {items}, sum({WEIGHT}) AS {WEIGHT}, sum({_STORED}) AS {_STORED}
FROM (
  SELECT *, 1 FROM ({stored}) AS stored
  UNION ALL
  SELECT *, 0 FROM ({others}) AS others
) AS together({identifiers(column.name for column in columns)}, {WEIGHT}, {_STORED})
GROUP BY {groups}"""


def weigh_counted(counted: str, columns: Sequence[Column]) -> str:
    """Expand counted rows into their copies, weighted 0 if they stay, -1 if they go and 1 if they come."""
    after = f"{_STORED} + {WEIGHT}"
    return f"""SELECT {identifiers(column.name for column in columns)},
  CASE WHEN {_COPY} > {_STORED} THEN 1 WHEN {_COPY} > {after} THEN -1 ELSE 0 END AS {WEIGHT}
FROM (
  SELECT *, explode(if({after} < 0, {_LACKS_A_ROW}, sequence(1, greatest({_STORED}, {after})))) AS {_COPY}
  FROM ({counted}) AS counted
  WHERE {_STORED} > 0 OR {WEIGHT} <> 0
) AS copies"""


def merge_counted(counted: str, table: str, columns: Sequence[Column], within: Sequence[str] = ()) -> str:
    """Return the MERGE that applies counted rows. `within` has conditions on `target` by which Delta can skip files."""
    names = [column.name for column in columns]
    # MERGE can only delete every copy of a row. So for a row that lost some, copy 0 deletes them all and
    # the others put back those that remain.
    copies = f"""CASE
    WHEN {WEIGHT} > 0 THEN sequence(1, {WEIGHT})
    WHEN {_STORED} + {WEIGHT} >= 0 THEN sequence(0, {_STORED} + {WEIGHT})
    ELSE {_LACKS_A_ROW} END"""
    return f"""MERGE INTO {table} AS target
USING (
  SELECT {identifiers(names)}, explode({copies}) AS {_COPY}
  FROM ({counted}) AS counted
  WHERE {WEIGHT} <> 0
) AS source
ON {" AND ".join([f"source.{_COPY} = 0", *within, same_rows(columns, "target", "source")])}
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND source.{_COPY} > 0 THEN INSERT ({identifiers(names)}) VALUES ({identifiers(names, "source")})"""
