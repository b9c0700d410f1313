"""A `table` with rules. It is built here, not by dbt, so that its rows, counts and quarantine move together."""

from dbt.adapters.lakeflow.expectations.enforcement import evaluate
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.update.contract import settle_columns, within_constraints
from dbt.adapters.lakeflow.update.outcome import RECOMPUTE, Outcome
from dbt.adapters.lakeflow.update.transaction import Attempt


def rebuild_table(attempt: Attempt) -> Outcome:
    spark, model = attempt.spark, attempt.model
    assert attempt.rebuild is not None
    query = batch_sql(spark, model.sql, attempt.places, attempt.warnings, model)
    rows = TypedRows.of(spark, query, model.rules)
    settle_columns(attempt, rows.columns)
    batch = evaluate(attempt, rows)
    with within_constraints(attempt, batch.kept):
        written = attempt.build(batch.kept, rows.columns, definition=model.data_hash, counts=batch.counts)
    return Outcome("full", RECOMPUTE, attempt.rebuild, written, batch.counts)
