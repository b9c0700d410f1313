"""Hold an update to its model's contract."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from dbt.adapters.lakeflow.config import limits
from dbt.adapters.lakeflow.config.contracts import Constraint, Contract
from dbt.adapters.lakeflow.config.model import ACCUMULATING_KINDS
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.layout import clustering_columns
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, by_name, nulls_query
from dbt.adapters.lakeflow.update.transaction import Attempt


def settle_columns(attempt: Attempt, columns: Sequence[Column], own: Collection[str] = ()) -> None:
    """These are what the update gives its table. A contract need not list the adapter's `own`."""
    spark, model, current = attempt.spark, attempt.model, attempt.progress.properties
    attempt.columns = list(columns)
    if model.kind in ACCUMULATING_KINDS:
        shape = ((column.name, column.tree) for column in columns if column.name not in own)
        limits.check_columns(shape, "Its query", "Select fewer, or store some together as a map or a variant.")
    if model.has_fixed_columns and attempt.stored_columns:
        _refuse_other_columns(attempt.stored_columns, columns)
    # Only to refuse a wrong name before anything is written.
    clustering_columns(model.layout, [*attempt.stored_columns, *columns])
    if model.contract and model.contract.types:
        _compare(spark, model.contract, columns, own)
    if model.contract:
        constraints.require_valid(spark, f"SELECT {_nulls(columns)}", model.constraints)
    # The others are built anew when their constraints change.
    if attempt.rebuild or model.kind not in ACCUMULATING_KINDS or constraints.are_stored(model.constraints, current):
        return
    coming = [column for column in columns if column.name.lower() not in by_name(attempt.stored_columns)]
    if not coming:
        constraints.store(spark, model.table, model.constraints)
        return
    # Delta takes a constraint only once its columns are there, which is after the commit.
    attempt.unenforced = constraints.lacking(model.constraints, current)
    padded = f"SELECT *, {_nulls(coming)} FROM {model.table.sql}"
    constraints.refuse_stored_violations(spark, padded, attempt.unenforced)
    constraints.store(spark, model.table, [each for each in model.constraints if each not in attempt.unenforced])


@contextmanager
def within_constraints(attempt: Attempt, rows: str) -> Iterator[None]:
    """Around the commit of `rows`, which are searched only to show the one at fault."""
    spark, model = attempt.spark, attempt.model
    for constraint in attempt.unenforced:
        if row := constraints.violating_row(spark, rows, constraint):
            raise _broken(constraint, row)
    try:
        yield
    except SparkError as error:
        if not error.is_any(constraints.VIOLATED):
            raise
        # Delta shows only the values that the condition names.
        with suppress(SparkError):
            broken = constraints.violated(spark, model.table, error, model.constraints)
            if broken and (row := constraints.violating_row(spark, rows, broken)):
                raise _broken(broken, row) from None
        raise DataError(f"{error.cause}\nNothing was written.") from None


def _refuse_other_columns(stored: Sequence[Column], columns: Sequence[Column]) -> None:
    before, now = ({(column.name.lower(), column.tree) for column in each} for each in (stored, columns))
    if differing := sorted({name for name, _ in before ^ now}):
        raise ConfigError(
            f"Its column `{differing[0]}` is new, gone or of another type, and `on_schema_change` is fail.",
            "Undo that, or set it to append_new_columns.",
        )


def _broken(constraint: Constraint, row: str) -> DataError:
    return DataError(
        f"The constraint {constraint} refuses a row. Nothing was written.\nThe row: {row}\n",
        "Correct the input, or add a rule that drops or quarantines such rows.",
        summary=f"The constraint {constraint} refuses a row. Nothing was written.",
    )


def _nulls(columns: Sequence[Column]) -> str:
    return ", ".join(column.null for column in columns)


def _compare(spark: Spark, contract: Contract, columns: Sequence[Column], own: Collection[str]) -> None:
    try:
        promised = by_name(spark.columns_of(nulls_query(contract.types.items())))
    except SparkError as error:
        raise ConfigError(f"A `data_type` in its contract is not valid: {error.summary}") from None
    given = by_name(columns)
    faults = [f"`{column.name}` is not in the query" for name, column in promised.items() if name not in given]
    for name, column in given.items():
        if name not in promised and column.name not in own:
            faults.append(f"`{column.name}` is not in the contract")
        elif name in promised and promised[name].type.lower() != column.type.lower():
            faults.append(f"`{column.name}` is {column.type}, not {promised[name].type}")
    if faults:
        raise ConfigError(f"It does not meet its contract: {'; '.join(faults)}.", "Change the query or schema.yml.")
