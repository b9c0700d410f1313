"""Databricks SQL that is never valid in open-source Spark, rewritten in place."""

import re
from collections.abc import Iterator

from dbt.adapters.lakeflow.sql.operands import operand_start, type_end
from dbt.adapters.lakeflow.sql.tokens import WRAPPING, Edit, closing_bracket, splice, tokenize, word, word_at

_SYNONYMS = {"iff": "if", "charindex": "locate", "getdate": "now"}
_MAY_NEED_REWRITE = re.compile(rf"\b(?:{'|'.join(_SYNONYMS)})\s*[(/-]|\?::|;\s*(?:\)|--|/\*|limit\b)", re.IGNORECASE)
_DECLARES_A_NAME = ("function", "exists", "table", "view", "into", "with", "as", ".")


def in_spark_dialect(sql: str) -> str:
    if not _MAY_NEED_REWRITE.search(sql):
        return sql
    sql = splice(sql, _rewrites(sql))
    while "?::" in sql and (edit := _first_try_cast(sql)):
        sql = splice(sql, [edit])
    return sql


def _rewrites(sql: str) -> Iterator[Edit]:
    tokens = tokenize(sql)
    for index, token in enumerate(tokens):
        text, following = word(token), word_at(tokens, index + 1)
        if text in _SYNONYMS and following == "(" and word_at(tokens, index - 1) not in _DECLARES_A_NAME:
            after = (closing_bracket(tokens, index + 1) or index) + 1
            is_cte = (word_at(tokens, after), word_at(tokens, after + 1)) == ("as", "(")
            yield Edit(token.start, token.end + 1, token.text if is_cte else _SYNONYMS[text])
        # dbt wraps the query of a test, a snapshot or an ephemeral model as it is, semicolon and all.
        elif text == ";" and following in WRAPPING:
            yield Edit(token.start, token.end + 1, " ")


def _first_try_cast(sql: str) -> Edit | None:
    tokens = tokenize(sql)
    for index, token in enumerate(tokens[:-1]):
        if index and word(token) == "?::":
            start, stop = tokens[operand_start(tokens, index - 1)].start, tokens[type_end(tokens, index + 1)].end + 1
            return Edit(start, stop, f"try_cast({sql[start : token.start]} AS {sql[token.end + 1 : stop]})")
    return None
