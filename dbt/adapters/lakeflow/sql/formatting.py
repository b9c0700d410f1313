"""Lay generated SQL out for people to read. Only the white space between tokens changes."""

from itertools import pairwise

from dbt.adapters.lakeflow.sql.tokens import Edit, closing_bracket, splice, tokenize, word, word_at

_CLAUSES = ("select", "from", "where", "group by", "having", "qualify", "order by", "union", "lateral", "using")
_JOINS = ("join", "left", "right", "full", "cross", "inner")
_LONGEST_INLINE = 60
_LINE_WIDTH = 90


def indented(sql: str) -> str:
    tokens, edits = tokenize(sql), []
    # For each open bracket, whether it holds a query that takes lines of its own.
    broken: list[bool] = []
    line_start = 0
    for index, (before, token) in enumerate(pairwise(tokens), 1):
        this, previous, following = word(token), word(before), word_at(tokens, index + 1)
        if previous == "(":
            length = tokens[closing_bracket(tokens, index - 1) or -1].start - before.start
            broken.append(length > _LONGEST_INLINE and "select" in (this, following if this == "(" else ""))
        if this == ")":
            starts_line = bool(broken) and broken.pop()
        else:
            joins = this in _JOINS and previous not in (*_JOINS, "semi", "anti", "outer") and following != "("
            merges = this == "when" and following in ("matched", "not") and not broken
            starts_line = (not broken or broken[-1]) and (
                this in _CLAUSES or joins or merges or previous == "(" or (this, previous) == ("(", "all")
            )
        overflows = token.start - line_start > _LINE_WIDTH and (previous == "," or this in ("and", "or", "on", "when"))
        gap = sql[before.end + 1 : token.start]
        if not gap.strip():
            breaks = starts_line or overflows
            if breaks:
                depth = sum(broken) if starts_line else sum(broken) + 1
                space = "\n" + "  " * depth
            else:
                space = " " if gap else ""
            edits.append(Edit(before.end + 1, token.start, space))
            line_start = token.start if breaks else line_start
    return splice(sql, edits)
