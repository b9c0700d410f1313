"""Find the tables that were built under --empty or --sample, or from one that was."""

from collections.abc import Iterable, Iterator

from dbt.adapters.lakeflow.delta.table import TRIAL, describe
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def trials_among(spark: Spark, tables: Iterable[TableName]) -> Iterator[tuple[TableName, str]]:
    """Each with its flag."""
    for table in tables:
        with spark.recalling():
            found = describe(spark, table)
        if found and (flag := found.plain_properties.get(TRIAL)):
            yield table, flag


def trial_behind(spark: Spark, parents: Iterable[TableName]) -> str | None:
    """The flag that a table which is built from these must be marked with."""
    return next((flag for _, flag in trials_among(spark, parents)), None)
