"""Count what the rules make of some rows."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.expectations.evaluation import counts_query, with_actions
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.transaction import Transaction


def count_results(
    spark: Spark, rows: str, rules: Sequence[Rule], weight: str = "1", total: str | None = None
) -> Counts:
    """Count rows that have their actions. `total` is SQL for the number of all rows, where `rows` has only some."""
    found = spark.row(counts_query(rows, rules, weight, total))
    evaluated, dropped, quarantined, late, duplicates, warned, *violations = found
    if not rules:
        return Counts(evaluated, late=late, duplicates=duplicates or None)
    by_rule = {rule.name: count for rule, count in zip(rules, violations, strict=True)}
    return Counts(
        evaluated, dropped, quarantined, late=late, warned=warned, duplicates=duplicates or None, violations=by_rule
    )


def count_stored(spark: Spark, model: ModelSpec, version: int) -> Counts:
    """Evaluate the rules on a version of the model's table."""
    rows = with_actions(f"SELECT * FROM {model.table.sql} VERSION AS OF {version}", model.rules, {})
    return replace(count_results(spark, f"({rows})", model.rules), late=None)


def with_stored_counts(transaction: Transaction, outcome: Outcome) -> Outcome:
    """Add the counts of rules that only warn, which were not evaluated before the commit."""
    context = transaction.context
    if not context.model.rules or context.model.enforced_rules:
        return outcome
    try:
        return replace(outcome, counts=count_stored(context.spark, context.model, transaction.version))
    except SparkError as error:
        context.warn(f"Its rules could not be counted: {error.summary}")
        return outcome
