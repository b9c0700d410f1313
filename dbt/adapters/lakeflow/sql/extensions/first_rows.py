"""Deduplication by key, as SQL that Spark can run as a batch and that the planner of streams knows by its alias."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.sql.quoting import identifiers, subquery
from dbt.adapters.lakeflow.wording import TextEnum


class Deduplication(TextEnum):
    """Each value is the alias of the rows' numbers."""

    # A key is forgotten only if it has the event time in it.
    DROP_DUPLICATES = "__lakeflow_first"
    # A key is forgotten once the watermark has passed its first row by the delay.
    WITHIN_WATERMARK = "__lakeflow_first_within_watermark"
    # The same, among the rows that the model's rules let through.
    OF_THE_MODEL = "__lakeflow_first_of_the_model"


def first_rows_query(rows: str, keys: Sequence[str], kind: Deduplication) -> str:
    listed, number = identifiers(keys), kind.value
    numbered = f"SELECT *, row_number() OVER (PARTITION BY {listed} ORDER BY {listed}) AS {number}"
    return f"SELECT * EXCEPT ({number}) FROM ({numbered} FROM {subquery(rows)}) WHERE {number} = 1"


def without_first_rows(query: str) -> str:
    """Have a model's `first_rows_query` give all its rows. Everything in it stays at its place."""
    number = Deduplication.OF_THE_MODEL.value
    return query.replace(f"WHERE {number} = 1", f"WHERE {number} > 0")
