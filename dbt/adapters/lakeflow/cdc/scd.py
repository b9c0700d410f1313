"""From all the events of some keys to the rows that the table must hold for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.cdc.events import END_AT, IS_DELETE, SEQUENCE, START_AT, EventShape, comparable
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, same_values

_GONE = "__lakeflow_gone"


@dataclass(frozen=True)
class Versions:
    """A query with one row for each row that the table could hold, marked if the table must not."""

    query: str
    identity: Sequence[str]
    columns: Sequence[Column]

    def rows(self) -> str:
        return f"SELECT {identifiers(c.name for c in self.columns)} FROM ({self.query}) WHERE NOT {_GONE}"

    def merge_into(self, table: str, stored: Sequence[Column]) -> str:
        """Writes only the rows that differ, so that the table's change feed shows real changes alone."""
        known = by_name(stored)
        unchanged = " AND ".join(
            f"{comparable(column, 'target')} <=> {comparable(column, 'source')}"
            if column.name.lower() in known
            else f"source.{column.sql} IS NULL"
            for column in self.columns
        )
        names = [column.name for column in self.columns]
        updates = ", ".join(f"{name} = source.{name}" for name in map(identifier, names))
        return f"""MERGE WITH SCHEMA EVOLUTION INTO {table} AS target
USING ({self.query}) AS source
ON {same_values(self.identity, "target", "source")}
WHEN MATCHED AND source.{_GONE} THEN DELETE
WHEN MATCHED AND NOT ({unchanged}) THEN UPDATE SET {updates}
WHEN NOT MATCHED AND NOT source.{_GONE} THEN INSERT ({identifiers(names)}) VALUES ({identifiers(names, "source")})"""


def versions(shape: EventShape, events: str, sequence_type: str) -> Versions:
    if shape.spec.scd_type == 1:
        winners = _winners(shape, events, shape.keys)
        query = f"SELECT {identifiers(shape.names)}, {IS_DELETE} AS {_GONE} FROM ({winners})"
        return Versions(query, shape.spec.keys, shape.columns)
    interval = [Column(START_AT, sequence_type), Column(END_AT, sequence_type)]
    return Versions(_history(shape, events), (*shape.spec.keys, START_AT), [*shape.columns, *interval])


def _winners(shape: EventShape, events: str, among: str) -> str:
    return f"""SELECT * FROM (
  SELECT *, row_number() OVER (PARTITION BY {among} ORDER BY {shape.winner_first}) AS __lakeflow_rank
  FROM ({events})
) WHERE __lakeflow_rank = 1"""


def _history(shape: EventShape, events: str) -> str:
    """A run of events with the same tracked values is one version, which ends where the next run starts.

    Every stored version starts at some event, so marking the events that start none removes stale versions.
    """
    in_order = f"PARTITION BY {shape.keys} ORDER BY {SEQUENCE}"
    tracked = [IS_DELETE, *(comparable(c) for c in shape.values if shape.spec.tracked.takes(c.name))]
    continues = " AND ".join(f"{value} <=> lag({value}) OVER ({in_order})" for value in tracked)
    run = f"PARTITION BY {shape.keys}, __lakeflow_run"
    latest_first = f"{run} ORDER BY {SEQUENCE} DESC"
    untracked = {column for column in shape.values if not shape.spec.tracked.takes(column.name)}
    stored = [f"first({c.sql}) OVER ({latest_first}) AS {c.sql}" if c in untracked else c.sql for c in shape.columns]
    return f"""SELECT {", ".join(stored)},
  {SEQUENCE} AS {START_AT},
  first(__lakeflow_next) OVER ({latest_first}) AS {END_AT},
  {IS_DELETE} OR __lakeflow_continues AS {_GONE}
FROM (
  SELECT *, count_if(NOT __lakeflow_continues) OVER ({in_order}) AS __lakeflow_run
  FROM (
    SELECT *, {continues} AS __lakeflow_continues, lead({SEQUENCE}) OVER ({in_order}) AS __lakeflow_next
    FROM ({_winners(shape, events, f"{shape.keys}, {SEQUENCE}")})
  )
)"""
