"""The clock, which a view reads like a table: at the evaluation time of this refresh, and at that of the last.

In a filter, it affects only the rows for which the condition has another result at the two times. In a selected value
it changes every row.
"""

from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.operators.parameters import Fill, Use, skippable_result_changes
from dbt.adapters.lakeflow.ivm.plan import CLOCK, Changes, Read, Reads
from dbt.adapters.lakeflow.sql.clock import constant
from dbt.adapters.lakeflow.sql.names import TableName

EVERY_ROW_HAS_THE_TIME = "the clock outside a filter, which changes every row"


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
        return Changes("true", sweeping=EVERY_ROW_HAS_THE_TIME if use.evaluated_per_row else "a join reads the clock")
