"""`watermark ... delay of`, which sqlglot does not know.

The clause is turned into an alias that it can parse: a list of one made-up column after the relation's alias.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from sqlglot.tokens import Token, TokenType

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import is_name, relation_starts
from dbt.adapters.lakeflow.sql.intervals import microseconds
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.tokens import (
    STRINGS,
    Edit,
    closing_bracket,
    fingerprint,
    normalized_tokens,
    splice,
    tokenize,
    word,
    word_at,
)

_ALIAS_PREFIX = "__lakeflow_watermark_"
_EXAMPLE = "For example: from stream(events) watermark ts delay of interval 3 minutes as e."


@dataclass(frozen=True)
class Watermark:
    column: str
    delay_milliseconds: int
    # A hash of what the column is computed from, if it is.
    expression: str = ""

    @classmethod
    def of_alias(cls, name: str) -> "Watermark | None":
        """Decode a watermark from its `alias`, or return None for any other name."""
        return (
            cls(*json.loads(bytes.fromhex(name.removeprefix(_ALIAS_PREFIX))))
            if name.startswith(_ALIAS_PREFIX)
            else None
        )

    @property
    def alias(self) -> str:
        """A column name that encodes this watermark."""
        return _ALIAS_PREFIX + json.dumps(astuple(self)).encode().hex()


def with_watermark_aliases(sql: str) -> str:
    """Replace each watermark clause with a column alias that encodes it."""
    while "delay" in sql.lower():
        tokens = tokenize(sql)
        clause = next((index for index in range(len(tokens)) if _delay_after(tokens, index)), None)
        if clause is None:
            break
        sql = splice(sql, [_as_alias(sql, tokens, clause)])
    return sql


def without_watermark_aliases(sql: str) -> str:
    """Remove the watermark aliases. As a batch, a relation is the same with a watermark and without."""
    return re.sub(rf"\({_ALIAS_PREFIX}[0-9a-f]+\)", "", sql)


def _delay_after(tokens: Sequence[Token], clause: int) -> int | None:
    """Return the index of `delay of`, if this token begins the clause and is no column named `watermark`."""
    if word(tokens[clause]) != "watermark" or word_at(tokens, clause - 1) in (".", ",", "select", "as"):
        return None
    index = clause + 1
    while index < len(tokens) and word(tokens[index]) not in ("from", "join", "where", "watermark", ",", ")"):
        if index > clause + 1 and (word(tokens[index]), word_at(tokens, index + 1)) == ("delay", "of"):
            return index
        index = (closing_bracket(tokens, index) or index if word(tokens[index]) == "(" else index) + 1
    return None


def _as_alias(sql: str, tokens: Sequence[Token], clause: int) -> Edit:
    def text(first: int, last: int) -> str:
        return sql[tokens[first].start : tokens[last].end + 1]

    delay_at = _delay_after(tokens, clause)
    assert delay_at is not None
    ends = range(min(delay_at + 16, len(tokens) - 1), delay_at + 1, -1)
    last, delay = next(((at, n) for at in ends if (n := microseconds(text(delay_at + 2, at))) is not None), (0, -1))
    if delay < 0:
        raise ConfigError("A watermark's delay must be an interval of zero or more, in weeks or less.", _EXAMPLE)
    first, relation_end, alias = _relation_before(tokens, clause)
    alias_at = last + 1 + (word_at(tokens, last + 1) == "as")
    if is_name(tokens, alias_at):
        last, alias = alias_at, tokens[alias_at].text
    relation, time = text(first, relation_end), tokens[clause + 1 : delay_at]
    watermark = Watermark(time[-1].text.lower(), delay // 1000)
    if not (len(time) == 1 or (len(time) == 3 and word(time[1]) == "." and time[0].text.lower() == alias.lower())):
        if len(time) < 3 or word(time[-2]) != "as" or time[-1].token_type in STRINGS:
            raise ConfigError("A watermark takes a column, or an expression with an alias.", _EXAMPLE)
        watermark = Watermark(
            watermark.column, delay // 1000, fingerprint(normalized_tokens(text(clause + 1, delay_at - 3)))
        )
        relation = f"(SELECT *, {text(clause + 1, delay_at - 1)} FROM {relation} AS {identifier(alias)})"
    return Edit(tokens[first].start, tokens[last].end + 1, f"{relation} AS {identifier(alias)}({watermark.alias})")


def _relation_before(tokens: Sequence[Token], clause: int) -> tuple[int, int, str]:
    """Return the first and last token of the relation before the clause, and its alias.

    That is the alias before the clause, or else its table's name, or else a made-up one.
    """
    depth, first = 0, clause
    while first > 0 and not (depth == 0 and word_at(tokens, first - 1) in ("from", "join", ",", "(")):
        first -= 1
        depth += {")": 1, "(": -1}.get(word(tokens[first]), 0)
    if first in (0, clause) or not (word(tokens[first]) == "(" or first in dict(relation_starts(tokens))):
        raise ConfigError("A watermark belongs after a relation in FROM or JOIN.", _EXAMPLE)
    last, before = clause - 1, word_at(tokens, clause - 2)
    if last > first and is_name(tokens, last) and before not in (".", "stream"):
        return first, last - 1 - (before == "as"), tokens[last].text
    parts = tokens[first : next((at for at in range(first, clause) if word(tokens[at]) == "with"), clause)]
    names = [token for token in parts if word(token) not in ("stream", "(", ")")]
    is_table = names and all(word(token) == "." for token in names[1::2]) and names[-1].token_type != TokenType.STRING
    return first, last, names[-1].text if is_table else f"__lakeflow_watermarked_{clause}"
