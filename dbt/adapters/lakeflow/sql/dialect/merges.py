"""Have a MERGE read its two sides through temporary views.

Delta resolves a MERGE's columns before Spark pads the char(n) ones, and then cannot find them (delta-io/delta#3868). A
view comes with its padding in place. Turning the padding off instead would tell 'US' from 'US ', and Delta stores both.
"""

from collections.abc import Callable, Sequence

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.tokens import Edit, closing_bracket, splice, tokenize, word, word_at


def through_views(merge: str, make_view: Callable[[str], str]) -> str:
    """Rewrite a MERGE to use views.

    `make_view` creates a view of a query and returns its name. With schema evolution the target stays a table, as Delta
    adds no column through a view.
    """
    tokens = tokenize(merge)
    words = [word(token) for token in tokens]
    into = words.index("into")
    sides = [words.index("using", into) + 1]
    if "evolution" not in words[:into]:
        sides.append(into + 1)
    return splice(merge, [_as_view(merge, tokens, first, make_view) for first in sides])


def _as_view(merge: str, tokens: Sequence[Token], first: int, make_view: Callable[[str], str]) -> Edit:
    """Return the edit that puts a view in place of the table or bracketed query that starts at the token `first`."""
    is_query = word(tokens[first]) == "("
    last = (closing_bracket(tokens, first) or first) if is_query else first
    while not is_query and word_at(tokens, last + 1) == ".":
        last += 2
    start, stop = tokens[first].start, tokens[last].end + 1
    view = make_view(f"SELECT * FROM {merge[start:stop]}")
    lacks_alias = not is_query and word_at(tokens, last + 1) in ("using", "on")
    return Edit(start, stop, f"{view} AS {merge[tokens[last].start : stop]}" if lacks_alias else view)
