"""Ask Spark whether a query reads something that its text does not show: the clock through a string, or a variable."""

import re

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.sql.tokens import STRINGS, Edit, splice, tokenize

# Spark takes these for times wherever it casts one to a date or a timestamp. A zone may follow.
_MOMENT = re.compile(r"\s*(now|today|tomorrow|yesterday)\b", re.IGNORECASE)


def hidden_input(spark: Spark, sql: str) -> str | None:
    """What it reads, in words."""
    moments = _moments(sql)
    if not (moments or spark.may_have_variables):
        return None
    # Spark ignores the tabs when it reads a time. So one that is still in the optimized plan is only text.
    marks = [f"{chr(9) * number}{token.text.strip()}" for number, token in enumerate(moments, 1)]
    marked = splice(sql, (Edit(t.start, t.end + 1, literal(mark)) for t, mark in zip(moments, marks, strict=True)))
    analyzed, _, optimized = str(spark.row(f"EXPLAIN EXTENDED {marked}")[0]).partition("== Optimized Logical Plan ==")
    if variable := re.search(r"variablereference\(([^=]*)=", analyzed):
        return f"the variable {variable[1].rpartition('.')[2]}"
    gone = (mark.strip() for mark in marks if not re.search(f"(?<!\t){re.escape(mark)}", optimized))
    return next((f"the time '{text}'" for text in gone), None)


def has_moments(sql: str) -> bool:
    """Whether it has a string that Spark might take for the present."""
    return bool(_moments(sql))


def _moments(sql: str) -> list[Token]:
    return [token for token in tokenize(sql) if token.token_type in STRINGS and _MOMENT.match(token.text)]
