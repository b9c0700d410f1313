"""The rows that `dbt test` counts for a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dbt.adapters.lakeflow.checkpoint.hidden_tables import unfiltered_of
from dbt.adapters.lakeflow.checkpoint.quarantine import FAILED_EXPECTATIONS, quarantine_of
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.expectations.casts import raw_name
from dbt.adapters.lakeflow.expectations.checks import breach_query
from dbt.adapters.lakeflow.expectations.evaluation import breaks, helper_columns, violation, with_actions
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName, by_name, conformed_items
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal


def violating_rows(relation: str, rule: Rule) -> str:
    if rule.aggregates:
        return breach_query(rule, relation)
    if rule.key:
        rows = with_actions(f"SELECT * FROM {relation}", [rule], {})
        return f"SELECT * EXCEPT ({identifiers(helper_columns([rule]))}) FROM ({rows}) WHERE {breaks(rule)}"
    return f"SELECT * FROM {relation} WHERE {violation(rule, is_cast=False)}"


@dataclass
class Tested:
    """A model that may enforce its rules."""

    spark: Spark
    log: EventLog
    table: TableName

    @cached_property
    def _stored(self) -> StoredTable:
        return self.log.stored_table(self.spark, self.table)

    def rows(self, rule: Rule, kind: str) -> str:
        """Return a query for a rule's violations. For a key, they include repeats from before the rule."""
        if rule.action == "quarantine" and (quarantine := Table(self.spark, quarantine_of(self.table)).describe()):
            waits = f"array_contains({FAILED_EXPECTATIONS}, {literal(rule.name)})"
            rows = f"SELECT * FROM {quarantine_of(self.table).sql} WHERE {waits}"
            if rule.key is None:
                return rows
            repeats = violating_rows(self.table.sql, rule)
            items = conformed_items(quarantine.columns, self.spark.columns_of(repeats))
            return f"{rows}\nUNION ALL\nSELECT {items} FROM ({repeats})"
        # Dropped rows and raw values are gone, and apply_changes evaluates events, which its table does not show.
        is_of_events = kind == "apply_changes" and not (rule.aggregates or rule.key)
        if rule.action != "drop" and rule.cast is None and not is_of_events:
            return violating_rows(self.table.sql, rule)
        if checkpoint := self._stored.checkpoint:
            count = checkpoint.violations.get(rule.name, 0)
            count += self.spark.count(violating_rows(self.table.sql, rule)) if rule.key else 0
            return f"SELECT {literal(rule.name)} AS rule, id + 1 AS violation FROM range({count})"
        hidden = Table(self.spark, unfiltered_of(self.table)).describe() if kind == "view" else None
        if hidden and (rule.cast is None or raw_name(rule.cast.column) in by_name(hidden.columns)):
            return f"SELECT * FROM {unfiltered_of(self.table).sql} WHERE {violation(rule)}"
        return violating_rows(self.table.sql, rule)


def rows_of_several(rows_by_rule: Sequence[tuple[Rule, str]]) -> str:
    return "\nUNION ALL\n".join(
        f"SELECT {literal(rule.name)} AS rule, to_json(struct(*)) AS violation FROM ({rows})"
        for rule, rows in rows_by_rule
    )
