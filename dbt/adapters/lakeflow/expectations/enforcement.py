"""Enforce a model's rules on the rows of an update. The results are stored, so that every later step sees the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, FILE, HASH, KEPT, Outbox, RowHashes
from dbt.adapters.lakeflow.checkpoint.quarantine import QUARANTINE_COLUMNS
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.expectations.counting import count_results
from dbt.adapters.lakeflow.expectations.evaluation import BROKEN, breaks, helper_columns, kept_of, passing, with_actions
from dbt.adapters.lakeflow.expectations.held_keys import keys_in_update
from dbt.adapters.lakeflow.expectations.keys import Keys
from dbt.adapters.lakeflow.expectations.quarantine import (
    enqueue_quarantine,
    has_quarantine,
    quarantined_as,
    quarantined_rows,
    with_quarantine_columns,
)
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.plan import part_names
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, row_as_json, subquery
from dbt.adapters.lakeflow.sql.row_hashes import Hashed, hashed_to_text
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True)
class Evaluated:
    # A query for the rows that the rules let through.
    kept: str
    counts: Counts = field(default_factory=Counts)
    # The same rows, if they were stored.
    outbox: Outbox | None = None
    # A query for the rows that were dropped or quarantined, if there are any.
    refused: str | None = None
    # What the quarantine gets, if the model has one.
    quarantined: Outbox | None = None
    hashes: RowHashes | None = None


def evaluate(
    transaction: Transaction,
    rows: TypedRows,
    *,
    always_stored: bool = False,
    exemptions: Mapping[str, str] | None = None,
    late: str | None = None,
) -> Evaluated:
    """Evaluate the rules, stop if one fails the update, and enqueue the rows for the quarantine.

    `exemptions` has, by rule, a condition for rows that it does not apply to. Rows that meet `late` are left out.
    """
    context = transaction.context
    rules = context.model.enforced_rules
    keys = Keys()
    if context.model.has_keys:
        # They are read once more to look up their keys.
        if context.stored_columns or context.model.removing_keys > 1:
            rows = replace(rows, query=stored_once(transaction, rows.query))
        keys = keys_in_update(context, rows)
    query = with_actions(rows.query, rules, exemptions or {}, late, keys)
    if (
        rules
        or keys.deduplicate_by
        or context.model.checks
        or always_stored
        or (has_quarantine(context) and context.rebuild)
    ):
        return enforce(transaction, query, rows.columns, late is not None, rows.hashed)
    if rows.hashed is None:
        return Evaluated(rows.query)
    table = transaction.store("outbox", query)
    kept = f"SELECT {identifiers(column.name for column in rows.columns)} FROM {table.sql}"
    return Evaluated(kept, hashes=RowHashes(table.parts, hashed_to_text(rows.hashed, context.renames)))


def stored_once(transaction: Transaction, query: str) -> str:
    """Return a query that gives the same rows each time. Parquet takes fewer names than Delta does."""
    names = [column.name for column in transaction.context.spark.columns_of(query)]
    table = transaction.store("work", f"SELECT * FROM {subquery(query)} AS fresh({', '.join(part_names(len(names)))})")
    return f"SELECT * FROM {table.sql} AS fresh({identifiers(names)})"


def enforce(
    transaction: Transaction,
    query: str,
    columns: Sequence[Column],
    counts_late: bool = False,
    hashed: Hashed | None = None,
) -> Evaluated:
    """Do as `evaluate` does, for a query whose rows have their actions already."""
    evaluated = store_evaluated(transaction, query, columns, counts_late, hashed)
    if evaluated.quarantined:
        enqueue_quarantine(transaction, evaluated.quarantined)
    return evaluated


def store_evaluated(
    transaction: Transaction, query: str, columns: Sequence[Column], counts_late: bool, hashed: Hashed | None
) -> Evaluated:
    """Do as `enforce` does, but leave the quarantine alone."""
    context = transaction.context
    rules = context.model.enforced_rules
    table = store_results(transaction, query, columns)
    counts = count_results(context.spark, table.sql, rules)
    refuse_failures(transaction, table.sql, columns, counts)
    refused = (counts.dropped or 0) + (counts.quarantined or 0)
    helpers = helper_columns(rules) + (QUARANTINE_COLUMNS if has_quarantine(context) else ())
    helpers += (FILE, HASH) if hashed else ()
    kept = Outbox(
        (counts.evaluated or 0) - refused - (counts.late or 0) - (counts.duplicates or 0), table.parts, KEPT, helpers
    )
    return Evaluated(
        kept.query,
        counts if counts_late else replace(counts, late=None),
        kept,
        f"SELECT * FROM {table.sql} WHERE {ACTION} IN ('drop', 'quarantine')" if refused else None,
        quarantined_rows(context, table, columns, counts.quarantined or 0) if has_quarantine(context) else None,
        RowHashes(table.parts, hashed_to_text(hashed, context.renames)) if hashed else None,
    )


def evaluate_repeatable(transaction: Transaction, rows: TypedRows) -> Evaluated:
    """Do as `evaluate` does, but store only the rows that break a rule. The query must give the same rows each time."""
    context = transaction.context
    spark, rules = context.spark, context.model.rules
    if context.model.has_keys or not rules:
        return _evaluate_in_place(transaction, rows)
    broken = f"SELECT * FROM ({with_actions(rows.query, rules, {})}) WHERE {BROKEN} IS NOT NULL"
    table = store_results(transaction, broken, rows.columns)
    counts = count_results(spark, table.sql, rules, total=f"(SELECT count(*) FROM {subquery(rows.query)})")
    refuse_failures(transaction, table.sql, rows.columns, counts)
    if has_quarantine(context):
        enqueue_quarantine(transaction, quarantined_rows(context, table, rows.columns, counts.quarantined or 0))
    return Evaluated(passing(rows.query, rules), replace(counts, late=None))


def _evaluate_in_place(transaction: Transaction, rows: TypedRows) -> Evaluated:
    """Count first. Mostly no key repeats, and then the write need not look any up."""
    context = transaction.context
    spark, rules = context.spark, context.model.rules
    results = with_actions(rows.query, rules, {}, keys=keys_in_update(context, rows))
    counts = replace(count_results(spark, f"({results})", rules), late=None)
    refuse_failures(transaction, f"({results})", rows.columns, counts)
    if has_quarantine(context):
        broken = f"SELECT * FROM ({results}) WHERE {BROKEN} IS NOT NULL AND {bool(counts.quarantined)}"
        table = store_results(transaction, broken, rows.columns)
        enqueue_quarantine(transaction, quarantined_rows(context, table, rows.columns, counts.quarantined or 0))
    repeats = counts.duplicates or any(counts.violations[r.name] for r in rules if r.key and r.removes_rows)
    return Evaluated(kept_of(results, rules) if repeats else passing(rows.query, rules), counts)


def store_results(transaction: Transaction, query: str, columns: Sequence[Column]) -> TableName:
    if has_quarantine(transaction.context):
        query = with_quarantine_columns(transaction.context, query, columns)
    return transaction.store("outbox", query)


def refuse_failures(transaction: Transaction, rows: str, columns: Sequence[Column], counts: Counts) -> None:
    """Stop the update if a rule says so. `rows` have their actions, and one of them is shown."""
    transaction.record_counts(counts)
    spark, rules, total = transaction.context.spark, transaction.context.model.enforced_rules, counts.evaluated or 0
    failing = [rule for rule in rules if rule.fails_update(counts.violations[rule.name], total)]
    if not failing:
        return
    facts = [
        f"The rule {rule} is broken by {counts.violations[rule.name]:,} of {total:,} rows"
        + ("." if rule.action == "fail" else f", more than its fail_above of {rule.fail_above}.")
        for rule in failing
    ]
    fields = ", ".join(f"{identifier(raw)} AS {identifier(name)}" for raw, name in quarantined_as(columns, rules))
    found = spark.execute(f"SELECT {row_as_json(fields)} FROM {rows} WHERE {breaks(failing[0])} LIMIT 1").rows
    way_on = "set the rule's on_violation to drop or quarantine" if failing[0].action == "fail" else "raise that limit"
    raise DataError(
        f"{' '.join(facts)} Nothing was written.\n" + "".join(f"One such row: {row}\n" for (row,) in found),
        f"Correct the input, or {way_on}.",
        summary=f"{' '.join(facts)} Nothing was written.",
    )
