"""Rules and constraints on the models that dbt builds itself."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.config.contracts import Constraint
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.table import create_schema, describe
from dbt.adapters.lakeflow.expectations.evaluation import passing
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


def unfiltered_of(view: TableName) -> TableName:
    """A hidden view of all the rows, from which `dbt test` counts those that the rules hide."""
    return view.state_schema.child(f"{view.name}__unfiltered")


def filtered_view(spark: Spark, view: TableName, sql: str, rules: Sequence[Rule]) -> str:
    rows, hidden = TypedRows.of(spark, sql, rules), unfiltered_of(view)
    create_schema(spark, hidden.schema)
    spark.execute(f"CREATE OR REPLACE VIEW {hidden.sql} AS\n{rows.query}")
    return passing(rows.query, rules)


def keep_constraints(spark: Spark, table: TableName, wanted: Sequence[Constraint], columns_may_follow: bool) -> None:
    """For an `incremental` model, whose table outlasts a change to its contract."""
    found = describe(spark, table)
    if found is None or not found.is_delta or constraints.are_stored(wanted, found.plain_properties):
        return
    if not (columns_may_follow and constraints.invalid(spark, f"SELECT * FROM {table.sql}", wanted)):
        constraints.store(spark, table, wanted)
