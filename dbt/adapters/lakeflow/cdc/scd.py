"""From the events of some keys to the rows that the table must hold for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.bloom_filter import BloomFilter
from dbt.adapters.lakeflow.cdc.events import (
    DELETE,
    END_AT,
    EVENT_KIND,
    SEQUENCE,
    START_AT,
    UPSERT,
    EventShape,
)
from dbt.adapters.lakeflow.cdc.timeline import CUT, NEXT, timeline
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, same_values
from dbt.adapters.lakeflow.sql.values import comparable

_GONE = "__lakeflow_gone"
_CONTINUES = "__lakeflow_continues"


@dataclass(frozen=True)
class Versions:
    """The rows that an SCD table must hold for some keys, and the ways to write them."""

    shape: EventShape
    # A row for each version that the table could hold, with _GONE true if it must not.
    query: str
    # Whether the table's closed versions are known to stay as they are.
    only_open: bool

    @property
    def _interval(self) -> tuple[str, ...]:
        return (START_AT, END_AT) if self.shape.spec.scd_type == 2 else ()

    @property
    def _matching(self) -> str:
        """The condition that `source` is the version which `target` holds."""
        same = same_values((*self.shape.spec.keys, *self._interval[:1]), "target", "source")
        return f"{same} AND target.{END_AT} IS NULL" if self._interval and self.only_open else same

    def rows(self) -> str:
        """Return a query for the table's rows. Open versions lie together, so an update in order can skip the rest."""
        rows = f"SELECT {identifiers((*self.shape.types, *self._interval))} FROM ({self.query}) WHERE NOT {_GONE}"
        return f"{rows} SORT BY {END_AT} IS NOT NULL, {self.shape.keys}" if self._interval else rows

    def as_upserts(self) -> str:
        """Return a query with one upsert for each key that is left, which stands for all its events."""
        start, is_open = (START_AT, f"{END_AT} IS NULL") if self._interval else (SEQUENCE, "true")
        return (
            f"SELECT {start} AS {SEQUENCE}, {UPSERT} AS {EVENT_KIND}, {self.shape.columns} FROM ({self.query}) "
            f"WHERE NOT {_GONE} AND {is_open}"
        )

    def since(self, before: "Versions") -> "Versions":
        """Return only what differs from an earlier fold of the same keys, whose other rows go."""
        shape = self.shape
        new, old = (f"SELECT * FROM ({each.query}) WHERE NOT {_GONE}" for each in (self, before))
        is_same_version = same_values((*shape.key_names, *self._interval[:1]), "own", "other")
        same = [is_same_version, same_values(self._interval[1:], "own", "other")]
        for name in shape.values:
            own, other = (comparable(f"{side}.{identifier(name)}", shape.types[name]) for side in ("own", "other"))
            same.append(f"{own} <=> {other}")
        query = f"""SELECT * FROM ({new}) AS own LEFT ANTI JOIN ({old}) AS other ON {" AND ".join(same)}
UNION ALL
SELECT * EXCEPT ({_GONE}), true FROM ({old}) AS own LEFT ANTI JOIN ({new}) AS other ON {is_same_version}"""
        return replace(self, query=query)

    def merged_into(self, stored: str, columns: Sequence[Column]) -> str:
        """Return a query for the rows that the MERGE would leave. They have `columns`, as those of `stored` do."""
        names = {name.lower() for name in (*self.shape.types, *self._interval)}
        items = ", ".join(column.sql if column.name.lower() in names else column.null for column in columns)
        return f"""SELECT * FROM ({stored}) AS target LEFT ANTI JOIN ({self.query}) AS source ON {self._matching}
UNION ALL
SELECT {items} FROM ({self.query}) WHERE NOT {_GONE}"""

    def merge_into(
        self,
        table: str,
        stored: Sequence[Column],
        bloom_filter: BloomFilter | None,
        adds_columns: bool,
        within: Sequence[str] = (),
    ) -> str:
        """Return a MERGE that writes only the rows that differ, so that the change feed shows only real changes."""
        shape = self.shape
        before = shape.stored_as(stored, "target.")
        same = [
            f"{comparable(before[n], shape.types[n])} <=> {comparable(f'source.{identifier(n)}', shape.types[n])}"
            for n in shape.values
        ]
        same += [same_values(self._interval[1:], "target", "source")]
        matching = self._matching + "".join(f" AND {condition}" for condition in within)
        if bloom_filter:
            matching += f" AND {bloom_filter.passes([before[name] for name in shape.key_names])}"
        names = (*shape.types, *self._interval)
        evolution = "WITH SCHEMA EVOLUTION " if adds_columns else ""
        return f"""MERGE {evolution}INTO {table} AS target
USING ({self.query}) AS source
ON {matching}
WHEN MATCHED AND source.{_GONE} THEN DELETE
WHEN MATCHED AND NOT ({" AND ".join(same)})
THEN UPDATE SET {", ".join(f"{name} = source.{name}" for name in map(identifier, names))}
WHEN NOT MATCHED AND NOT source.{_GONE} THEN INSERT ({identifiers(names)}) VALUES ({identifiers(names, "source")})"""


