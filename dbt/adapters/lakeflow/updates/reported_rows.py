"""The rows that `dbt test` counts for a rule."""

from dbt.adapters.lakeflow.delta.progress import read_progress
from dbt.adapters.lakeflow.delta.tables import describe
from dbt.adapters.lakeflow.events.log import EventLog
from dbt.adapters.lakeflow.expectations.evaluation import FAILED_EXPECTATIONS, violation
from dbt.adapters.lakeflow.spec.rules import Rule
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.transport.client import Spark
from dbt.adapters.lakeflow.updates.batch import QUARANTINE_SUFFIX


def violating_rows(relation: str, rule: Rule) -> str:
    return f"SELECT * FROM {relation} WHERE {violation(rule)}"


def reported_rows(spark: Spark, log: EventLog, table: TableName, kind: str, rule: Rule) -> str:
    """For a model that enforces the rule while writing."""
    quarantine = table.suffixed(QUARANTINE_SUFFIX)
    if rule.action == "quarantine" and describe(spark, quarantine):
        return f"SELECT * FROM {quarantine.sql} WHERE array_contains({FAILED_EXPECTATIONS}, {literal(rule.name)})"
    # Dropped rows are gone, and apply_changes judges events, which its table does not show.
    if rule.action == "drop" or kind == "apply_changes":
        record = read_progress(spark, table, lambda identity: log.find_copy(spark, identity)).record
        count = record.counts.violations.get(rule.name, 0) if record else 0
        return f"SELECT {literal(rule.name)} AS rule, id + 1 AS violation FROM range({count})"
    return violating_rows(table.sql, rule)
