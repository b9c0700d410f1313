"""`stream` over a view or a CTE, which is a stream of the table beneath it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.flows import without_unread_ctes
from dbt.adapters.lakeflow.sql.extensions.forms import Form, ends_from_clause, find_forms, is_name, relation_names
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, subquery
from dbt.adapters.lakeflow.sql.tokens import Edit, closing_bracket, splice, tokenize, word, word_at

_MOST_EXPANSIONS = 200


class _Cte(NamedTuple):
    body: str
    start: int


def with_streams_of_tables(sql: str, query_of_view: Callable[[TableName], str | None]) -> str:
    """Push each `stream` of a view or a CTE down to the table beneath it.

    The view or CTE is written out where it is streamed, so other uses of it still read all of it.
    """
    settled = 0
    for expansions in range(_MOST_EXPANSIONS):
        tokens, edit = tokenize(sql), None
        for form in (form for form in find_forms(sql) if form.streamed and form.start >= settled):
            if isinstance(form.source, TableName) and (
                edit := _expanded(sql, tokens, form, form.source, query_of_view)
            ):
                break
        if edit is None:
            return without_unread_ctes(sql) if expansions else sql
        sql, settled = splice(sql, [edit]), edit.start
    raise ConfigError(
        f"Its streams pass through more than {_MOST_EXPANSIONS} views and CTEs, or through a recursive one."
    )


def _expanded(
    sql: str, tokens: Sequence[Token], form: Form, name: TableName, query_of_view: Callable[[TableName], str | None]
) -> Edit | None:
    cte = None if name.schema.parts else _cte(sql, tokens, name.name, form.start)
    if cte is not None and _has_stream(sql, tokens, cte):
        if form.options:
            raise ConfigError(f"`{name}` is a stream already.", "Give the options to the stream inside it.")
        return Edit(form.start, form.stop, name.sql)
    if cte:
        for read in relation_names(cte.body):
            if _cte(sql, tokens, read, cte.start) != _cte(sql, tokens, read, form.start):
                raise ConfigError(
                    f"`{read}` means one thing inside `{name}`, and another where that is streamed.",
                    f"Rename the CTE `{read}`.",
                )
    if (body := cte.body if cte else query_of_view(name)) is None:
        return None
    options = ", ".join(f"{identifier(key)} = {literal(value)}" for key, value in form.options)
    rows = subquery(_streaming(body, f" WITH ({options})" if options else "", str(name)))
    return Edit(form.start, form.stop, rows if form.alias else f"{rows} AS {identifier(name.name)}")


def _cte(sql: str, tokens: Sequence[Token], name: str, used_at: int) -> _Cte | None:
    """Return the nearest CTE of this name that is visible at the position `used_at`, or None."""
    index, visible = 0, None
    while index < len(tokens) and tokens[index].start < used_at:
        if tokens[index].text.lower() == name and word_at(tokens, index - 1) in ("with", "recursive", ","):
            names_end = closing_bracket(tokens, index + 1) if word_at(tokens, index + 1) == "(" else None
            opening = (names_end or index) + 2
            is_cte = (word_at(tokens, opening - 1), word_at(tokens, opening)) == ("as", "(")
            if is_cte and (closing := closing_bracket(tokens, opening)) and tokens[closing].end < used_at:
                body = sql[tokens[opening].end + 1 : tokens[closing].start]
                if names_end:
                    names = sql[tokens[index + 1].start : tokens[names_end].end + 1]
                    body = f"SELECT * FROM {subquery(body)} AS {identifier(name)}{names}"
                visible = _Cte(body, tokens[index].start)
        closing = closing_bracket(tokens, index) if word(tokens[index]) == "(" else None
        index = closing + 1 if closing and tokens[closing].end < used_at else index + 1
    return visible


def _has_stream(sql: str, tokens: Sequence[Token], cte: _Cte) -> bool:
    read = filter(None, (_cte(sql, tokens, name, cte.start) for name in relation_names(cte.body)))
    return any(form.streamed for form in find_forms(cte.body)) or any(_has_stream(sql, tokens, each) for each in read)


def _streaming(query: str, options: str, name: str) -> str:
    """Put `stream` around the one relation that each of the query's final SELECTs reads."""
    tokens, edits = tokenize(query), list[Edit]()
    index, in_from = 0, False
    while index < len(tokens):
        text, before = word(tokens[index]), word_at(tokens, index - 1)
        closing = closing_bracket(tokens, index) if text == "(" else None
        if in_from and (text == "join" or (text == "," and word_at(tokens, index + 1) != "lateral")):
            raise ConfigError(
                f"`{name}` has a join, so it is not clear which table's new rows `stream` means.",
                "Put stream() around that table instead, in the model or in an ephemeral one.",
            )
        is_relation = in_from and before == "from"
        if closing and (is_relation or before in ("", "all", "union")):
            inside = query[tokens[index].end + 1 : tokens[closing].start]
            edits.append(Edit(tokens[index].end + 1, tokens[closing].start, _streaming(inside, options, name)))
        elif is_relation and is_name(tokens, index):
            last = index
            while word_at(tokens, last + 1) == ".":
                last += 2
            last = closing_bracket(tokens, last + 1) or last if word_at(tokens, last + 1) == "(" else last
            relation = query[tokens[index].start : tokens[last].end + 1]
            edits.append(Edit(tokens[index].start, tokens[last].end + 1, f"stream({relation}){options}"))
        in_from = (text == "from" and before != "distinct") or (in_from and not ends_from_clause(text))
        index = (closing or index) + 1
    if not edits:
        raise ConfigError(f"`{name}` reads no table, so it cannot be streamed.", "Remove `stream`.")
    return splice(query, edits)
