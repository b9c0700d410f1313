"""`validate_rows`: check the rows that a `copy_into` plans to load, and write nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.option_types import Validation
from dbt.adapters.lakeflow.delta.description import CONSTRAINT
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import DataError, StateError
from dbt.adapters.lakeflow.expectations.casts import raw_names
from dbt.adapters.lakeflow.expectations.evaluation import violation
from dbt.adapters.lakeflow.materializations.append import Append
from dbt.adapters.lakeflow.materializations.copy_into.plan import plan_copy_into
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.transport import Result
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.update.columns import cast_columns
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.recovery import is_unfinished
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import prepare
from dbt.adapters.lakeflow.wording import counted

_PREVIEW_ROWS = 50


@dataclass(frozen=True)
class Validated:
    outcome: Outcome
    warnings: list[str]
    preview: Result | None = None


def validate(spark: Spark, model: ModelSpec, run: Run, validation: Validation) -> Validated:
    stored = run.log.stored_table(spark, model.table)
    if is_unfinished(spark, stored):
        raise StateError("Its last load was cut short after the commit.", "Run it without validation to finish that.")
    context = prepare(spark, model, run, stored)
    plan = plan_copy_into(context)
    if not (isinstance(plan, Append) and plan.batch.has_input):
        return Validated(Outcome.idle("no new files to validate"), context.messages.warnings)
    query = _in_stored_types(plan) + (f" LIMIT {validation.rows}" if validation.rows else "")
    total = _check_rows(context, query, plan.rows.columns)
    files = sum(len(new.read.files) for new in plan.batch.files)
    reason = f"validated {counted(total, 'row')} from {counted(files, 'file')}, wrote nothing"
    texts = ", ".join(f"CAST({column.sql} AS string) AS {column.sql}" for column in plan.rows.columns)
    preview = spark.execute(f"SELECT {texts} FROM ({query}) LIMIT {_PREVIEW_ROWS}")
    return Validated(Outcome(Refresh.NO_OP, "validate", reason), context.messages.warnings, preview)


def _in_stored_types(plan: Append) -> str:
    """Return a query for the planned rows, with the casts that the insert would make."""
    stored = plan.context.stored_columns
    kept = {c.name: c.type for c in stored if isinstance(c.tree, str) and plan.diff.types[c.name] == c.tree}
    raw = [Column(name, "string") for name in raw_names(plan.context.model.rules)]
    return cast_columns(plan.rows.query, plan.rows.columns + raw, kept)


def _check_rows(context: Context, query: str, columns: Sequence[Column]) -> int:
    """Raise if a rule or a constraint would fail the load of these rows. Return their number."""
    spark, model = context.spark, context.model
    absent = [column for column in context.stored_columns if column.name.lower() not in by_name(columns)]
    whole = f"SELECT {', '.join(('*', *(column.null for column in absent)))} FROM ({query})"
    stored = {} if context.rebuild else Table(spark, model.table).properties()
    checks = {key.removeprefix(CONSTRAINT): test for key, test in stored.items() if key.startswith(CONSTRAINT)}
    checks |= {each.name: each.condition for each in model.constraints}
    is_kept = "".join(f"NOT {violation(rule)} AND " for rule in model.rules if rule.action != "warn")
    tests = [*map(violation, model.rules), *(f"{is_kept}{subquery(test)} IS NOT TRUE" for test in checks.values())]
    # Counting the rows alone would evaluate none of their values.
    total, *counts = spark.row(
        f"SELECT {', '.join(('count(to_json(struct(*)))', *(f'count_if({test})' for test in tests)))} FROM ({whole})"
    )
    for rule, count in zip(model.rules, counts, strict=False):
        fact = f"The rule {rule} is broken by {count:,} of {total:,} rows"
        if rule.fails_update(count, total):
            raise DataError(f"{fact}, which would fail the load.", "Correct the files, or the rule.")
        if count:
            context.warn(f"{fact} ({rule.action}).")
    for (name, test), count in zip(checks.items(), counts[len(model.rules) :], strict=True):
        if count:
            raise DataError(
                f"The table's constraint {name} ({test}) is broken by {count:,} of {total:,} rows.",
                "Correct the files, or add a rule that drops or quarantines such rows.",
            )
    return int(total)
