"""Check that the SQL which sqlglot writes for a tree says what the user's text said.

sqlglot's grammar is not Spark's, and it rewrites much of what it reads. So a tree serves to generate SQL only if it
gives back the same tokens, apart from the equivalent forms that are listed here.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from sqlglot import exp
from sqlglot.tokens import Token, TokenType

from dbt.adapters.lakeflow.sql.tokens import STRINGS, closing_bracket, tokenize, word, word_at

# Words that say nothing in some places, and whose loss in any other is a syntax error.
_OPTIONAL = {"as", "inner", "asc", "::", ";"}
# Each phrase with its canonical form.
_PHRASES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("is", "not", "distinct", "from"): ("<=>",),
    ("cross", "join"): (",",),
    ("outer", "join"): ("join",),
    ("on", "true"): (),
    ("select", "all"): ("select",),
    ("desc", "nulls", "last"): ("desc",),
    ("desc", "nulls", "first"): ("desc nulls first",),
    ("nulls", "first"): (),
    ("rows", "between"): ("rows",),
    ("range", "between"): ("range",),
    ("preceding", "and", "current", "row"): ("preceding",),
}
_PHRASES |= {(operator, "distinct"): (operator,) for operator in ("union", "intersect", "except")}
_PHRASES |= {(name, "(", ")"): (name,) for name in ("current_date", "current_timestamp", "current_user")}
_SYNONYMS = {
    **{"!=": "<>", "==": "=", "!": "not", "minus": "except"},
    **{"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint", "real": "float"},
    **{"numeric": "decimal", "dec": "decimal", "char": "string", "varchar": "string"},
}
_BEFORE_A_BRANCH = ("union", "except", "minus", "all", "distinct")
_BITWISE = (exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseXor, exp.DPipe)


def first_difference(tree: exp.Expr, written: str, rendered: str) -> str | None:
    """Return the user's words from where the two texts differ, or None if they mean the same."""
    # `a IS NOT NULL` comes back as `NOT a IS NULL`, and `<=>` in words. Beside another operator, they bind otherwise.
    for moved in filter(_is_operand, tree.find_all(exp.Not, exp.NullSafeEQ)):
        return "not" if isinstance(moved, exp.Not) else "<=>"
    ours, theirs = list(_words(written)), list(_words(rendered))
    if ours.count("not") != theirs.count("not"):
        return "not"
    ours, theirs = ([each for each in words if each != "not"] for words in (ours, theirs))
    parted = (index for index, (one, other) in enumerate(zip_longest(ours, theirs)) if one != other)
    index = next(parted, None)
    return None if index is None else " ".join(ours[max(index - 1, 0) : index + 3])


def may_group_otherwise(node: exp.Expr) -> bool:
    """Return whether Spark may bind the node's operands to the operator beside it, as it does in `a & b << 2`."""
    parent = node.parent
    if not _is_operand(node) or (type(node) is type(parent) and node.arg_key == "this"):
        return False
    if isinstance(node, exp.Add | exp.Sub):
        return isinstance(parent, exp.DPipe)
    if isinstance(node, _BITWISE):
        return not isinstance(parent, exp.Predicate)
    return isinstance(node, exp.Predicate) and not isinstance(node, exp.Func)


def _is_operand(node: exp.Expr) -> bool:
    """Return whether the node stands beside an operator that binds more tightly than NOT."""
    parent = node.parent
    if isinstance(parent, exp.In):
        return node.arg_key == "this"
    others = exp.Connector | exp.Kwarg | exp.Exists
    return isinstance(parent, exp.Binary | exp.Predicate | exp.Neg | exp.BitwiseNot) and not isinstance(parent, others)


def _words(sql: str) -> Iterator[str]:
    words, index = list(_canonical_words(sql)), 0
    while index < len(words):
        phrase = next((each for each in _PHRASES if tuple(words[index : index + len(each)]) == each), None)
        yield from _PHRASES[phrase] if phrase else [words[index]]
        index += len(phrase) if phrase else 1


def _canonical_words(sql: str) -> Iterator[str]:
    tokens = tokenize(sql)
    skipped = {each for index in range(len(tokens)) for each in _without_meaning(tokens, index)}
    for index, token in enumerate(tokens):
        if index in skipped or word(token) in _OPTIONAL or token.token_type == TokenType.HINT:
            continue
        if token.token_type in STRINGS:
            yield f"'{token.text}'"
        elif token.token_type == TokenType.NUMBER:
            yield ("0." if index - 1 in skipped and word_at(tokens, index - 1) == "." else "") + token.text.lower()
        else:
            yield _SYNONYMS.get(word(token)) or " ".join(token.text.lower().split())


def _without_meaning(tokens: Sequence[Token], index: int) -> tuple[int | None, ...]:
    """Return the indexes of the tokens, from this one on, that only one of two equivalent forms has."""
    text, before, after = (word_at(tokens, index + offset) for offset in (0, -1, 1))
    if (text, after) == ("cast", "("):
        return index, index + 1, closing_bracket(tokens, index + 1)
    # Spark takes a cast to either for one to string.
    if text in ("char", "varchar") and after == "(":
        return index + 1, index + 2, index + 3
    if text == "." and after[:1].isdigit():
        return (index,)
    # sqlglot brackets an INTERSECT that follows another set operator, as Spark does.
    if text == "(" and (after == "values" or (after == "select" and before in _BEFORE_A_BRANCH)):
        return index, closing_bracket(tokens, index)
    return ()
