"""The clock, which a view reads like a table: at the evaluation time of this refresh, and at that of the last.

It affects only the rows for which a filter has another result at the two times, or a selected expression another value.
"""

from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.operators.parameters import Fill, Use, skippable_result_changes
from dbt.adapters.lakeflow.ivm.plan import CLOCK, Changes, Read, Reads
from dbt.adapters.lakeflow.sql.clock import constant
from dbt.adapters.lakeflow.sql.names import TableName

_EVERY_ROW = "every row depends on the clock"


@dataclass(frozen=True)
class Clock:
    """A time function, as a parameter of a block."""

    # The placeholder for the date or for the time: TODAY or NOW of sql/clock.py.
    time_function: str

    @property
    def table(self) -> TableName:
        return CLOCK.child(self.time_function)

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset([self.table])

    def read(self, new: int, old: int) -> Read:
        """Return the clock as a table that has changed if the two evaluation times differ."""
        return Read(
            constant(self.time_function, new), constant(self.time_function, old), Changes("") if new != old else None
        )

    def value(self, reads: Reads, old: bool) -> str:
        return reads[self.table].old if old else reads[self.table].new

    def affected(self, use: Use, reads: Reads, fill: Fill) -> Changes:
        if use.conjunct:
            return Changes(skippable_result_changes(use.conjunct, fill))
        if use.value is None or not use.evaluated_per_row:
            return Changes("true", sweeping="a join reads the clock")
        test = value_changes(fill(use.value.sql, False), fill(use.value.sql, True))
        return Changes(test, sweeping=None if use.value.is_conditional else _EVERY_ROW)


def value_changes(new: str, old: str) -> str:
    """Return a condition that two values differ. Their texts tell -0.0 from 0.0, and letter case under a collation."""
    return f"NOT (({new}) <=> ({old}) AND CAST({new} AS string) <=> CAST({old} AS string))"
