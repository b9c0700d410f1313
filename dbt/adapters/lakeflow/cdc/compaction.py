"""Fewer events that give the same table as a journal does, whatever is added to them later."""

from dbt.adapters.lakeflow.cdc.events import DELETE, EVENT_KIND, SEQUENCE, TRUNCATE, EventShape
from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.cdc.scd import versions
from dbt.adapters.lakeflow.cdc.timeline import (
    CUT,
    LIFE,
    NEXT,
    POSITION,
    all_partial_values,
    numbered,
    supplies,
    truncates_among,
    with_cuts,
)


def compacted(shape: EventShape, events: str, has_truncates: bool, horizon: str | None) -> str:
    """Return a query for fewer events with the same effect. No event that is added later may lie below the horizon."""
    if horizon is not None:
        old = f"SELECT * FROM ({events}) WHERE {is_below(shape, horizon)}"
        baseline = versions(shape, old, truncates_among(old) if has_truncates else None).as_upserts()
        events = f"{baseline}\nUNION ALL\nSELECT * FROM ({events}) WHERE NOT ({is_below(shape, horizon)})"
    if shape.spec.scd_type == 2:
        return _distinct(shape, events)
    if not has_truncates:
        return _still_needed(shape, with_cuts(shape, events, None))
    uncut = f"SELECT * FROM ({with_cuts(shape, events, truncates_among(events))}) WHERE {CUT} IS NULL"
    last_truncate = f"SELECT * FROM ({events}) WHERE {EVENT_KIND} = {TRUNCATE} ORDER BY {SEQUENCE} DESC LIMIT 1"
    return f"{_still_needed(shape, uncut)}\nUNION ALL\n({last_truncate})"


def _distinct(shape: EventShape, events: str) -> str:
    """Drop only exact duplicates.

    Even an upsert that changes nothing opens a version, once a late event precedes it.
    """
    alike = ", ".join((shape.keys, SEQUENCE, EVENT_KIND, *shape.compared(shape.values)))
    return f"""SELECT {shape.event} FROM (
  SELECT *, row_number() OVER (PARTITION BY {alike} ORDER BY {EVENT_KIND}) AS {POSITION} FROM ({events})
) WHERE {POSITION} = 1"""


def _still_needed(shape: EventShape, events: str) -> str:
    """Keep a key's last delete and last event, and those between them that were the last to supply a value.

    They stay as they came: folded into one, they would keep values that a late delete between them should end.
    """
    of_key = f"OVER (PARTITION BY {shape.keys})"
    partial = all_partial_values(shape)
    suppliers = [f"max(if({supplies(value)}, {POSITION}, NULL)) {of_key}" for value in partial]
    tests = [f"{NEXT} IS NULL", f"{EVENT_KIND} = {DELETE}"]
    if partial:
        tests.append(f"{POSITION} IN ({', '.join(suppliers)})")
    return f"""SELECT {shape.event} FROM (
  SELECT *, {LIFE} = max({LIFE}) {of_key} AND ({" OR ".join(tests)}) AS __lakeflow_telling
  FROM ({numbered(shape, events)})
) WHERE __lakeflow_telling"""
