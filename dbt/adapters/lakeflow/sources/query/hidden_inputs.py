"""Ask Spark whether a query reads something that its text does not show: the clock through a string, or a variable."""

import re

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.sql.tokens import STRINGS, Edit, splice, tokenize

# Spark takes these for times wherever it casts one to a date or a timestamp. A zone may follow.
_TIME_STRING = re.compile(r"\s*(now|today|tomorrow|yesterday)\b", re.IGNORECASE)


def hidden_input(spark: Spark, sql: str) -> str | None:
    """Return, in words, what a query reads that its text does not show, or None."""
    strings = _time_strings(sql)
    if not (strings or spark.may_have_variables):
        return None
    # Spark ignores the tabs when it reads a time. So one that is still in the optimized plan is only text.
    markers = [f"{chr(9) * number}{token.text.strip()}" for number, token in enumerate(strings, 1)]
    marked = splice(
        sql, (Edit(t.start, t.end + 1, literal(marker)) for t, marker in zip(strings, markers, strict=True))
    )
    analyzed, _, optimized = str(spark.row(f"EXPLAIN EXTENDED {marked}")[0]).partition("== Optimized Logical Plan ==")
    if variable := re.search(r"variablereference\(([^=]*)=", analyzed):
        return f"the variable {variable[1].rpartition('.')[2]}"
    gone = (marker.strip() for marker in markers if not re.search(f"(?<!\t){re.escape(marker)}", optimized))
    return next((f"the time '{text}'" for text in gone), None)


def has_time_strings(sql: str) -> bool:
    """Return whether the SQL has a string, such as 'now', that Spark might take for the present."""
    return bool(_time_strings(sql))


def _time_strings(sql: str) -> list[Token]:
    return [token for token in tokenize(sql) if token.token_type in STRINGS and _TIME_STRING.match(token.text)]
