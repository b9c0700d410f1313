"""Load a seed exactly, in one commit, and only when it has changed."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import agate

from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.config.values import setting
from dbt.adapters.lakeflow.delta.ddl import create_statement
from dbt.adapters.lakeflow.delta.description import CHANGE_FEED
from dbt.adapters.lakeflow.delta.history import note_setting
from dbt.adapters.lakeflow.delta.layout import declaration
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, rows_from_json
from dbt.adapters.lakeflow.sql.tokens import fingerprint

_NOTE = "lakeflow_seed"
_PLAIN_TYPES = {agate.Boolean: "boolean", agate.Date: "date", agate.DateTime: "timestamp", agate.Text: "string"}


def load_seed(
    spark: Spark, table: TableName, seed: agate.Table, column_types: Mapping[str, str], layout: Layout, force: bool
) -> bool:
    """Load a seed if it has changed, and return whether the table was written."""
    columns = [Column(c.name, column_types.get(c.name) or _type_of(c)) for c in seed.columns]
    rows = [{f"c{n}": _text(value) for n, value in enumerate(row) if value is not None} for row in seed.rows]
    cells = rows_from_json(rows, ", ".join(f"c{n}: string" for n in range(len(columns))))
    casts = ", ".join(f"CAST(c{n} AS {c.type}) AS {identifier(c.name)}" for n, c in enumerate(columns))
    query = f"SELECT {casts} FROM ({cells})"
    content = fingerprint(query, layout.partition_by)

    existing = Table(spark, table).describe()
    if existing is not None and existing.is_view:
        raise ConfigError(f"Cannot seed {table}, which is a view.", "Drop the view, or rename the seed.")
    if existing is not None and not existing.is_delta:
        spark.execute(f"DROP TABLE {table.sql}")
    elif existing is not None and not force:
        last_write = next((commit for commit in Table(spark, table).history() if commit.may_change_rows), None)
        if last_write is not None and last_write.note(_NOTE) == content:
            return False
    replacing = Table(spark, table).properties() if existing and existing.is_delta else {}
    with spark.settings(note_setting(_NOTE, content)):
        spark.execute(
            create_statement(table, query, columns, layout, {CHANGE_FEED: "true", **declaration(layout)}, replacing),
            repeatable=True,
        )
    return True


def _type_of(column: agate.Column) -> str:
    for kind, type_ in _PLAIN_TYPES.items():
        if isinstance(column.data_type, kind):
            return type_
    return _number_type([Decimal(value) for value in column.values_without_nulls()])


def _number_type(numbers: Sequence[Decimal]) -> str:
    """Return the type that dbt-spark gives these numbers, except where it would change a value."""
    if not all(number.is_finite() for number in numbers):
        return "double"
    if all(number == int(number) and -(2**63) <= number < 2**63 for number in numbers):
        return "bigint"
    if all(Decimal(repr(float(number))) == number for number in numbers):
        return "double"
    scale = max(max(-int(number.as_tuple().exponent), 0) for number in numbers)
    digits = max(len(str(abs(int(number)))) for number in numbers)
    return f"decimal(38, {scale})" if digits + scale <= 38 else "string"


def _text(value: Any) -> str:
    if isinstance(value, Decimal) and value.is_finite():
        return str(int(value)) if value == int(value) else format(value, "f")
    return setting(value)
