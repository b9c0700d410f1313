"""Hide from sqlglot what it would rewrite, or read differently from Spark, so that Spark gets it back as written.

A function's name gets a prefix. A literal becomes a string that holds its text. An operator becomes such a string
between two bars, which keeps it in its place among its operands.
"""

import re
from collections.abc import Iterator, Sequence

import sqlglot
from sqlglot.tokens import Token, TokenType

from dbt.adapters.lakeflow.sql.operands import type_end
from dbt.adapters.lakeflow.sql.tokens import DIALECT, STRINGS, Edit, closing_bracket, splice, word, word_at

CALL = "__lakeflow_call_"
_TEXT = "__lakeflow_text_"
_OPERATOR = "__lakeflow_sign_"
_PARSER = sqlglot.Dialect.get_or_raise(DIALECT).parser_class
_REWRITTEN = {name.lower() for name in (*_PARSER.FUNCTIONS, *_PARSER.FUNCTION_PARSERS)}
_UNITS = {"year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"}
_LITERAL_TYPES = {"date", "time", "timestamp", "timestamp_ntz", "timestamp_ltz", "interval", "x"}
_OWN_SYNTAX = {"cast", "try_cast", "extract"}
# Functions whose names sqlglot takes for keywords or types.
_KEYWORDS_THAT_CALL = {
    *("struct", "array", "map", "left", "right", "first", "replace", "collate", "uuid", "isnull", "sequence", "char"),
    *("date", "timestamp", "int", "bigint", "smallint", "tinyint", "float", "double", "boolean", "binary", "string"),
    *("current_date", "current_timestamp", "current_time", "current_user", "session_user", "localtimestamp"),
}
_OPERATORS_THAT_CALL = {"like", "ilike", "rlike", "regexp"}
_BEFORE_A_VALUE = {"(", ",", "select", "where", "on", "and", "or", "when", "then", "else"}
# The words that some functions take in place of commas.
_SEPARATORS = {
    **dict.fromkeys(("substring", "substr"), ("from", "for")),
    **{"trim": ("from",), "position": ("in",), "overlay": ("placing", "from", "for")},
}


def with_masks(sql: str, tokens: Sequence[Token]) -> str:
    return splice(sql, _masks(sql, tokens))


def unmasked(sql: str) -> str:
    masks = rf"'{_TEXT}([0-9a-f]*)'|\| '{_OPERATOR}([0-9a-f]*)' \|"
    return re.sub(masks, lambda mask: bytes.fromhex(mask[1] or mask[2] or "").decode(), sql.replace(CALL, ""))


def _masks(sql: str, tokens: Sequence[Token]) -> Iterator[Edit]:
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if (last := _end_of_literal(sql, tokens, index)) is not None:
            yield Edit(token.start, tokens[last].end + 1, _as_text(sql[token.start : tokens[last].end + 1]))
        elif (last := _end_of_operator(tokens, index)) is not None:
            yield Edit(token.start, tokens[last].end + 1, _as_operator(sql[token.start : tokens[last].end + 1]))
        elif _is_rewritten_call(tokens, index):
            yield Edit(token.start, token.start, CALL)
            yield from _masked_separators(tokens, index)
        elif word(token) == "minus" and word_at(tokens, index + 1) not in ("select", "(", "all", "distinct"):
            yield Edit(token.start, token.end + 1, f"`{token.text}`")
        elif word(token) == "window" and not _begins_window_clause(tokens, index):
            # The column that the function window() gives, which sqlglot takes for the WINDOW clause.
            yield Edit(token.start, token.end + 1, f"`{token.text}`")
        index = (last or index) + 1


def _as_text(written: str) -> str:
    return f"'{_TEXT}{written.encode().hex()}'"


def _as_operator(written: str) -> str:
    return f"| '{_OPERATOR}{written.encode().hex()}' |"


