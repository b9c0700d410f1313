"""List and create schemas."""

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def table_names(spark: Spark, schema: TableName, views_only: bool = False) -> list[str]:
    """Return the names of a schema's tables, which the metastore gives in one call however many there are."""
    try:
        rows = spark.execute(f"SHOW {'VIEWS' if views_only else 'TABLES'} IN {schema.sql}").rows
    except SparkError as error:
        if error.is_any("SCHEMA_NOT_FOUND"):
            return []
        raise
    return [name for _, name, temporary in rows if not temporary]


def create_schema(spark: Spark, schema: TableName) -> None:
    spark.execute(f"CREATE SCHEMA IF NOT EXISTS {schema.sql}", repeatable=True)
