"""Tell whether a statement may be sent again when its answer was lost. If unsure, it is taken to write."""

import re

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import first_word, tokenize, word

_QUERIES = ("select", "with", "from", "values", "table", "")
_WRITES = {"insert", "merge", "update", "delete"}


def only_reads(sql: str) -> bool:
    if first_word(sql) in ("describe", "desc", "show", "explain"):
        return True
    return first_word(sql) in _QUERIES and bool(words := _words(tokenize(sql))) and _WRITES.isdisjoint(words)


def only_sets_up_session(sql: str) -> bool:
    """Return whether a statement only changes the session's settings or creates something temporary.

    Setting a variable does not count, as it could get another value the second time.
    """
    if first_word(sql) in ("set", "reset", "use"):
        return not re.search(r"\bset\s+var(iable)?\s", sql, re.IGNORECASE)
    words = _words(tokenize(sql)) if first_word(sql) == "create" else []
    return words[3 if words[1:3] == ["or", "replace"] else 1 :][:1] in (["temporary"], ["temp"])


def is_idempotent(sql: str, rebuilt: TableName | None) -> bool:
    """Return whether running a statement twice has the effect of running it once.

    `rebuilt` is a table or view that any run may replace.
    """
    tokens = tokenize(sql) if first_word(sql) in ("create", "drop") else []
    words = _words(tokens)
    if words[2:5] == ["if", "not", "exists"] or words[2:4] == ["if", "exists"]:
        return True
    end = 5
    while words[end : end + 1] == ["."]:
        end += 2
    replaces = words[:4] in (["create", "or", "replace", "table"], ["create", "or", "replace", "view"])
    return replaces and TableName.of(*(token.text for token in tokens[4:end:2])) == rebuilt


def _words(tokens: list[Token]) -> list[str]:
    return [word(token) for token in tokens]