def _end_of_literal(sql: str, tokens: Sequence[Token], index: int) -> int | None:
    """Return the index of the last token of a literal that starts here and needs a mask, or None.

    Those are a string with escapes or in parts, an interval, `1.5BD` and `date '2024-01-31'`.
    """
    token, following = tokens[index], tokens[index + 1] if index + 1 < len(tokens) else None
    if token.token_type in STRINGS:
        last = index
        while last + 1 < len(tokens) and tokens[last + 1].token_type in STRINGS:
            last += 1
        is_plain = last == index and token.token_type == TokenType.STRING and "\\" not in sql[token.start : token.end]
        return None if is_plain else last
    if word(token) == "interval" and (last := _end_of_interval(tokens, index)) > index:
        return last
    if token.token_type == TokenType.HEX_STRING:
        return index
    # The tokenizer has made a cast of a number's suffix.
    if token.token_type == TokenType.NUMBER and following and following.start == token.start:
        return index + 2
    is_typed = word(token) in _LITERAL_TYPES and word_at(tokens, index - 1) != "."
    return index + 1 if is_typed and following and following.token_type == TokenType.STRING else None


def _masked_separators(tokens: Sequence[Token], name: int) -> Iterator[Edit]:
    """Mask the words that a call takes in place of commas, as in `trim(leading '0' from code)`."""
    separators, index = _SEPARATORS.get(word(tokens[name]), ()), name + 2
    closing = closing_bracket(tokens, name + 1) if separators else None
    while closing and index < closing:
        token, text = tokens[index], word(tokens[index])
        if text in separators and index == name + 2:
            yield Edit(token.start, token.end + 1, f"{_as_text(token.text)} {_as_operator('')}")
        elif text in separators:
            yield Edit(token.start, token.end + 1, _as_operator(token.text))
        elif text in ("both", "leading", "trailing") and index == name + 2:
            gap = "" if word_at(tokens, index + 1) == "from" else _as_operator("")
            yield Edit(token.start, token.end + 1, f"{_as_text(token.text)} {gap}")
        index = (closing_bracket(tokens, index) or index if text == "(" else index) + 1


def _end_of_operator(tokens: Sequence[Token], index: int) -> int | None:
    """Return the index of the last token of a shift or an RLIKE, for which sqlglot writes a function, or None."""
    sign, last = word(tokens[index]), index
    keyword = index + (sign == "not")
    if word_at(tokens, keyword) in ("rlike", "regexp") and word_at(tokens, index - 1) not in (*_BEFORE_A_VALUE, "."):
        return keyword
    while sign in ("<", ">") and word_at(tokens, last + 1) == sign and tokens[last + 1].start == tokens[last].end + 1:
        last += 1
    if last == index:
        return None
    nested = (at for at in range(index) if word(tokens[at]) in ("array", "map", "struct"))
    closes_a_type = sign == ">" and any(type_end(tokens, at) >= index for at in nested)
    return None if closes_a_type else last


def _begins_window_clause(tokens: Sequence[Token], index: int) -> bool:
    return word_at(tokens, index + 2) == "as" and word_at(tokens, index + 1) not in (")", ",", ".")


def _end_of_interval(tokens: Sequence[Token], index: int) -> int:
    """Return the index of an interval's last token.

    It needs a mask, as sqlglot turns one of several units into a sum, and so changes `a - interval 1 day 2 hours`.
    """

    def is_unit(at: int) -> bool:
        return word_at(tokens, at).removesuffix("s") in _UNITS

    while True:
        value = index + 1 + (word_at(tokens, index + 1) in ("+", "-"))
        if not (is_unit(value + 1) and tokens[value].token_type in (TokenType.NUMBER, TokenType.STRING)):
            return index
        has_second_unit = word_at(tokens, value + 2) == "to" and is_unit(value + 3)
        index = value + 3 if has_second_unit else value + 1


def _is_rewritten_call(tokens: Sequence[Token], index: int) -> bool:
    name = word(tokens[index])
    if name == "window":
        return word_at(tokens, index + 1) == "("
    if name in ("any", "some") and word_at(tokens, index + 1) == "(":
        return word_at(tokens, index - 1) not in ("like", "ilike") and word_at(tokens, index + 2) != "select"
    if word_at(tokens, index + 1) != "(":
        return False
    if name in _OPERATORS_THAT_CALL:
        return word_at(tokens, index - 1) in _BEFORE_A_VALUE
    if name in _KEYWORDS_THAT_CALL:
        return word_at(tokens, index - 1) not in ("as", "::", "<", ":")
    if tokens[index].token_type != TokenType.VAR:
        return False
    return name in _SEPARATORS or name in _REWRITTEN - _OWN_SYNTAX
