"""Find the tables that were built under --empty or --sample, or from one that was."""

from collections.abc import Iterable, Iterator

from dbt.adapters.lakeflow.delta.description import SAMPLE
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def samples_among(spark: Spark, tables: Iterable[TableName]) -> Iterator[tuple[TableName, str]]:
    """Yield each of these tables that a sample run built, with its flag: --empty or --sample."""
    for table in tables:
        found = Table(spark, table).describe()
        if found and (flag := found.plain_properties.get(SAMPLE)):
            yield table, flag


def sample_flag_behind(spark: Spark, parents: Iterable[TableName]) -> str | None:
    """Return the flag that a table which is built from these must be marked with."""
    return next((flag for _, flag in samples_among(spark, parents)), None)