def versions(shape: EventShape, events: str, truncates: str | None, only_open: bool = False) -> Versions:
    """Fold events into the rows of an SCD table of type 1 or 2."""
    timeline_rows = timeline(shape, events, truncates)
    if shape.spec.scd_type == 2:
        return Versions(shape, _history(shape, timeline_rows), only_open)
    gone = f"{EVENT_KIND} = {DELETE} OR {CUT} IS NOT NULL"
    query = f"SELECT {shape.columns}, {SEQUENCE}, {gone} AS {_GONE} FROM ({timeline_rows}) WHERE {NEXT} IS NULL"
    return Versions(shape, query, only_open)


def current_rows(shape: EventShape, table: str, stored: Sequence[Column], highest: str) -> str:
    """Return the table's current rows as events, which stand for its whole past before anything above `highest`."""
    if shape.spec.scd_type == 2:
        return shape.events(f"{table} WHERE {END_AT} IS NULL", stored, START_AT, UPSERT)
    return shape.events(table, stored, highest, UPSERT)


def _history(shape: EventShape, timeline_rows: str) -> str:
    """Return a query for the versions of SCD type 2.

    A run of upserts with the same tracked values is one version, which ends at the next change or truncate. Every
    stored version starts at some event, so flagging the events that start none removes stale versions.
    """
    in_order = f"OVER (PARTITION BY {shape.keys} ORDER BY {SEQUENCE})"
    tracked = [name for name in shape.values if shape.spec.tracked.takes(name)]
    untracked = [name for name in shape.values if name not in tracked]
    continues = " AND ".join(
        f"{value} <=> lag({value}) {in_order}" for value in (EVENT_KIND, CUT, *shape.compared(tracked))
    )
    runs = f"SELECT *, {continues} AS {_CONTINUES} FROM ({timeline_rows})"
    if untracked:
        # A version holds the untracked values of its last event.
        at_end = (
            f"if(lead({_CONTINUES}, 1, false) {in_order}, NULL, struct({identifiers(untracked)})) AS __lakeflow_last"
        )
        latest = f"coalesce(__lakeflow_last, lead(__lakeflow_last) IGNORE NULLS {in_order}) AS __lakeflow_latest"
        runs = f"SELECT *, {latest} FROM (SELECT *, {at_end} FROM ({runs}))"
    items = [
        f"{'__lakeflow_latest.' if name in untracked else ''}{identifier(name)} AS {identifier(name)}"
        for name in shape.types
    ]
    return f"""SELECT {", ".join(items)}, {SEQUENCE} AS {START_AT},
  least(lead(if({_CONTINUES}, NULL, {SEQUENCE})) IGNORE NULLS {in_order}, {CUT}) AS {END_AT},
  {EVENT_KIND} = {DELETE} OR {_CONTINUES} AS {_GONE}
FROM ({runs})"""
