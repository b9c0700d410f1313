"""Find where a query reads the clock, so that a recorded moment can stand in for it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.tokens import Edit, splice, tokenize, word, word_at

# Days, and microseconds, since 1970.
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


class _Reading(NamedTuple):
    start: int
    stop: int
    time_function: str
    template: str


def constant(time_function: str, value: int) -> str:
    return f"date_from_unix_date({value})" if time_function == TODAY else f"timestamp_micros({value})"


def time_functions_in(sql: str, column_names: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted({reading.time_function for reading in _readings(tokenize(sql), column_names)}))


def stop_clock(sql: str, column_names: Collection[str], value: Callable[[str], str]) -> str:
    """A bare `current_date` is left alone if it may be a column: one of `column_names`, or an alias."""
    readings = _readings(tokenize(sql), column_names)
    return splice(sql, (Edit(r.start, r.stop, r.template.format(value(r.time_function))) for r in readings))


def _readings(tokens: Sequence[Token], column_names: Collection[str]) -> Iterator[_Reading]:
    aliases = {token.text.lower() for index, token in enumerate(tokens) if word_at(tokens, index - 1) == "as"}
    for index, token in enumerate(tokens):
        name = word(token)
        if name not in _FUNCTIONS or word_at(tokens, index - 1) == ".":
            continue
        if (word_at(tokens, index + 1), word_at(tokens, index + 2)) == ("(", ")"):
            yield _Reading(token.start, tokens[index + 2].end + 1, *_FUNCTIONS[name])
        elif name in _WITHOUT_BRACKETS and name not in column_names and name not in aliases:
            yield _Reading(token.start, token.end + 1, *_FUNCTIONS[name])
