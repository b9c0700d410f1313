"""Which columns carry a watermark's event time, followed up through a query as Spark follows them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dbt.adapters.lakeflow.sql.parsing import function_name, render
from dbt.adapters.lakeflow.sql.quoting import identifier


@dataclass(frozen=True)
class EventTime:
    """A column that carries a watermark's event time, or a window over it."""

    # Both in lower case.
    relation: str
    name: str
    is_window: bool = False

    @property
    def column(self) -> str:
        return ".".join(map(identifier, filter(None, (self.relation, self.name))))

    @property
    def instant(self) -> str:
        """The timestamp that a watermark is compared with."""
        return f"{self.column}.end" if self.is_window else self.column


def event_time_of(value: exp.Expr, times: Sequence[EventTime]) -> EventTime | None:
    """Return the event time that a value is, if it is just such a column."""
    value = value.unalias().unnest()
    if not isinstance(value, exp.Column) or value.db:
        return None
    named = (time for time in times if time.name == value.name.lower())
    return next((time for time in named if value.table.lower() in ("", time.relation)), None)


def windowed(call: exp.Expr, times: Sequence[EventTime], *functions: str) -> EventTime | None:
    """Return the event time that a call of one of these functions is over, or None."""
    if function_name(call) not in functions or not call.expressions:
        return None
    argument = call.expressions[0]
    return windowed(argument, times, "window_time") or event_time_of(argument, times)


def passed_on(items: Sequence[exp.Expr], times: Sequence[EventTime]) -> list[EventTime]:
    """Return the event times among a SELECT's columns, under their names there."""
    found = []
    for item in items:
        value, name = item.unalias(), item.output_name.lower()
        if item.is_star:
            star, relation = (item, "") if isinstance(item, exp.Star) else (item.this, item.text("table").lower())
            left_out = [each.name.lower() for each in star.args.get("except_") or ()]
            found += [replace(t, relation="") for t in times if relation in ("", t.relation) and t.name not in left_out]
        elif time := event_time_of(value, times):
            found.append(EventTime("", name, time.is_window))
        elif windowed(value, times, "window"):
            found.append(EventTime("", item.alias.lower() or "window", is_window=True))
        elif windowed(value, times, "window_time") and item.alias:
            found.append(EventTime("", name))
    return list(dict.fromkeys(found))


def mentions(condition: exp.Expr, times: Sequence[EventTime]) -> bool:
    names = {time.name for time in times}
    return any(part.name.lower() in names for column in condition.find_all(exp.Column) for part in column.parts)


def spell_out_window_times(select: exp.Select, times: Sequence[EventTime]) -> None:
    """Replace `window_time(w)`, and `w` inside `window(w, ...)`, with the last instant of the window `w`.

    Spark knows a window by metadata on its column, which the column may lose in storage.
    """
    for call in reversed([call for call in select.find_all(exp.Anonymous) if call.parent_select is select]):
        name, first = function_name(call), next(iter(call.expressions), None)
        if first is not None and name == "window_time":
            call.replace(_last_instant(first))
        elif first is not None and name == "window" and (time := event_time_of(first, times)) and time.is_window:
            first.replace(_last_instant(first))


def _last_instant(window: exp.Expr) -> exp.Expr:
    end = exp.Dot(this=exp.Paren(this=window.copy()), expression=exp.to_identifier("end", quoted=True))
    return exp.Paren(this=exp.Sub(this=end, expression=exp.var("INTERVAL 1 MICROSECOND")))


def all_of(conditions: Sequence[exp.Expr]) -> str:
    return " AND ".join(f"({render(condition)})" for condition in conditions) or "true"
