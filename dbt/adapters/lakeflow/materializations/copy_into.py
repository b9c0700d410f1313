"""`validate_rows`: try a `copy_into` on the files that it would load, and write nothing."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.config.copy_into import Validation
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.table import CONSTRAINT, properties
from dbt.adapters.lakeflow.errors import DataError, StateError
from dbt.adapters.lakeflow.expectations.casts import raw_names
from dbt.adapters.lakeflow.expectations.evaluation import violation
from dbt.adapters.lakeflow.materializations.append import inspect_appends, new_rows
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.transport import Result
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.update.columns import cast_columns
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.recovery import is_unfinished, next_attempt
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.wording import counted

_PREVIEW_ROWS = 50


@dataclass(frozen=True)
class Validated:
    outcome: Outcome
    warnings: list[str]
    preview: Result | None = None


def validate(spark: Spark, model: ModelSpec, run: Run, validation: Validation) -> Validated:
    progress = run.progress_of(spark, model)
    if is_unfinished(spark, progress):
        raise StateError("Its last load was cut short after the commit.", "Run it without validation to finish that.")
    attempt = next_attempt(spark, model, run, progress)
    feed = inspect_appends(attempt)
    if not feed.has_input:
        return Validated(Outcome.idle("no new files to validate"), attempt.warnings)

    rows, growth = new_rows(attempt, feed)
    flat = {
        c.name: c.type for c in attempt.stored_columns if isinstance(c.tree, str) and growth.types[c.name] == c.tree
    }
    raw = [Column(name, "string") for name in raw_names(model.rules)]
    query = cast_columns(rows.query, rows.columns + raw, flat) + (
        f" LIMIT {validation.rows}" if validation.rows else ""
    )
    absent = [column for column in attempt.stored_columns if column.name.lower() not in by_name(rows.columns)]
    whole = f"SELECT {', '.join(('*', *(column.null for column in absent)))} FROM ({query})"
    stored = {} if attempt.rebuild else properties(spark, model.table)
    constraints = {key.removeprefix(CONSTRAINT): test for key, test in stored.items() if key.startswith(CONSTRAINT)}
    constraints |= {each.name: each.condition for each in model.constraints}
    is_kept = "".join(f"NOT {violation(rule)} AND " for rule in model.rules if rule.action != "warn")
    tests = [*map(violation, model.rules), *(f"{is_kept}{subquery(test)} IS NOT TRUE" for test in constraints.values())]
    # Counting the rows alone would evaluate none of their values.
    total, *counts = spark.row(
        f"SELECT {', '.join(('count(to_json(struct(*)))', *(f'count_if({test})' for test in tests)))} FROM ({whole})"
    )
    for rule, count in zip(model.rules, counts, strict=False):
        fact = f"The rule {rule} is broken by {count:,} of {total:,} rows"
        if rule.fails_update(count, total):
            raise DataError(f"{fact}, which would fail the load.", "Correct the files, or the rule.")
        attempt.warnings += [f"{fact} ({rule.action})."] if count else []
    for (name, test), count in zip(constraints.items(), counts[len(model.rules) :], strict=True):
        if count:
            raise DataError(
                f"The table's constraint {name} ({test}) is broken by {count:,} of {total:,} rows.",
                "Correct the files, or add a rule that drops or quarantines such rows.",
            )
    files = sum(len(found.read.files) for found in feed.files)
    reason = f"validated {counted(total, 'row')} from {counted(files, 'file')}"
    texts = ", ".join(f"CAST({column.sql} AS string) AS {column.sql}" for column in rows.columns)
    preview = spark.execute(f"SELECT {texts} FROM ({query}) LIMIT {_PREVIEW_ROWS}")
    return Validated(Outcome("no_op", "validate", f"{reason}, wrote nothing"), attempt.warnings, preview)
