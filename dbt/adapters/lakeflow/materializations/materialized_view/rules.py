"""Refresh a view that has rules. Its plan gives the change of its routed rows, which is shared out here."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import outbox_query
from dbt.adapters.lakeflow.checkpoint.side_tables import QUARANTINE
from dbt.adapters.lakeflow.expectations.enforcement import count_routed, refuse_failures, store_routed
from dbt.adapters.lakeflow.expectations.evaluation import KEPT, ROUTE
from dbt.adapters.lakeflow.expectations.quarantining import quarantined_rows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Reads, Step
from dbt.adapters.lakeflow.ivm.rows import netted, write_rows
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal


@dataclass(frozen=True)
class RoutedChange:
    view: View
    change: Changes

    @classmethod
    def of(cls, view: View, reads: Reads) -> "RoutedChange":
        change = view.plan.root.changes(reads)
        assert change is not None
        return cls(view, change)

    @property
    def query(self) -> str:
        return netted(self.change, self.view.computed)

    def step(self, stored: TableName) -> Step:
        """The write to the view's table, once `query` is stored."""
        view = self.view
        listed = identifiers(column.name for column in view.columns)
        kept = f"SELECT {listed}, {WEIGHT} FROM {stored.sql} WHERE {ROUTE} = {literal(KEPT)}"
        return write_rows(replace(self.change, sql=kept), view.attempt.model.table.sql, view.stored, view.columns)

    def evaluate(self) -> tuple[Step, Counts]:
        """The counts are those of the whole result."""
        attempt, columns = self.view.attempt, self.view.columns
        assert attempt.last is not None
        table = store_routed(attempt, self.query, columns)
        change = count_routed(attempt.spark, table.sql, attempt.model.rules, WEIGHT)
        counts = replace(attempt.last.counts.plus(change), late=None)
        refuse_failures(attempt, f"(SELECT * FROM {table.sql} WHERE {WEIGHT} > 0)", columns, counts)
        if any(rule.action == "quarantine" for rule in attempt.model.rules):
            rows = quarantined_rows(attempt, table, columns, change.quarantined or 0)
            if not self.change.only_inserts:
                rows = replace(rows, holds="change", columns=[*(rows.columns or ()), (WEIGHT, WEIGHT)])
                rows = replace(rows, count=attempt.spark.count(outbox_query(rows)))
            attempt.owe(QUARANTINE, rows)
        return self.step(table), counts
