"""Spark takes a hint only right after SELECT, where Databricks also takes one further down the select list."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sqlglot.tokens import TokenType

from dbt.adapters.lakeflow.sql.tokens import Edit, splice, tokenize, word

_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)


def with_hints_in_place(sql: str) -> str:
    """Move each hint to just after its SELECT."""
    return splice(sql, _moves(sql)) if "/*+" in sql else sql


def _moves(sql: str) -> Iterator[Edit]:
    # For each bracket that is open, where the latest SELECT in it ends.
    selects: list[int | None] = [None]
    moved: dict[int, str] = {}
    for token, following in pairwise(token for token in tokenize(sql) if token.token_type != TokenType.HINT):
        if word(token) == "(":
            selects.append(selects[-1])
        elif word(token) == ")" and selects[1:]:
            selects.pop()
        elif word(token) == "select":
            selects[-1] = token.end + 1
            continue
        for comment in _COMMENT.finditer(sql, token.end + 1, following.start):
            if comment[0].startswith("/*+") and (place := selects[-1]) is not None:
                moved[place] = f"{moved.get(place, '')} {comment[0]} "
                yield Edit(comment.start(), comment.end(), " ")
    yield from (Edit(place, place, hints) for place, hints in moved.items())
