"""Find a query's time functions, so that a fixed evaluation time can stand in for them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.tokens import Edit, splice, tokenize, word, word_at

# Placeholders for the time functions. Their values are days, and microseconds, since 1970.
TODAY = "__lakeflow_today"
NOW = "__lakeflow_now"
TIME_FUNCTIONS = (TODAY, NOW)
# No wrong clock or time zone explains an event time that lies further ahead than this.
FAR_AHEAD_MILLISECONDS = 24 * 60 * 60 * 1000

_WITHOUT_BRACKETS = ("current_date", "current_timestamp")
_FUNCTIONS = {
    "current_date": (TODAY, "{}"),
    "curdate": (TODAY, "{}"),
    "current_timestamp": (NOW, "{}"),
    "now": (NOW, "{}"),
    "localtimestamp": (NOW, "CAST({} AS timestamp_ntz)"),
    "unix_timestamp": (NOW, "unix_seconds({})"),
}


class _Call(NamedTuple):
    start: int
    stop: int
    time_function: str
    template: str


def constant(time_function: str, value: int) -> str:
    """Return the SQL constant for a time function's value."""
    return f"date_from_unix_date({value})" if time_function == TODAY else f"timestamp_micros({value})"


def time_functions_in(sql: str, column_names: Collection[str]) -> tuple[str, ...]:
    """Return which of TODAY and NOW the SQL reads."""
    return tuple(sorted({call.time_function for call in _calls(tokenize(sql), column_names)}))


def stop_clock(sql: str, column_names: Collection[str], value: Callable[[str], str]) -> str:
    """Replace each time function with what `value` gives for TODAY or NOW.

    A bare `current_date` is left alone if it may be a column: one of `column_names`, or an alias.
    """
    calls = _calls(tokenize(sql), column_names)
    return splice(sql, (Edit(c.start, c.stop, c.template.format(value(c.time_function))) for c in calls))


def _calls(tokens: Sequence[Token], column_names: Collection[str]) -> Iterator[_Call]:
    aliases = {token.text.lower() for index, token in enumerate(tokens) if word_at(tokens, index - 1) == "as"}
    for index, token in enumerate(tokens):
        name = word(token)
        if name not in _FUNCTIONS or word_at(tokens, index - 1) == ".":
            continue
        if (word_at(tokens, index + 1), word_at(tokens, index + 2)) == ("(", ")"):
            yield _Call(token.start, tokens[index + 2].end + 1, *_FUNCTIONS[name])
        elif name in _WITHOUT_BRACKETS and name not in column_names and name not in aliases:
            yield _Call(token.start, token.end + 1, *_FUNCTIONS[name])
