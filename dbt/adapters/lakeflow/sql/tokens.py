"""Tokens with their positions, so that SQL can be edited without being understood or regenerated."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokens import Token, TokenType

DIALECT = "databricks"
STRINGS = (TokenType.STRING, TokenType.RAW_STRING)
# What dbt may put after a query, whether or not that ends in a semicolon.
WRAPPING = (")", "limit")
_COMMENT_START = re.compile(r"--[^\n]*|/\*")
_NESTED_DELIMITER = re.compile(r"/\*|\*/")


class Edit(NamedTuple):
    """A replacement of `sql[start:stop]` with `text`."""

    start: int
    stop: int
    text: str


def tokenize(sql: str) -> list[Token]:
    """Split SQL into tokens. Text that is not SQL gives none, as Spark words that error better."""
    try:
        return sqlglot.tokenize(sql, DIALECT)
    except TokenError:
        return []


def word(token: Token) -> str:
    """Return a keyword, bare name or punctuation in lower case, and an empty string for anything in quotes."""
    return "" if token.token_type in (*STRINGS, TokenType.IDENTIFIER) else token.text.lower()


def word_at(tokens: Sequence[Token], index: int) -> str:
    """Return the `word` at an index, or an empty string if the index is out of range."""
    return word(tokens[index]) if 0 <= index < len(tokens) else ""


def closing_bracket(tokens: Sequence[Token], opening: int) -> int | None:
    depth = 0
    for index in range(opening, len(tokens)):
        depth += {"(": 1, ")": -1}.get(word(tokens[index]), 0)
        if depth == 0:
            return index
    return None


def splice(sql: str, edits: Iterable[Edit]) -> str:
    """Apply edits that do not overlap."""
    pieces, position = [], 0
    for edit in sorted(edits):
        pieces += [sql[position : edit.start], edit.text]
        position = edit.stop
    return "".join(pieces) + sql[position:]


def comments_in(sql: str) -> Iterator[str]:
    """Yield each whole comment. One that is inside another, or inside a string, does not count."""
    tokens = tokenize(sql)
    bounds = zip([0, *(token.end + 1 for token in tokens)], [*(token.start for token in tokens), len(sql)], strict=True)
    for gap in (sql[start:stop] for start, stop in bounds):
        depth = start = position = 0
        while delimiter := (_NESTED_DELIMITER if depth else _COMMENT_START).search(gap, position):
            start, position = start if depth else delimiter.start(), delimiter.end()
            depth += {"/*": 1, "*/": -1}.get(delimiter[0], 0)
            if not depth:
                yield gap[start:position]


def without_terminator(sql: str) -> str:
    tokens = tokenize(sql)
    return sql[: tokens[-1].start] if word_at(tokens, len(tokens) - 1) == ";" else sql


def statements_in(sql: str) -> list[str]:
    """Split SQL at its semicolons. A script between BEGIN and END is one statement."""
    tokens = tokenize(sql) if ";" in sql.rstrip().removesuffix(";") else []
    ends = [token for token, following in pairwise(tokens) if word(token) == ";" and word(following) not in WRAPPING]
    bounds = pairwise([0, *(token.end + 1 for token in ends), len(sql)])
    parts = [part for start, stop in bounds if ends and tokenize(without_terminator(part := sql[start:stop]))]
    return [sql] if not parts or any(map(is_script, parts)) else parts


def queries_in(statement: str) -> Iterator[str]:
    """Return the parts of a statement that may be queries, outer ones first.

    Each runs from a SELECT or WITH to its closing bracket.
    """
    tokens = tokenize(statement)
    starts, open_starts, parts = ("select", "with"), [list[int]()], []
    for token in tokens:
        if word(token) == "(":
            open_starts.append([])
        elif word(token) == ")" and open_starts[1:]:
            parts += [(len(open_starts), start, token.start) for start in open_starts.pop()]
        elif word(token) in starts:
            open_starts[-1].append(token.start)
    parts += [(0, start, len(statement)) for start in open_starts[0]]
    return (statement[start:stop] for _, start, stop in sorted(parts))


def is_script(sql: str) -> bool:
    """Return whether the SQL starts with BEGIN, with or without a label."""
    words = [word(token) for token in tokenize(sql)[:3]]
    return words[:1] == ["begin"] or words[1:] == [":", "begin"]


def names_in(sql: str) -> set[str]:
    """Return the lower-case text of every token but strings, which includes every name that the SQL uses."""
    return {token.text.lower() for token in tokenize(sql) if token.token_type not in STRINGS}


def normalized_tokens(sql: str) -> list[str]:
    """Return the text of each token, which leaves out comments and layout."""
    return [sql[token.start : token.end + 1] for token in tokenize(sql)] or [sql]


def fingerprint(*parts: object) -> str:
    """Return a short hash of the parts. Checkpoints store it, so it must stay the same for the same parts."""
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]


def first_word(sql: str) -> str:
    match = re.match(r"(?:\s|--[^\n]*\n|/\*.*?\*/)*(\w*)", sql, re.DOTALL)
    return match[1].lower() if match else ""
