"""`event_log()`, as a query on the log's table."""

import re
from collections.abc import Iterator, Sequence

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import relation_starts
from dbt.adapters.lakeflow.sql.names import STATE_SCHEMA_SUFFIX, TableName
from dbt.adapters.lakeflow.sql.quoting import literal, literal_text
from dbt.adapters.lakeflow.sql.tokens import STRINGS, Edit, closing_bracket, splice, tokenize, word, word_at

_CALL = re.compile(r"event_log\s*\(", re.IGNORECASE)


def event_log_of(schema: TableName) -> TableName:
    return schema.suffixed(STATE_SCHEMA_SUFFIX).child("event_log")


def with_event_log(sql: str, log: TableName) -> str:
    """Replace each call of `event_log()` with a read of the table `log`."""
    return splice(sql, _calls(sql, tokenize(sql), log)) if _CALL.search(sql) else sql


def _calls(sql: str, tokens: Sequence[Token], log: TableName) -> Iterator[Edit]:
    for first, _ in relation_starts(tokens):
        streamed = word(tokens[first]) == "stream"
        bracketed = streamed and word_at(tokens, first + 1) == "("
        name = first + streamed + bracketed
        if (word_at(tokens, name), word_at(tokens, name + 1)) != ("event_log", "("):
            continue
        closing = closing_bracket(tokens, name + 1)
        if closing is None or (bracketed and word_at(tokens, closing + 1) != ")"):
            raise _misused()
        table, condition = f"stream({log.sql})" if streamed else log.sql, _condition(sql, tokens[name + 2 : closing])
        rows = f"(SELECT * FROM {table} WHERE {condition})" if condition else table
        yield Edit(tokens[first].start, tokens[closing + bracketed].end + 1, rows)


def _condition(sql: str, argument: Sequence[Token]) -> str | None:
    if not argument:
        return None
    if len(argument) == 1 and argument[0].token_type in STRINGS:
        return f"origin.pipeline_name = {literal(literal_text(sql[argument[0].start : argument[0].end + 1]))}"
    name = [token for token in argument[1:] if word(token) not in ("(", ")", ".")]
    if word(argument[0]) != "table" or not name:
        raise _misused()
    # Under --empty a ref is a subquery, and in a unit test a CTE. Neither has events.
    if word(name[0]) == "select" or name[0].text.startswith("__dbt__cte__"):
        return "false"
    table = TableName.of(*(token.text for token in name))
    return f"origin.{'table_name' if table.schema.parts else 'dataset_name'} = {literal(str(table))}"


def _misused() -> ConfigError:
    return ConfigError("event_log() takes nothing, a project's name in quotes, or table({{ ref('model') }}).")
