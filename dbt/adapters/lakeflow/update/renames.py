"""`renamed_from`: move a model's tables to its new name.

A checkpoint finds its hidden tables by the name of the table that it is read from, so no commit is needed. The model's
own table moves last, and a run that is cut short leaves the rest to the next.
"""

from collections.abc import Callable

from dbt.adapters.lakeflow.checkpoint.hidden_tables import hidden_tables_in
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.samples import is_real


def awaits_rename(spark: Spark, model: ModelSpec) -> bool:
    found = model.renamed_from and Table(spark, model.renamed_from).describe()
    return bool(found and not found.is_view)


def rename(spark: Spark, model: ModelSpec, tell: Callable[[str], None]) -> None:
    old, new = model.renamed_from, model.table
    if old is None or not awaits_rename(spark, model):
        return
    hidden = hidden_tables_in(spark, [new.schema])
    if Table(spark, new).exists():
        if is_real(spark, new):
            raise StateError(
                f"Both {old} and {new} exist, so `renamed_from` cannot move one to the other.",
                f"If {new} is the one to keep, remove `renamed_from`. Otherwise rename or drop it.",
            )
        for table in (*hidden.get(new, ()), quarantine_of(new), new):
            spark.execute(f"DROP TABLE IF EXISTS {table.sql}")
    for table in hidden.get(old, ()):
        _move(spark, table, table.schema.child(new.name + table.name.removeprefix(old.name)))
    _move(spark, quarantine_of(old), quarantine_of(new))
    _move(spark, old, new)
    tell(f"Renamed from {old}.")


def _move(spark: Spark, old: TableName, new: TableName) -> None:
    if (found := Table(spark, old).describe()) is None or found.is_view:
        return
    if Table(spark, new).exists():
        raise StateError(f"{old} cannot be renamed, as {new} is in the way.", "Rename that, or drop it.")
    spark.execute(f"ALTER TABLE {old.sql} RENAME TO {new.sql}")
