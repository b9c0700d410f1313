"""Ask Spark which of a query's functions are aggregates of the user's own.

Each call of one is given `FILTER (WHERE true)`, which changes nothing for Spark and tells the planner of streams.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.python_steps import STEP
from dbt.adapters.lakeflow.sql.tokens import Edit, closing_bracket, splice, tokenize, word, word_at

_FILTER = " FILTER (WHERE true)"
# A function in Java may refuse NULL for an argument, so it is tried with each of these.
_ARGUMENTS = ("NULL", "1D", "'1'", "1L", "1", "array('1')", "X'01'")
_NO_FUNCTIONS = {
    *("stream", "read_files", "read_kafka", "as", "in", "on", "and", "or", "not", "from", "join", "select", "where"),
    *("with", "using", "over", "filter", "values", "all", "union", "except", "then", "else", "when", "by"),
    STEP,
}


@dataclass(frozen=True)
class _Call:
    name: str
    arguments: int
    end: int


def with_aggregates_marked(spark: Spark, sql: str) -> str:
    """Add the FILTER to each call of a user's aggregate. It works before the query's inputs are read."""
    calls = [call for call in _users_calls(spark, sql) if _is_aggregate(spark, call)]
    return splice(sql, (Edit(call.end, call.end, _FILTER) for call in calls))


def refuse_unmarked_aggregates(spark: Spark, sql: str, query: str) -> None:
    """Refuse an aggregate that went unmarked, as it took none of the test arguments.

    `query` is the flow `sql` over its inputs.
    """
    names = {call.name for call in _users_calls(spark, sql) if _is_aggregate(spark, call) is None}
    if not names:
        return
    for call in (call for call in _calls(query) if call.name in names):
        try:
            spark.columns_of(splice(query, [Edit(call.end, call.end, _FILTER)]))
        except SparkError:
            continue
        raise ConfigError(
            f"{call.name}() is an aggregate, which its call must show on a stream.",
            f"Write {call.name}(...){_FILTER.lower()}.",
        )


def _users_calls(spark: Spark, sql: str) -> list[_Call]:
    calls = list(_calls(sql))
    builtins = spark.capabilities.builtin_functions() if calls else ()
    return [call for call in calls if call.name not in builtins]


def _is_aggregate(spark: Spark, call: _Call) -> bool | None:
    """Return whether a function is an aggregate, or None if Spark takes none of the arguments that are tried.

    Over no rows, only an aggregate gives a row.
    """
    for argument in _ARGUMENTS:
        probe = f"SELECT {call.name}({', '.join([argument] * call.arguments)}) FROM range(0)"
        try:
            return bool(spark.cached_result(f"SELECT 1 FROM ({probe})", no_codegen=True).rows)
        except SparkError as error:
            if error.is_any("UNRESOLVED_ROUTINE", "PARSE_SYNTAX_ERROR", "ROUTINE_NOT_FOUND", "SCHEMA_NOT_FOUND"):
                return False
    return None


def _calls(sql: str) -> Iterator[_Call]:
    """Yield every name that is followed by brackets, and by no FILTER or OVER."""
    tokens = tokenize(sql)
    for index, token in enumerate(tokens):
        is_name = (word(token) or token.text).isidentifier() and word(token) not in _NO_FUNCTIONS
        closing = closing_bracket(tokens, index + 1) if is_name and word_at(tokens, index + 1) == "(" else None
        if closing is None or word_at(tokens, closing + 1) in ("filter", "over"):
            continue
        # A type, or an alias with names for its columns.
        if word_at(tokens, index - 1) in ("as", ")", "::"):
            continue
        first = index
        while word_at(tokens, first - 1) == ".":
            first -= 2
        commas, at = 0, index + 2
        while at < closing:
            commas += word(tokens[at]) == ","
            at = (closing_bracket(tokens, at) or at if word(tokens[at]) == "(" else at) + 1
        name = sql[tokens[first].start : token.end + 1].lower()
        yield _Call(name, commas + (closing > index + 2), tokens[closing].end + 1)
