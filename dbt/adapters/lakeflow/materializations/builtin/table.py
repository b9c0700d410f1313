"""A `table` with rules. It is built here, not by dbt, so that its rows, counts and quarantine move together."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.expectations.checks import breach_query, check_table
from dbt.adapters.lakeflow.expectations.counting import with_stored_counts
from dbt.adapters.lakeflow.expectations.enforcement import evaluate
from dbt.adapters.lakeflow.expectations.evaluation import with_actions
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.builtin.unchanged import UNCHANGED, is_built_from, origin_of
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import check_contract, within_constraints
from dbt.adapters.lakeflow.update.outcome import RECOMPUTE, Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True, kw_only=True)
class BuildTable(Plan):
    rows: TypedRows
    origin: str | None

    def execute(self, transaction: Transaction) -> Outcome:
        evaluated = evaluate(transaction, self.rows)
        state = ModelState(transaction.context.model.data_hash, evaluated.counts)
        check_table(transaction, evaluated.kept)
        with within_constraints(transaction, evaluated.kept):
            written = transaction.build(evaluated.kept, self.rows.columns, state, self.origin)
        return Outcome(Refresh.FULL, RECOMPUTE, self.reason, written, evaluated.counts)

    def review(self, transaction: Transaction, outcome: Outcome) -> Outcome:
        return with_stored_counts(transaction, outcome)


def plan_table(context: Context) -> Plan:
    spark, model = context.spark, context.model
    assert context.rebuild is not None
    query = batch_sql(spark, model.sql, context.run.resolver, context.messages.warnings, model)
    rows = TypedRows.of(spark, query, model.rules)
    check_contract(context, rows.columns)
    # A rule may read other tables.
    evaluated = with_actions(rows.query, model.rules, {})
    for rule in model.checks:
        evaluated = f"SELECT * FROM ({evaluated}) WHERE NOT EXISTS ({breach_query(rule, subquery(rows.query))})"
    origin = None if model.always_rebuild or model.sample_flag else origin_of(spark, evaluated, model.declaration)
    is_whole = context.stored.checkpoint is not None and not context.stored.is_quarantine_edited
    if is_whole and not model.full_refresh and is_built_from(spark, model.table, origin):
        return Plan(refresh=Refresh.NO_OP, reason=UNCHANGED, columns=rows.columns)
    return BuildTable(
        refresh=Refresh.FULL,
        reason=context.rebuild,
        technique=RECOMPUTE,
        columns=rows.columns,
        rows=rows,
        origin=origin,
    )
