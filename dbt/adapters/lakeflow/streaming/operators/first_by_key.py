"""Deduplication by key: a row is written if it is the first to arrive with its key.

Of one update's rows, the first has the earliest event time, and then the least values in its columns. With an event
time, the state has the first rows whose keys can still come again, and a row that is behind the watermark is late.
Without one, it has every key.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.expectations.keys import order_of
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, same_values
from dbt.adapters.lakeflow.streaming.compile.event_time import EventTime
from dbt.adapters.lakeflow.streaming.operators.base import COMPETES, EXPIRY, IS_NEW, KEY, NUMBER, OperatorContext


@dataclass(frozen=True)
class FirstByKey:
    name: str
    kind: Deduplication
    rows: str
    keys: Sequence[str]
    time: EventTime | None
    # For how many milliseconds past its first row's event time a key is remembered.
    wait: int
    lag: int

    @property
    def signature(self) -> tuple[str, object]:
        return "deduplication", (sorted(key.lower() for key in self.keys), self.time is None, self.wait)

    def output(self, step: OperatorContext) -> str:
        rows = step.sql(self.rows)
        first = self._within_watermark(step, rows, self.time) if self.time else self._for_ever(step, rows)
        # The user's query, as it was rewritten, filters by this.
        return f"SELECT *, 1 AS {self.kind.value} FROM ({first})"

    def _for_ever(self, step: OperatorContext, rows: str) -> str:
        columns, keys = step.columns_of(rows), identifiers(self.keys)
        work = step.gather(self.name, rows, "false")
        unseen = step.remember(self.name, f"SELECT {keys} FROM ({work})")
        numbered = (
            f"SELECT *, row_number() OVER (PARTITION BY {keys} ORDER BY {', '.join(order_of(columns))}) AS {NUMBER}"
        )
        same = same_values(self.keys, "own", "unseen")
        new = f"SELECT * FROM ({work}) AS own LEFT SEMI JOIN ({unseen}) AS unseen ON {same}"
        step.count_duplicates(f"SELECT (SELECT count(*) FROM ({work})) - (SELECT count(*) FROM ({unseen}))")
        return f"SELECT {identifiers(c.name for c in columns)} FROM ({numbered} FROM ({new})) WHERE {NUMBER} = 1"

    def _within_watermark(self, step: OperatorContext, rows: str, time: EventTime) -> str:
        span, columns = step.span.behind(self.lag), step.columns_of(rows)
        listed, instant = (
            identifiers(column.name for column in columns),
            EventTime("", time.name, time.is_window).instant,
        )
        # So that the keys can be listed in any order, and in any case.
        parts = (f"{identifier(name)} AS key{place}" for place, name in enumerate(sorted(self.keys, key=str.lower)))
        key = f"struct({', '.join(parts)})"
        if self.kind is Deduplication.OF_THE_MODEL:
            rows = step.with_competitors(rows, key)
        else:
            rows = f"SELECT *, true AS {COMPETES}, {key} AS {KEY} FROM ({rows})"
        # As in Spark, a row with no time expires as one of 1970 does.
        expiry = f"timestamp_micros(coalesce(unix_micros({instant}), 0) + {self.wait}000)"
        new = f"SELECT *, {expiry} AS {EXPIRY} FROM ({rows})"
        work = step.gather(self.name, new, f"{COMPETES} AND {span.had_passed(instant)}", may_grow=True)
        order = ", ".join((IS_NEW, f"{instant} NULLS LAST", *order_of(columns)))
        place = f"row_number() OVER (PARTITION BY {COMPETES}, {KEY} ORDER BY {order})"
        numbered = f"SELECT *, {place} AS {NUMBER} FROM ({work})"
        stays = f"{COMPETES} AND {NUMBER} = 1 AND NOT {span.has_passed(EXPIRY)}"
        step.keep(self.name, f"SELECT {listed}, {COMPETES}, {KEY}, {EXPIRY} FROM ({numbered}) WHERE {stays}")
        step.count_duplicates(f"SELECT count_if({IS_NEW} AND {COMPETES} AND {NUMBER} > 1) FROM ({numbered})")
        return f"SELECT {listed} FROM ({numbered}) WHERE {IS_NEW} AND ({NUMBER} = 1 OR NOT {COMPETES})"
