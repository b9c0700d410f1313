"""`read_kafka(...)`: a Kafka topic as a source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.positions import TopicPosition
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, RebuildContext, Rows, Source, Unread, Waiting
from dbt.adapters.lakeflow.sources.kafka.new_records import (
    explain_kafka_failure,
    explaining_failures,
    missing_since_read,
    read_new_records,
    records_after,
)
from dbt.adapters.lakeflow.sources.kafka.spec import EARLIEST, LATEST, KafkaSpec, read_kafka_spec
from dbt.adapters.lakeflow.sources.kafka.topic import Ranges, Topic, flat
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import KafkaCall


@dataclass(frozen=True, kw_only=True)
class NewTopicRecords(NewInput):
    spec: KafkaSpec

    def explain_failure(self, spark: Spark, error: SparkError) -> None:
        explain_kafka_failure(self.spec, error)


@dataclass(frozen=True)
class KafkaSource(Source):
    form_type = KafkaCall
    position_type = TopicPosition

    spec: KafkaSpec
    # The offsets that an earlier step has left. With them, the broker is not asked for newer ones.
    waiting: Ranges | None = None

    @classmethod
    def of(
        cls, named: KafkaCall, written: Sequence[tuple[str, str]], resolver: PathResolver, model: ModelSpec | None
    ) -> "KafkaSource":
        return cls(read_kafka_spec(named, resolver))

    @property
    def name(self) -> str:
        return self.spec.declared

    def read_all(self, context: ReadContext) -> Rows:
        return Rows(query=Topic(context.spark, self.spec).rows())

    def read_new(self, context: ReadContext, stream: Stream, since: TopicPosition | None) -> NewTopicRecords:
        new = read_new_records(context.spark, self.spec, since, self.waiting)
        return NewTopicRecords(
            query=new.query,
            position=new.position,
            has_rows=new.has_records,
            summary=f"new rows in {self.name}",
            remainder=replace(self, waiting=new.later),
            unread=Unread(records=sum(end - first for first, end in new.later.values())) if new.later else None,
            warnings=new.warnings,
            spec=self.spec,
        )

    def waiting_after(self, context: ReadContext, stream: Stream, position: TopicPosition) -> Waiting | None:
        count, since = records_after(context.spark, self.spec, position)
        return Waiting(self.name, count, "record", since) if count else None

    def whole(self) -> "KafkaSource | None":
        if self.spec.start != EARLIEST or self.spec.start_time is not None:
            return None
        return replace(self, spec=replace(self.spec, max_offsets=None))

    def read_again(self, context: ReadContext, stream: Stream, position: TopicPosition) -> NewTopicRecords:
        topic, ends = Topic(context.spark, self.spec).lenient, flat(position.offsets)
        ranges = {part: (first, ends[part]) for part, first in flat(position.first).items() if part in ends}
        query = topic.rows(ranges) if ranges else f"{topic.rows()} WHERE false"
        with explaining_failures(self.spec):
            partition = missing_since_read(context.spark, self.spec, position)
        lack = partition and f"Kafka no longer has all the records of {partition}"
        return NewTopicRecords(
            query=query,
            position=position,
            has_rows=True,
            summary=self.name,
            remainder=self,
            lack=lack or (f"its stream of {self.name} was reset" if position.was_reset else None),
            spec=self.spec,
        )

    @classmethod
    def losses(
        cls, context: RebuildContext, stream: Stream, position: TopicPosition, present: Sequence["KafkaSource"]
    ) -> Iterator[str]:
        if position.was_reset:
            yield f"may lose the records that it had read from {stream.input} before it was reset"
        if not position.first:
            return
        if not present or present[-1]._starts_at_latest:
            yield f"would lose the records that it has read from {stream.input}"
            return
        with explaining_failures(present[-1].spec):
            if partition := missing_since_read(context.spark, present[-1].spec, position):
                yield f"would lose records of {partition} that Kafka no longer has"

    @property
    def _starts_at_latest(self) -> bool:
        start = self.spec.start
        return start == LATEST if isinstance(start, int) else LATEST in flat(start).values()
