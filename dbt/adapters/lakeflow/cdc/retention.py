"""`history_retention`: the horizon, below which events are late and the journal may forget."""

from collections.abc import Sequence
from datetime import timedelta

from dbt.adapters.lakeflow.cdc.events import SEQUENCE, EventShape
from dbt.adapters.lakeflow.cdc.sequences import as_text, constant, leading, leading_type
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.clock import FAR_AHEAD_MILLISECONDS
from dbt.adapters.lakeflow.sql.quoting import timestamp
from dbt.adapters.lakeflow.sql.types import is_number

# The time of an update, and the highest sequence value that had arrived by then.
Arrival = tuple[int, str]
_TIMES = ("date", "timestamp", "timestamp_ntz")
_ARRIVALS_PER_RETENTION = 8
_SPREADS_TO_AN_OUTLIER = 1000


def horizon(shape: EventShape, frontier: str | None, arrivals: Sequence[Arrival], clock: int) -> str | None:
    """Return the horizon as a constant of the type of the sequence's leading part, or None if there is none yet."""
    retention, type_ = shape.spec.retention, leading_type(shape.sequence)
    if isinstance(retention, int) and not is_number(type_):
        raise ConfigError(f"`history_retention` is a number, and the sequence is {type_}.", "Give a time: '30 days'.")
    if retention is None or frontier is None:
        return None
    newest = constant(frontier, type_)
    if waited := _by_arrival(shape):
        passed = [value for time, value in arrivals if time <= clock - waited]
        if not passed:
            return None
        # An arrival has the highest value of its time. Once that is an outlier, no value is known to be old.
        arrived = leading(constant(passed[-1], shape.sequence), shape.sequence)
        return f"if({arrived} <= {newest}, {arrived}, NULL)"
    if isinstance(retention, int):
        return f"try_cast(try_subtract({newest}, {retention}L) AS {type_})"
    present = f"least({newest}, CAST({timestamp(clock)} AS {type_}))"
    return f"CAST({present} - INTERVAL '{retention // timedelta(seconds=1)}' SECOND AS {type_})"


def frontier_query(shape: EventShape, events: str, before: str | None, clock: int) -> str:
    """Return a query for the text of the highest leading value among these events and `before`, less outliers.

    One event of the year 2204, or with a few digits too many, must not make all the others late.
    """
    type_, retention = leading_type(shape.sequence), shape.spec.retention
    earlier = constant(before, type_) if before else f"CAST(NULL AS {type_})"
    values = f"SELECT {leading(SEQUENCE, shape.sequence)} AS value FROM ({events}) UNION ALL SELECT {earlier}"
    if type_ in _TIMES:
        is_near = f"value <= CAST({timestamp(clock + FAR_AHEAD_MILLISECONDS)} AS {type_})"
    elif is_number(type_):
        # Measured from the median, by the retention or by the spread of the values below that.
        median = "approx_percentile(CAST(value AS double), 0.5)"
        spread = f"greatest({median} - min(value), {retention if isinstance(retention, int) else 1}, 1)"
        is_near = f"value <= (SELECT {median} + {_SPREADS_TO_AN_OUTLIER} * {spread} FROM ({values}))"
    else:
        # Text has no distance, so its highest value waits for a higher one.
        is_near = f"value < (SELECT max(value) FROM ({values}))"
    highest = f"SELECT greatest(max(value), {earlier}) AS highest FROM ({values}) WHERE {is_near}"
    return f"SELECT {as_text('highest', type_)} FROM ({highest})"


def is_below(shape: EventShape, horizon_: str) -> str:
    """Return a condition for the events below the horizon."""
    return f"({leading(SEQUENCE, shape.sequence)} < {horizon_}) IS TRUE"


def arrivals_after(shape: EventShape, highest: str | None, arrivals: Sequence[Arrival], clock: int) -> list[Arrival]:
    """Return the arrivals to store after this update. They stay few: one older than the retention, and some newer."""
    waited = _by_arrival(shape)
    if not waited or highest is None:
        return []
    passed = sum(time <= clock - waited for time, _ in arrivals)
    is_due = not arrivals or clock - arrivals[-1][0] >= waited / _ARRIVALS_PER_RETENTION
    kept = list(arrivals[max(passed - 1, 0) :])
    if is_due:
        kept.append((clock, highest))
    return kept


def _by_arrival(shape: EventShape) -> int | None:
    """Return the retention in milliseconds if it is a time and the sequence is not, and otherwise None."""
    retention = shape.spec.retention
    if isinstance(retention, timedelta) and leading_type(shape.sequence) not in _TIMES:
        return max(retention // timedelta(milliseconds=1), 1)
    return None
