"""Carry what someone has updated in the table over to its events, so that a fold does not undo it."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.cdc.events import END_AT, EVENT_KIND, FORGET, SEQUENCE, START_AT, UPSERT, EventShape
from dbt.adapters.lakeflow.cdc.scd import versions
from dbt.adapters.lakeflow.cdc.timeline import all_partial_values
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, same_values
from dbt.adapters.lakeflow.sql.values import comparable


def corrected_upserts(
    shape: EventShape, journal: str, truncates: str | None, table: str, stored: Sequence[Column]
) -> str:
    """Return a query for the upserts behind each row that the journal no longer gives, with that row's values."""
    interval = (START_AT, END_AT) if shape.spec.scd_type == 2 else ()
    same = [same_values((*shape.key_names, *interval), "stored", "folded")]
    for name in shape.values:
        kept, given = (comparable(f"{side}.{identifier(name)}", shape.types[name]) for side in ("stored", "folded"))
        same.append(f"{kept} <=> {given}")
    edited = f"""SELECT * FROM ({_rows(shape, table, stored, interval)}) AS stored
LEFT ANTI JOIN ({versions(shape, journal, truncates).rows()}) AS folded ON {" AND ".join(same)}"""

    stands_for = same_values(shape.key_names, "event", "edited")
    if interval:
        stands_for += f" AND {START_AT} <= event.{SEQUENCE} AND ({END_AT} <= event.{SEQUENCE}) IS NOT TRUE"
    return f"""SELECT event.{SEQUENCE}, event.{EVENT_KIND}, {identifiers(shape.types, "edited")}
FROM ({journal}) AS event JOIN ({edited}) AS edited ON event.{EVENT_KIND} = {UPSERT} AND {stands_for}"""


def with_corrections(shape: EventShape, events: str, corrected: str) -> str:
    """Return the events with corrected ones in their places. One that is delivered again gives way too."""
    same = same_values((*shape.key_names, SEQUENCE, EVENT_KIND), "event", "corrected")
    return f"""SELECT * FROM ({events}) AS event LEFT ANTI JOIN ({corrected}) AS corrected ON {same}
UNION ALL
{corrected}"""


def with_nulls_kept(shape: EventShape, events: str, corrected: str, table: str, stored: Sequence[Column]) -> str:
    """Add a FORGET before each corrected upsert with a NULL that the version before it would fill."""
    partial = all_partial_values(shape)
    if shape.spec.scd_type == 1 or not partial:
        return events
    emptied = " OR ".join(f"event.{value} IS NULL AND previous.{value} IS NOT NULL" for value in partial)
    return f"""{events}
UNION ALL
SELECT {SEQUENCE}, {FORGET}, {shape.columns} FROM ({corrected}) AS event
LEFT SEMI JOIN ({_rows(shape, table, stored, (END_AT,))}) AS previous
ON {same_values(shape.key_names, "event", "previous")} AND previous.{END_AT} = event.{SEQUENCE} AND ({emptied})"""


def _rows(shape: EventShape, table: str, stored: Sequence[Column], interval: Sequence[str]) -> str:
    items = [f"{value} AS {identifier(name)}" for name, value in shape.stored_as(stored).items()]
    return f"SELECT {', '.join((*items, *interval))} FROM {table}"
