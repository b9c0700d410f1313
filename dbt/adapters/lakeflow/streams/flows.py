"""The branches of a top-level `union all`, each of which is a flow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.tokens import closing_bracket, names_in, tokenize, word, word_at

_NAME = re.compile(r"/\*\s*flow:\s*(.+?)\s*\*/", re.IGNORECASE)


@dataclass(frozen=True)
class Flows:
    # WITH, or WITH RECURSIVE, and each CTE's text by its lower-case name.
    keyword: str
    ctes: dict[str, str]
    branches: list[str]

    def query(self, branches: Sequence[str]) -> str:
        """These branches, with the CTEs that they may need."""
        body = "\nUNION ALL\n".join(branches)
        needed, kept = names_in(body), list[str]()
        for name, text in reversed(self.ctes.items()):
            if name in needed:
                needed |= names_in(text)
                kept.insert(0, text)
        return f"{self.keyword} {', '.join(kept)}\n{body}" if kept else body


def split_flows(sql: str) -> Flows | None:
    """None for a query that is one flow."""
    tokens = tokenize(sql)
    keyword, ctes, index = _ctes(sql, tokens)
    branches, start = [], tokens[index - 1].end + 1 if index else 0
    while index < len(tokens):
        text = word(tokens[index])
        if text == "union" and word_at(tokens, index + 1) == "all":
            branches.append(sql[start : tokens[index].start])
            start = tokens[index + 1].end + 1
        elif text in ("union", "intersect", "minus") or (text == "except" and word_at(tokens, index - 1) != "*"):
            return None
        index = (closing_bracket(tokens, index) or len(tokens) if text == "(" else index) + 1
    return Flows(keyword, ctes, [*branches, sql[start:]]) if branches else None


def flow_name(branch: str) -> str | None:
    found = _NAME.search(branch)
    return found and found[1]


def _ctes(sql: str, tokens: Sequence[Token]) -> tuple[str, dict[str, str], int]:
    """Also the index of the token after them."""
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
