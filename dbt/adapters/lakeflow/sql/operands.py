"""Where the operand of a postfix operator begins, and where a type ends, among tokens."""

from collections.abc import Sequence

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.tokens import closing_bracket, word, word_at

# A bracket after one of these opens an expression, and not a function's arguments.
_BEFORE_AN_EXPRESSION = {
    *("select", "distinct", "all", "where", "having", "qualify", "on", "and", "or", "not", "in", "is", "like", "ilike"),
    *("rlike", "regexp", "between", "case", "when", "then", "else", "by", "from", "div", "set", "return"),
}
_OPENING = {")": "(", "]": "[", "end": "case"}


def operand_start(tokens: Sequence[Token], last: int) -> int:
    """Return the index of the first token of the operand that ends at `last`.

    An operand is a name, literal, call or bracket, with its fields, subscripts, paths and casts.
    """
    index = last
    while index > 0:
        if (opening := _OPENING.get(closing := word(tokens[index]))) and word_at(tokens, index - 1) not in (".", ":"):
            depth = 1
            while depth and index > 0:
                index -= 1
                depth += {closing: 1, opening: -1}.get(word(tokens[index]), 0)
            before = word_at(tokens, index - 1)
            if opening == "[" or (opening == "(" and before.isidentifier() and before not in _BEFORE_AN_EXPRESSION):
                index -= 2 if before in ("over", "filter") and word_at(tokens, index - 2) == ")" else 1
                continue
        if word(tokens[index]) == ":":
            index -= 1
        elif word_at(tokens, index - 1) in (".", ":", "::", "?::"):
            index -= 2
        else:
            break
    return max(index, 0)


def type_end(tokens: Sequence[Token], first: int) -> int:
    """Return the index of the last token of the type that starts at `first`."""
    if word_at(tokens, first + 1) == "(":
        return closing_bracket(tokens, first + 1) or first
    depth = 0
    is_nested = word_at(tokens, first) in ("array", "map", "struct") and word_at(tokens, first + 1) == "<"
    if not is_nested:
        return first
    for index in range(first + 1, len(tokens)):
        depth += {"<": 1, ">": -1}.get(word(tokens[index]), 0)
        if depth == 0:
            return index
    return first
