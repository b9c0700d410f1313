"""What new rows change in a table's columns."""

import pytest

from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.types import parse_type
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff


@pytest.mark.parametrize(
    ("stored", "incoming", "change", "afterwards"),
    [
        ("int", "int", None, "int"),
        ("bigint", "int", None, "bigint"),
        ("int", "void", None, "int"),
        ("double", "decimal(10,2)", None, "double"),
        ("int", "bigint", "widened", "bigint"),
        ("decimal(5,2)", "decimal(9,0)", "widened", "decimal(11,2)"),
        ("array<int>", "array<bigint>", "widened", "array<bigint>"),
        ("struct<a:int>", "struct<A:int,b:int>", "added", "struct<a:int,b:int>"),
        # Delta matches nested fields by position.
        ("struct<a:int>", "struct<b:int,a:int>", "retyped", "struct<b:int,a:int>"),
        ("int", "string", "retyped", "string"),
        ("array<int>", "int", "retyped", "int"),
    ],
)
def test_a_column_takes_a_type_that_holds_both(stored, incoming, change, afterwards):
    diff = SchemaDiff.of([Column("x", stored)], [Column("X", incoming)])
    assert [name for name in ("widened", "added", "retyped") if getattr(diff, name)] == ([change] if change else [])
    assert diff.types == {"x": parse_type(afterwards)}


def test_new_columns_come_last_and_missing_ones_stay():
    diff = SchemaDiff.of([Column("a", "int"), Column("b", "int")], [Column("c", "int"), Column("a", "int")])
    assert (list(diff.types), diff.added) == (["a", "b", "c"], [Column("c", "int")])
