"""Refresh a view that has rules. Its plan gives the change of its evaluated rows, which is shared out here."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT, Content
from dbt.adapters.lakeflow.checkpoint.side_status import QUARANTINE
from dbt.adapters.lakeflow.expectations.counting import count_results
from dbt.adapters.lakeflow.expectations.enforcement import refuse_failures, store_results
from dbt.adapters.lakeflow.expectations.quarantine import quarantined_rows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Reads, Step
from dbt.adapters.lakeflow.ivm.rows import netted
from dbt.adapters.lakeflow.materializations.materialized_view.several_keys import require_decided
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True)
class EvaluatedChange:
    view: View
    change: Changes

    @classmethod
    def of(cls, view: View, reads: Reads) -> "EvaluatedChange":
        change = view.plan.root.changes(reads)
        assert change is not None
        return cls(view, change)

    @property
    def query(self) -> str:
        return netted(self.change, self.view.computed)

    def step(self, transaction: Transaction, stored: TableName) -> Step:
        """Return the write to the view's table, once `query` is stored."""
        view = self.view
        listed = identifiers(column.name for column in view.columns)
        kept = f"SELECT {listed}, {WEIGHT} FROM {stored.sql} WHERE {ACTION} = {literal(KEPT)}"
        return view.write(transaction, replace(self.change, sql=kept))

    def evaluate(self, transaction: Transaction) -> tuple[Step, Counts]:
        """Store and evaluate the change. Return the write to the view's table, and the counts of its whole result."""
        context, columns = self.view.context, self.view.columns
        assert context.state is not None
        table = store_results(transaction, self.query, columns)
        require_decided(self.view, f"SELECT * FROM {table.sql}")
        change = count_results(context.spark, table.sql, context.model.rules, WEIGHT)
        counts = replace(context.state.counts.plus(change), late=None)
        refuse_failures(transaction, f"(SELECT * FROM {table.sql} WHERE {WEIGHT} > 0)", columns, counts)
        if any(rule.action == "quarantine" for rule in context.model.rules):
            rows = quarantined_rows(context, table, columns, change.quarantined or 0)
            if not self.change.only_inserts:
                rows = replace(rows, content=Content.CHANGE, columns=[*(rows.columns or ()), (WEIGHT, WEIGHT)])
                rows = replace(rows, count=context.spark.count(rows.query))
            transaction.enqueue(QUARANTINE, rows)
        return self.step(transaction, table), counts
