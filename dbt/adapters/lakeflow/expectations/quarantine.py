"""The shape of a quarantine."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.config.rules import Rule, casts_of
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.expectations.casts import raw_name
from dbt.adapters.lakeflow.expectations.evaluation import BROKEN
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import literal, timestamp

FAILED_EXPECTATIONS = "_failed_expectations"
# When, and by which run, a row was put there.
STAMPS = ("_quarantined_at", "_invocation_id")
QUARANTINE_COLUMNS = (FAILED_EXPECTATIONS, *STAMPS)


def quarantine_of(model: TableName) -> TableName:
    return model.suffixed("__quarantine")


def with_quarantine_columns(routed_query: str, columns: Sequence[Column], clock: int, invocation: str) -> str:
    if taken := by_name(columns).keys() & set(QUARANTINE_COLUMNS):
        raise ConfigError(f"The quarantine needs the column name `{min(taken)}` for itself.", "Rename that column.")
    values = (BROKEN, timestamp(clock), literal(invocation))
    extra = ", ".join(f"{value} AS {name}" for value, name in zip(values, QUARANTINE_COLUMNS, strict=True))
    return f"SELECT *, {extra} FROM ({routed_query})"


def held_as(columns: Sequence[Column], rules: Sequence[Rule]) -> list[tuple[str, str]]:
    """Each of the query's columns in a quarantine, after the column of a routed row that fills it."""
    casts = casts_of(rules)
    return [(raw_name(c.name) if c.name.lower() in casts else c.name, c.name) for c in columns]
