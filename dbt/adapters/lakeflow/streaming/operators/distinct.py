"""DISTINCT over a stream: a row is written the first time that it is seen.

The state has the rows seen so far, and the output is the new rows EXCEPT those. With an event time, a row leaves the
state when the watermark passes it, and any copy that comes after that is dropped as late.
"""

from dataclasses import dataclass

from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.streaming.compile.event_time import EventTime
from dbt.adapters.lakeflow.streaming.operators.base import IS_NEW, OperatorContext


@dataclass(frozen=True)
class Distinct:
    name: str
    rows: str
    # The select list, as written.
    key: object
    # The event time among its columns. Without one, a row may come again at any time, so none is ever forgotten.
    time: EventTime | None
    lag: int

    @property
    def signature(self) -> tuple[str, object]:
        return "deduplication", (self.key, self.time is None)

    def output(self, step: OperatorContext) -> str:
        rows = step.sql(self.rows)
        if self.time is None:
            return step.remember(self.name, rows)
        span, listed = step.span.behind(self.lag), identifiers(column.name for column in step.columns_of(rows))
        work = step.gather(self.name, rows, span.had_passed(self.time.instant), may_grow=not step.is_edited)
        step.keep(self.name, f"SELECT DISTINCT {listed} FROM ({work}) WHERE NOT {span.has_passed(self.time.instant)}")
        return f"SELECT {listed} FROM ({work}) WHERE {IS_NEW} EXCEPT SELECT {listed} FROM ({work}) WHERE NOT {IS_NEW}"
