"""Zones: equal ranges of one column's values, by which a comparison groups rows.

Files mostly hold a table's rows in the order of its first number or time. Grouping by its zones then finds each group
in the processor's cache, and the zones that differ tell Delta and Parquet what need not be read again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.delta.skipping import numbering
from dbt.adapters.lakeflow.ivm.bounds import bounds_of
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column


@dataclass(frozen=True)
class Zones:
    column: Column
    # A zone spans two to the power of this many values.
    bits: int
    # How many there are from the lowest value to the highest, and about how many of those have rows.
    count: int
    occupied: int = 1

    @classmethod
    def of(cls, spark: Spark, table: str, columns: Sequence[Column], most: int) -> "Zones | None":
        """Cut the first column of numbers or times into at most `most` zones. Return None if there is none."""
        if (column := next((each for each in columns if each.is_numbered), None)) is None:
            return None
        number = numbering(column)[0]
        # In this form Delta answers from its log.
        ends = f"SELECT min({column.sql}) AS low, max({column.sql}) AS high FROM {table}"
        low, high = spark.row(f"SELECT {number}(low), {number}(high) FROM ({ends})")
        if low is None:
            return None
        bits = min(((high - low) // most).bit_length(), 62)
        zones = cls(column, bits, (high >> bits) - (low >> bits) + 1)
        return replace(zones, occupied=spark.row(f"SELECT approx_count_distinct({zones.sql}) FROM {table}")[0])

    @property
    def sql(self) -> str:
        """A row's zone."""
        return f"coalesce(shiftright(bigint({numbering(self.column)[0]}({self.column.sql})), {self.bits}), 0)"

    def covering(self, spark: Spark, numbers: str, name: str) -> str:
        """Return a condition that skips files, and holds for each row of the zones in the column `name` of a query."""
        constant, tests = numbering(self.column)[1], [f"{self.column.sql} IS NULL"]
        for first, last in bounds_of(spark.row, numbers, Column(name, "bigint")).ranges:
            low, high = int(first) << self.bits, ((int(last) + 1) << self.bits) - 1
            tests.append(f"{self.column.sql} >= {constant}({low}) AND {self.column.sql} <= {constant}({high})")
        return " OR ".join(tests)
