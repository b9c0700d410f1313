"""Hold an update to its model's contract."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from dbt.adapters.lakeflow.config import limits
from dbt.adapters.lakeflow.config.contracts import Constraint, Contract
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.layout import clustering_columns
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, by_name, nulls_query
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.transaction import Transaction


def check_contract(context: Context, columns: Sequence[Column], own: Collection[str] = ()) -> None:
    """Refuse the columns that an update would give its table, if they break a limit or the model's contract.

    A contract need not list the adapter's `own` columns.
    """
    spark, model = context.spark, context.model
    if model.kind in ACCUMULATING_KINDS:
        shape = ((column.name, column.tree) for column in columns if column.name not in own)
        limits.check_columns(shape, "Its query", "Select fewer, or store some together as a map or a variant.")
    if model.has_fixed_columns and context.stored_columns:
        _refuse_other_columns(context.stored_columns, columns)
    # Only to refuse a wrong name before anything is written.
    clustering_columns(model.layout, [*context.stored_columns, *columns])
    if model.contract and model.contract.types:
        _compare(spark, model.contract, columns, own)
    if model.contract:
        constraints.require_valid(spark, f"SELECT {_nulls(columns)}", model.constraints)


def store_constraints(context: Context, columns: Sequence[Column]) -> list[Constraint]:
    """Give the stored table its model's constraints. Return those that must wait for the update's new `columns`."""
    spark, model, current = context.spark, context.model, context.stored.properties
    # The other kinds are built anew when their constraints change.
    is_continued = bool(columns) and not context.rebuild and model.kind in ACCUMULATING_KINDS
    if not is_continued or constraints.are_stored(model.constraints, current):
        return []
    coming = [column for column in columns if column.name.lower() not in by_name(context.stored_columns)]
    if not coming:
        constraints.store(spark, model.table, model.constraints)
        return []
    # Delta takes a constraint only once its columns are there, which is after the commit.
    pending = constraints.lacking(model.constraints, current)
    constraints.refuse_stored_violations(spark, f"SELECT *, {_nulls(coming)} FROM {model.table.sql}", pending)
    constraints.store(spark, model.table, [each for each in model.constraints if each not in pending])
    return pending


@contextmanager
def within_constraints(transaction: Transaction, rows: str) -> Iterator[None]:
    """Wrap the commit of `rows`, so that a broken constraint shows the row at fault."""
    spark, model = transaction.context.spark, transaction.context.model
    for constraint in transaction.pending_constraints:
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
