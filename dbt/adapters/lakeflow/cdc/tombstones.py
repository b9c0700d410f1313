"""Delete events for the rows that someone has removed from the table, so that its journal does not bring them back."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.cdc.events import DELETE, END_AT, EVENT_KIND, SEQUENCE, START_AT, UPSERT, EventShape
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, same_values


def tombstones(shape: EventShape, journal: str, table: str) -> str:
    """Return a query with a delete for each upsert that the table should show and does not.

    It has the upsert's sequence value, and a delete wins that tie.
    """
    keys = shape.key_names
    stored, ended = same_values(keys, "event", "stored"), same_values(keys, "event", "deleted")
    if shape.spec.scd_type == 2:
        upserts = f"SELECT DISTINCT {shape.keys}, {SEQUENCE} FROM ({journal}) WHERE {EVENT_KIND} = {UPSERT}"
        stored += f" AND stored.{START_AT} <= event.{SEQUENCE} AND (stored.{END_AT} <= event.{SEQUENCE}) IS NOT TRUE"
        ended += f" AND deleted.{SEQUENCE} = event.{SEQUENCE}"
    else:
        last = f"max({SEQUENCE}) AS {SEQUENCE}"
        upserts = f"SELECT {shape.keys}, {last} FROM ({journal}) WHERE {EVENT_KIND} = {UPSERT} GROUP BY {shape.keys}"
        ended += f" AND deleted.{SEQUENCE} >= event.{SEQUENCE}"
    items = ", ".join(
        identifier(name) if name in keys else f"CAST(NULL AS {type_}) AS {identifier(name)}"
        for name, type_ in shape.types.items()
    )
    return f"""SELECT {SEQUENCE}, {DELETE} AS {EVENT_KIND}, {items} FROM ({upserts}) AS event
LEFT ANTI JOIN (SELECT * FROM {table}) AS stored ON {stored}
LEFT ANTI JOIN (SELECT * FROM ({journal}) WHERE {EVENT_KIND} = {DELETE}) AS deleted ON {ended}"""


def survivors(shape: EventShape, deletes: str, table: str, stored: Sequence[Column]) -> str:
    """Return whole upserts for the versions that follow a removed one.

    They may have kept values from it over a NULL.
    """
    follows = f"{same_values(shape.key_names, 'stored', 'previous')} AND previous.{END_AT} = stored.{START_AT}"
    firsts = f"(SELECT * FROM {table}) AS stored LEFT ANTI JOIN (SELECT * FROM {table}) AS previous ON {follows}"
    return shape.sharing(shape.spec.keys, shape.events(firsts, stored, START_AT, UPSERT), deletes)
