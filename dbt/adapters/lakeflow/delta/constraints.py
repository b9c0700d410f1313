"""A contract's constraints, kept as Delta's CHECK constraints so that they bind other writers too."""

from collections.abc import Mapping, Sequence

from dbt.adapters.lakeflow.config.contracts import Constraint
from dbt.adapters.lakeflow.delta.ddl import set_properties
from dbt.adapters.lakeflow.delta.description import CONSTRAINT
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import violated_constraint
from dbt.adapters.lakeflow.sql.extensions.forms import with_canonical_strings
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, row_as_json, subquery
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens

VIOLATED = "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"
# Which constraints came from the contract, each as name:hash. Any others were added by hand, and are left alone.
_OURS = "lakeflow.constraints"


def as_properties(constraints: Sequence[Constraint]) -> dict[str, str]:
    """Return the table properties that set these constraints in the statement that creates a table."""
    signatures = {_OURS: " ".join(map(_signature, constraints))} if constraints else {}
    return {CONSTRAINT + each.name: each.condition for each in constraints} | signatures


def lacking(constraints: Sequence[Constraint], current: Mapping[str, str]) -> list[Constraint]:
    """Return the constraints that a table with the properties `current` lacks, or has with another condition."""
    signatures = current.get(_OURS, "").split()
    return [each for each in constraints if _signature(each) not in signatures or CONSTRAINT + each.name not in current]


def are_stored(constraints: Sequence[Constraint], current: Mapping[str, str]) -> bool:
    return not lacking(constraints, current) and len(current.get(_OURS, "").split()) == len(constraints)


def store(spark: Spark, table: TableName, constraints: Sequence[Constraint]) -> None:
    """Give an existing table these constraints. Its rows are checked first, so a refused change leaves the old ones."""
    current = Table(spark, table).properties()
    new = lacking(constraints, current)
    refuse_stored_violations(spark, f"SELECT * FROM {table.sql}", new)
    ours = {signature.partition(":")[0] for signature in current.get(_OURS, "").split()}
    for name in sorted((ours - {each.name for each in constraints}) | {each.name for each in new}):
        if CONSTRAINT + name in current:
            spark.execute(f"ALTER TABLE {table.sql} DROP CONSTRAINT IF EXISTS {identifier(name)}")
    for each in new:
        # Delta takes the text apart and joins it with spaces, which turns 'it''s' into two strings.
        condition = subquery(with_canonical_strings(each.condition))
        spark.execute(f"ALTER TABLE {table.sql} ADD CONSTRAINT {identifier(each.name)} CHECK {condition}")
    set_properties(spark, table, {_OURS: " ".join(map(_signature, constraints))}, {_OURS: "", **current})


def refuse_stored_violations(spark: Spark, rows: str, constraints: Sequence[Constraint]) -> None:
    """Refuse a new constraint that these rows break, or that Delta cannot add to an existing table."""
    for each in constraints:
        if {"::", "->"} & set(normalized_tokens(each.condition)):
            raise ConfigError(
                f"Delta cannot add the constraint {each} to an existing table, as it has `::` or `->`.",
                f"Write it without. Or: {FULL_REFRESH}",
            )
        if row := violating_row(spark, rows, each):
            raise DataError(
                f"The new constraint {each} is broken by rows that the table already has.\nOne such row: {row}\n",
                f"Correct those rows or the constraint. Or: {FULL_REFRESH}",
            )


def require_valid(spark: Spark, query: str, constraints: Sequence[Constraint]) -> None:
    """Refuse a constraint that is not valid for the query.

    While it creates a table, Delta takes a misspelt column for NULL.
    """
    if cause := invalid(spark, query, constraints):
        raise ConfigError(cause)


def invalid(spark: Spark, query: str, constraints: Sequence[Constraint]) -> str | None:
    """Return why a constraint is not valid for the query's columns, or None if all are."""
    for each in constraints:
        try:
            spark.columns_of(f"SELECT 1 FROM {subquery(query)} WHERE {subquery(each.condition)}")
        except SparkError as error:
            return f"The constraint {each} is not valid: {error.summary}"
    return None


def violating_row(spark: Spark, rows: str, constraint: Constraint) -> str | None:
    """Return a row that breaks the constraint, as JSON, or None.

    Unlike standard SQL, Delta refuses a row for which the condition is NULL.
    """
    test = f"{subquery(constraint.condition)} IS NOT TRUE"
    found = spark.execute(f"SELECT {row_as_json('*')} FROM {subquery(rows)} WHERE {test} LIMIT 1").rows
    return found[0][0] if found else None


def violated(spark: Spark, table: TableName, error: SparkError, declared: Sequence[Constraint]) -> Constraint | None:
    """Return the constraint that a failed write names."""
    name = violated_constraint(error)
    if own := next((each for each in declared if each.name == name), None):
        return own
    condition = Table(spark, table).properties().get(CONSTRAINT + name)
    return Constraint(name, condition) if condition else None


def _signature(constraint: Constraint) -> str:
    return f"{constraint.name}:{fingerprint(normalized_tokens(constraint.condition))[:8]}"
