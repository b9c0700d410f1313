"""What `deduplicate_by` takes for one row. Under a watermark, that has to be read out of the model's query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication, without_first_rows
from dbt.adapters.lakeflow.streaming.compile.event_time import EventTime
from dbt.adapters.lakeflow.streaming.compile.plan import plan_flow
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, StatefulFlow
from dbt.adapters.lakeflow.streaming.operators.first_by_key import FirstByKey


@dataclass(frozen=True)
class Sameness:
    """Rows with the same `keys` are one. With a `time`, only within `wait` milliseconds of the first."""

    keys: Sequence[str]
    time: EventTime | None = None
    wait: int = 0

    @classmethod
    def of(cls, model: ModelSpec) -> "Sameness | None":
        if Deduplication.OF_THE_MODEL not in model.sql:
            return cls(model.deduplicate_by) if model.deduplicate_by else None
        operators = plan_flow(model.sql).operators.values()
        (first,) = (
            each for each in operators if isinstance(each, FirstByKey) and each.kind is Deduplication.OF_THE_MODEL
        )
        return cls(first.keys, first.time and replace(first.time, relation=""), first.wait)

    @property
    def micros(self) -> str:
        """SQL for a row's time, which is NULL if time plays no part."""
        return f"coalesce(unix_micros({self.time.instant}), 0)" if self.time else "NULL"

    @property
    def until(self) -> str:
        """The same for the latest time of a first row's duplicates."""
        return f"{self.micros} + {self.wait}000"


def with_duplicates(batch: MicroBatch) -> MicroBatch:
    """Return a batch whose `query_over` has the rows that come to `deduplicate_by`, though that needs a state."""
    flows = {
        number: replace(flow.written, sql=without_first_rows(flow.written.sql))
        for number, flow in enumerate(batch.flows)
        if isinstance(flow, StatefulFlow) and Deduplication.OF_THE_MODEL in flow.written.sql
    }
    return replace(batch, row_wise={**batch.row_wise, **flows})
