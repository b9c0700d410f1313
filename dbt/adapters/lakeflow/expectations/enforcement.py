"""Evaluate: judge a batch by the model's rules, so that every later step sees the same verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.checkpoint import outbox
from dbt.adapters.lakeflow.checkpoint.checkpoint import Counts, Outbox
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.expectations.evaluation import (
    BROKEN,
    KEPT,
    ROUTE,
    added_by_routing,
    breaks,
    counts_query,
    passing,
    routed,
)
from dbt.adapters.lakeflow.expectations.quarantine import QUARANTINE_COLUMNS, held_as, with_quarantine_columns
from dbt.adapters.lakeflow.expectations.quarantining import owe_quarantine, quarantined_rows, quarantines
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, row_as_json, subquery
from dbt.adapters.lakeflow.update.transaction import Attempt


@dataclass(frozen=True)
class Batch:
    # The rows that the rules let through.
    kept: str
    counts: Counts = field(default_factory=Counts)
    outbox: Outbox | None = None
    # The rows that they dropped or quarantined, if there are any.
    refused: str | None = None


def evaluate(
    attempt: Attempt,
    rows: TypedRows,
    *,
    always_stored: bool = False,
    exemptions: Mapping[str, str] | None = None,
    late: str | None = None,
) -> Batch:
    rules = attempt.model.judging_rules
    if not (rules or always_stored or (quarantines(attempt) and attempt.rebuild)):
        return Batch(rows.query)
    return evaluate_routed(attempt, routed(rows.query, rules, exemptions or {}, late), rows.columns, late is not None)


def evaluate_routed(attempt: Attempt, query: str, columns: Sequence[Column], counts_late: bool = False) -> Batch:
    rules = attempt.model.judging_rules
    table = store_routed(attempt, query, columns)
    counts = count_routed(attempt.spark, table.sql, rules)
    _settle(attempt, table, columns, counts)
    refused = (counts.dropped or 0) + (counts.quarantined or 0)
    helpers = added_by_routing(rules) + QUARANTINE_COLUMNS * quarantines(attempt)
    kept = Outbox((counts.evaluated or 0) - refused - (counts.late or 0), table.parts, KEPT, helpers)
    return Batch(
        outbox.outbox_query(kept),
        counts if counts_late else replace(counts, late=None),
        kept,
        f"SELECT * FROM {table.sql} WHERE {ROUTE} IN ('drop', 'quarantine')" if refused else None,
    )


def evaluate_repeatable(attempt: Attempt, rows: TypedRows) -> Batch:
    """For a query that gives the same rows each time: reading them twice costs less than writing them twice."""
    rules = attempt.model.rules
    broken = f"SELECT * FROM ({routed(rows.query, rules, {})}) WHERE {BROKEN} IS NOT NULL"
    table = store_routed(attempt, broken, rows.columns)
    counts = count_routed(attempt.spark, table.sql, rules, total=f"(SELECT count(*) FROM {subquery(rows.query)})")
    _settle(attempt, table, rows.columns, counts)
    return Batch(passing(rows.query, rules), replace(counts, late=None))


def store_routed(attempt: Attempt, query: str, columns: Sequence[Column]) -> TableName:
    if quarantines(attempt):
        query = with_quarantine_columns(query, columns, attempt.clock, attempt.invocation)
    table = attempt.new_outbox(f"outbox{len(attempt.outboxes) or ''}")
    outbox.store(attempt.spark, table, query)
    return table


def count_routed(spark: Spark, rows: str, rules: Sequence[Rule], weight: str = "1", total: str | None = None) -> Counts:
    evaluated, dropped, quarantined, late, warned, *violations = spark.row(counts_query(rows, rules, weight, total))
    if not rules:
        return Counts(evaluated, late=late)
    by_rule = {rule.name: count for rule, count in zip(rules, violations, strict=True)}
    return Counts(evaluated, dropped, quarantined, late=late, warned=warned, violations=by_rule)


def refuse_failures(attempt: Attempt, rows: str, columns: Sequence[Column], counts: Counts) -> None:
    """`rows` are routed ones, among which to look for an example."""
    attempt.counts, rules, total = counts, attempt.model.judging_rules, counts.evaluated or 0
    failing = [rule for rule in rules if rule.fails_update(counts.violations[rule.name], total)]
    if not failing:
        return
    facts = [
        f"The rule {rule} is broken by {counts.violations[rule.name]:,} of {total:,} rows"
        + ("." if rule.action == "fail" else f", more than its fail_above of {rule.fail_above}.")
        for rule in failing
    ]
    fields = ", ".join(f"{identifier(raw)} AS {identifier(name)}" for raw, name in held_as(columns, rules))
    found = attempt.spark.execute(f"SELECT {row_as_json(fields)} FROM {rows} WHERE {breaks(failing[0])} LIMIT 1").rows
    way_on = "set the rule's on_violation to drop or quarantine" if failing[0].action == "fail" else "raise that limit"
    raise DataError(
        f"{' '.join(facts)} Nothing was written.\n" + "".join(f"One such row: {row}\n" for (row,) in found),
        f"Correct the input, or {way_on}.",
        summary=f"{' '.join(facts)} Nothing was written.",
    )


def _settle(attempt: Attempt, table: TableName, columns: Sequence[Column], counts: Counts) -> None:
    refuse_failures(attempt, table.sql, columns, counts)
    if quarantines(attempt):
        owe_quarantine(attempt, quarantined_rows(attempt, table, columns, counts.quarantined or 0))
