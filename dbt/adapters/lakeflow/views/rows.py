"""Apply a change to a table that has no key, where equal rows are told apart only by their number."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import identifiers, same_values
from dbt.adapters.lakeflow.views.plan import WEIGHT, Node, Reads

_COPY = "__lakeflow_copy"
_STORED = "__lakeflow_stored"


def write_rows(node: Node, reads: Reads, table: str, version: int, columns: Sequence[Column]) -> str:
    names = [column.name for column in columns]
    listed = identifiers(names)
    changes = f"({node.changes(reads)}) AS changed({listed}, {WEIGHT})"
    if all(reads[source].only_inserts for source in node.tables):
        return f"INSERT INTO {table}\nSELECT {listed} FROM {changes}"
    for column in columns:
        if not column.comparable or " collate " in column.type:
            raise NotUnderstood(f"the column `{column.name}`, whose type cannot be matched exactly to delete rows")

    # MERGE can only delete every copy of a row. So for a row that lost some, copy 0 deletes them all and
    # the others put back those that remain.
    copies = f"""CASE
      WHEN {WEIGHT} > 0 THEN sequence(1, {WEIGHT})
      WHEN {_STORED} + {WEIGHT} >= 0 THEN sequence(0, {_STORED} + {WEIGHT})
      ELSE raise_error('the table lacks a row that its sources have removed') END"""
    return f"""MERGE INTO {table} AS target
USING (
  SELECT {listed}, explode({copies}) AS {_COPY}
  FROM (
    SELECT {identifiers(names, "net")}, net.{WEIGHT}, count(stored.{_STORED}) AS {_STORED}
    FROM (
      SELECT {listed}, sum({WEIGHT}) AS {WEIGHT} FROM {changes} GROUP BY {_ordinals(len(names))}
    ) AS net
    LEFT JOIN (SELECT *, 1 AS {_STORED} FROM {table} VERSION AS OF {version}) AS stored
      ON net.{WEIGHT} < 0 AND {same_values(names, "net", "stored")}
    WHERE net.{WEIGHT} <> 0
    GROUP BY {_ordinals(len(names) + 1)}
  ) AS counted
) AS source
ON source.{_COPY} = 0 AND {same_values(names, "target", "source")}
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND source.{_COPY} > 0 THEN INSERT ({listed}) VALUES ({identifiers(names, "source")})"""


def _ordinals(count: int) -> str:
    return ", ".join(str(position) for position in range(1, count + 1))
