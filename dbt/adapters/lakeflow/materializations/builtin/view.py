"""A `view` with rules, which hides the rows that they drop."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.checkpoint.hidden_tables import unfiltered_of
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.delta.schemas import create_schema
from dbt.adapters.lakeflow.expectations.evaluation import passing
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def filtered_view(spark: Spark, view: TableName, sql: str, rules: Sequence[Rule]) -> str:
    """Create a hidden view of all the rows, and return a query for those that pass the rules."""
    rules = [rule for rule in rules if not rule.aggregates]
    rows, hidden = TypedRows.of(spark, sql, rules), unfiltered_of(view)
    create_schema(spark, hidden.schema)
    spark.execute(f"CREATE OR REPLACE VIEW {hidden.sql} AS\n{rows.query}")
    return passing(rows.query, rules)
