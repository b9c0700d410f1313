"""How long a row of one stream must wait for its partners in another, read from the join's conditions."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from dbt.adapters.lakeflow.sql.intervals import microseconds
from dbt.adapters.lakeflow.sql.parsing import render
from dbt.adapters.lakeflow.streaming.compile.event_time import EventTime, event_time_of


def wait_of(own: EventTime, other: EventTime, conditions: Sequence[exp.Expr]) -> int | None:
    """Return how many milliseconds past its own event time a row must wait, rounded as Spark does.

    Returns None if it would have to wait for ever.
    """
    waits = []
    for lower, upper, kind in (comparison for condition in conditions for comparison in _comparisons(condition)):
        (low, raised), (high, lowered) = _shifted(lower, [own, other]), _shifted(upper, [own, other])
        if (low, high) == (other, own) and own.is_window == other.is_window and not (own.is_window and kind != "="):
            if kind == "=" and raised == lowered:
                return 0
            waits.append(-((raised - lowered) // 1000) + (kind != "<"))
    return max(waits, default=None)


def _comparisons(condition: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr, str]]:
    """Yield the comparisons that a condition makes, each as its smaller side, its larger side and its operator."""
    left, right = condition.args.get("this"), condition.args.get("expression")
    if isinstance(condition, exp.Between):
        yield condition.args["low"], condition.this, "<="
        yield condition.this, condition.args["high"], "<="
    elif not (isinstance(left, exp.Expr) and isinstance(right, exp.Expr)):
        return
    elif isinstance(condition, exp.EQ):
        yield from ((left, right, "="), (right, left, "="))
    elif isinstance(condition, exp.LT | exp.LTE):
        yield left, right, "<" if isinstance(condition, exp.LT) else "<="
    elif isinstance(condition, exp.GT | exp.GTE):
        yield right, left, "<" if isinstance(condition, exp.GT) else "<="


def _shifted(value: exp.Expr, times: Sequence[EventTime]) -> tuple[EventTime | None, int]:
    """Split a value into an event time, if it has one, and the microseconds that are added to it."""
    value = value.unnest()
    if isinstance(value, exp.Add | exp.Sub):
        orders = [(value.this, value.expression)]
        if isinstance(value, exp.Add):
            orders.append((value.expression, value.this))
        for base, interval in orders:
            if (length := microseconds(render(interval.unnest()))) is not None:
                time, shift = _shifted(base, times)
                return time, shift + (length if isinstance(value, exp.Add) else -length)
    return event_time_of(value, times), 0
