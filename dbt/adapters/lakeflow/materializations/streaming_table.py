"""`streaming_table`: append the result of its query for the new rows of its streams."""

from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.append import NO_FILES_YET, plan_append, read_batch_to_append
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff


def plan_streaming_table(context: Context) -> Plan:
    spark, model = context.spark, context.model
    batch = read_batch_to_append(context)
    if batch is None:
        return NO_FILES_YET
    with batch.explaining_failures(spark):
        try:
            rows = TypedRows.of(spark, batch.query, model.rules, model.declared_types)
        except SparkError as error:
            if error.is_any("UNRESOLVED_COLUMN") and Deduplication.OF_THE_MODEL in model.sql:
                raise ConfigError(error.cause, "Check the names in its query, and in `deduplicate_by`.") from None
            raise
        diff = SchemaDiff.of(context.stored_columns, rows.columns).checked(spark, model.table)
        return plan_append(context, batch, rows, diff)
