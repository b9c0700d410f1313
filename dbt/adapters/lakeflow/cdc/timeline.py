"""Fold each key's events into what it holds after every sequence value."""

from collections.abc import Iterator

from dbt.adapters.lakeflow.cdc.events import DELETE, EVENT_KIND, FORGET, SEQUENCE, TRUNCATE, UPSERT, EventShape
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.types import Nested, Type
from dbt.adapters.lakeflow.sql.values import field, fields_of, struct_of

# The key's next sequence value, and that of the first truncate after the event.
NEXT = "__lakeflow_next"
CUT = "__lakeflow_cut"
POSITION = "__lakeflow_position"
# How often the key's values have been deleted or forgotten, this event included.
LIFE = "__lakeflow_life"
_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


def truncates_among(events: str) -> str:
    """Return a query for the sequence values of the truncates."""
    return f"SELECT {SEQUENCE} FROM ({events}) WHERE {EVENT_KIND} = {TRUNCATE}"


def with_cuts(shape: EventShape, events: str, truncates: str | None) -> str:
    """Return the upserts and deletes, each with its CUT. Pairing each key with each truncate would multiply them."""
    if truncates is None:
        return f"SELECT *, CAST(NULL AS {shape.sequence}) AS {CUT} FROM ({events})"
    return f"""SELECT /*+ BROADCAST(cuts) */ events.*,
  array_min(filter(__lakeflow_cuts, __lakeflow_at -> __lakeflow_at > {SEQUENCE})) AS {CUT}
FROM ({events}) AS events
CROSS JOIN (SELECT collect_set({SEQUENCE}) AS __lakeflow_cuts FROM ({truncates})) AS cuts
WHERE {EVENT_KIND} <> {TRUNCATE}"""


def numbered(shape: EventShape, events: str) -> str:
    """Add NEXT, POSITION and LIFE to each event."""
    return f"""SELECT *, lead({SEQUENCE}) OVER in_order AS {NEXT}, row_number() OVER in_order AS {POSITION},
  count_if({EVENT_KIND} IN ({DELETE}, {FORGET})) OVER ({shape.in_order} {_SO_FAR}) AS {LIFE}
FROM ({events}) WINDOW in_order AS ({shape.in_order})"""


def timeline(shape: EventShape, events: str, truncates: str | None) -> str:
    """Return the last event of each key and sequence value, with NEXT and CUT, and its NULLs filled as configured."""
    life = f"PARTITION BY {shape.keys}, {LIFE}, {CUT} ORDER BY {POSITION} {_SO_FAR}"

    def folded(value: str, path: tuple[str, ...], type_: Type) -> str:
        if not any(partial_values(shape, path, type_)):
            return value
        if isinstance(type_, Nested) and fields_of(type_):
            present = f"bool_or({supplies(value)}) OVER ({life})"
            return struct_of(present, type_, lambda name, part: folded(field(value, name), (*path, name), part))
        return f"last(if({EVENT_KIND} = {UPSERT}, {value}, NULL), true) OVER ({life})"

    items = ", ".join(f"{folded(identifier(n), (n,), type_)} AS {identifier(n)}" for n, type_ in shape.types.items())
    return f"""SELECT * FROM (
  SELECT {SEQUENCE}, {EVENT_KIND}, {items}, {NEXT}, {CUT} FROM ({numbered(shape, with_cuts(shape, events, truncates))})
) WHERE {NEXT} IS DISTINCT FROM {SEQUENCE}"""


def partial_values(shape: EventShape, path: tuple[str, ...], type_: Type) -> Iterator[str]:
    """Yield the values at and below this path that a NULL does not overwrite.

    A struct is one if any of its fields is.
    """
    if shape.spec.partial is None or shape.spec.is_key(path[0]):
        return
    inner = [value for name, part in fields_of(type_) for value in partial_values(shape, (*path, name), part)]
    if inner or (not fields_of(type_) and shape.spec.partial.takes(*path)):
        yield from (".".join(map(identifier, path)), *inner)


def all_partial_values(shape: EventShape) -> list[str]:
    """Return the values, in all columns, that a NULL does not overwrite."""
    return [value for name, type_ in shape.types.items() for value in partial_values(shape, (name,), type_)]


def supplies(value: str) -> str:
    """Return a condition for the events that set this value."""
    return f"{EVENT_KIND} = {UPSERT} AND {value} IS NOT NULL"
