"""The branches of a top-level `union all`, each of which is a flow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, KafkaCall, find_forms, relation_names, replace_forms
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse, table_name
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.sql.tokens import closing_bracket, comments_in, tokenize, word, word_at

NAME_IT = "/* flow: name */"
_NAME = re.compile(r"/\*\s*flow:\s*(.+?)\s*\*/", re.IGNORECASE)


@dataclass(frozen=True)
class Flow:
    name: str | None
    # The branch, with the CTEs that it reads.
    sql: str


def split_flows(sql: str) -> list[Flow]:
    """Split a query into its flows. One with no top-level `union all` is a single flow."""
    tokens = tokenize(sql)
    keyword, ctes, index = _ctes(sql, tokens)
    branches = _branches(sql, tokens, index)
    if not branches:
        return [Flow(_name(sql), sql)]
    names = [_name(branch) for branch in branches]
    names[0] = names[0] or _name(sql[: tokens[0].start])
    return [Flow(name, _with_ctes(branch, keyword, ctes)) for name, branch in zip(names, branches, strict=True)]


def without_unread_ctes(sql: str) -> str:
    tokens = tokenize(sql)
    keyword, ctes, index = _ctes(sql, tokens)
    return sql[: tokens[0].start] + _with_ctes(sql[tokens[index - 1].end + 1 :], keyword, ctes) if ctes else sql


def union_of(queries: Sequence[str]) -> str:
    return "\nUNION ALL\n".join(map(subquery, queries)) if queries[1:] else queries[0]


def _name(branch: str) -> str | None:
    return next((found[1] for comment in comments_in(branch) if (found := _NAME.fullmatch(comment))), None)


def _branches(sql: str, tokens: Sequence[Token], index: int) -> list[str]:
    """Return the text of each top-level branch, or none unless `union all` is the only operator between them."""
    branches, start = [], tokens[index - 1].end + 1 if index else 0
    while index < len(tokens):
        text = word(tokens[index])
        if text == "union" and word_at(tokens, index + 1) == "all":
            branches.append(sql[start : tokens[index].start])
            start = tokens[index + 1].end + 1
        elif text in ("union", "intersect", "minus", "except") and _is_set_operator(tokens, index):
            return []
        index = (closing_bracket(tokens, index) or len(tokens) if text == "(" else index) + 1
    return [*branches, sql[start:]] if branches else []


def _is_set_operator(tokens: Sequence[Token], index: int) -> bool:
    """Return whether this word is a set operator. It can also name a column, and `except` can follow a star."""
    starts_a_query = word_at(tokens, index + 1) in ("select", "(", "all", "distinct", "values", "table", "with")
    return starts_a_query and word_at(tokens, index - 1) not in ("*", ".")


def _with_ctes(branch: str, keyword: str, ctes: dict[str, str]) -> str:
    needed, kept = relation_names(branch), list[str]()
    for name, text in reversed(ctes.items()):
        if name in needed:
            needed |= relation_names(text)
            kept.insert(0, text)
    return f"{keyword} {', '.join(kept)}\n{branch}" if kept else branch


def _ctes(sql: str, tokens: Sequence[Token]) -> tuple[str, dict[str, str], int]:
    """Return WITH or WITH RECURSIVE, each CTE's text by its lower-case name, and the index of the token after them."""
    if word_at(tokens, 0) != "with":
        return "", {}, 0
    recursive = word_at(tokens, 1) == "recursive"
    ctes, first = {}, 1 + recursive
    index = first
    while index < len(tokens):
        is_bracket = word(tokens[index]) == "("
        index = (closing_bracket(tokens, index) or len(tokens) - 1 if is_bracket else index) + 1
        # A list of column names is followed by AS.
        if is_bracket and word_at(tokens, index) != "as":
            ctes[tokens[first].text.lower()] = sql[tokens[first].start : tokens[index - 1].end + 1]
            if word_at(tokens, index) != ",":
                break
            first = index + 1
    return "WITH RECURSIVE" if recursive else "WITH", ctes, index


def inputs_of(sql: str) -> list[TableName | FileCall | KafkaCall]:
    """Return the tables, files and topics that a query reads. If it is not understood, only its forms are found."""
    forms = find_forms(sql)
    try:
        tables = parse(replace_forms(sql, dict.fromkeys(forms, "SELECT 1"))).tables()
    except NotUnderstood:
        tables = []
    return [*(form.source for form in forms), *filter(None, map(table_name, tables))]
