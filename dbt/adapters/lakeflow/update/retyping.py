"""Give a model's columns the types of new rows in a commit of its own, after which the update starts again."""

from dbt.adapters.lakeflow.checkpoint.checkpoint import RETYPE
from dbt.adapters.lakeflow.delta.ddl import set_properties
from dbt.adapters.lakeflow.delta.retyping import replacement, retyped_rows
from dbt.adapters.lakeflow.delta.table import properties
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.schema_evolution import Growth
from dbt.adapters.lakeflow.update.transaction import Attempt


def retype(attempt: Attempt, growth: Growth) -> Outcome:
    spark, table = attempt.spark, attempt.model.table
    rows = retyped_rows(spark, table, {each.stored.name: each.type for each in growth.retyped})
    rewritten = replacement(spark, table, rows)
    attempt.write(rewritten.statement, **attempt.unchanged_progress, cause=RETYPE, rows_before=0, bytes_before=0)
    set_properties(spark, table, rewritten.properties, properties(spark, table))
    # The next step reads the same input, and warns of it.
    attempt.warnings.clear()
    changes = ", ".join(
        f"`{each.stored.name}` from {each.stored.type} to {each.incoming.type}" for each in growth.retyped
    )
    attempt.remarks.append(f"Its table was written anew, with the same rows, to change {changes}.")
    return Outcome.idle("its columns took new types")
