"""Questions about a Kafka topic. SQL cannot ask a broker for offsets, so they are read off records and errors."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.sources.kafka.spec import LATEST, KafkaSpec, Offsets
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import assigned_kafka_partitions, kafka_end_offset, lacks_kafka_connector
from dbt.adapters.lakeflow.sql.quoting import assignments

Partition = tuple[str, str]
# For each partition, the first offset and the one after the last.
Ranges = Mapping[Partition, tuple[int, int]]

NO_SUCH_PARTITION = {("?", "0"): 0}
_BEYOND_ANY_END = 1 << 62


@dataclass(frozen=True)
class Records:
    """A summary of the records in a range of one partition.

    Transactions and compaction leave offsets that have none.
    """

    first: int
    last: int
    count: int
    # In milliseconds.
    last_time: int
    earliest_time: int


@dataclass
class Topic:
    spark: Spark
    spec: KafkaSpec
    # What has been found so far, so that no range is read once more only to be counted.
    _found: dict[tuple[Partition, tuple[int, int]], Records] = field(default_factory=dict)

    @property
    def lenient(self) -> "Topic":
        """The same topic, read past any records that are gone."""
        return Topic(self.spark, replace(self.spec, options={**self.spec.options, "failOnDataLoss": "false"}))

    def rows(self, ranges: Ranges | None = None) -> str:
        return f"SELECT * FROM {self._open(_exactly(ranges) if ranges else dict([self.spec.subscription]))}"

    def ranges_from(self, starts: Mapping[Partition, int], condition: str = "true") -> Ranges:
        """Return the range of each partition that has records from these offsets on."""
        options = dict([self.spec.subscription]) | {"startingOffsets": json.dumps(nested(starts))}
        return {part: (found.first, found.last + 1) for part, found in self._summarise(options, condition).items()}

    def records_in(self, ranges: Ranges) -> dict[Partition, Records]:
        known = {part: self._found[part, span] for part, span in ranges.items() if (part, span) in self._found}
        unknown = {part: span for part, span in ranges.items() if part not in known}
        return known | (self._summarise(_exactly(unknown)) if unknown else {})

    def partitions(self) -> list[Partition]:
        """Return the subscribed partitions. Spark lists them only when it refuses offsets that are for others."""
        try:
            self.ranges_from(NO_SUCH_PARTITION)
        except SparkError as error:
            return assigned(error)
        raise AssertionError("Spark took offsets for a topic that cannot exist.")

    def end_of(self, partition: Partition) -> int | None:
        """Return the offset that a partition's next record will get.

        Spark tells it only when it refuses a start beyond it.
        """
        strict = Topic(self.spark, replace(self.spec, options={**self.spec.options, "failOnDataLoss": "true"}))
        try:
            strict.records_in({partition: (_BEYOND_ANY_END, LATEST)})
        except SparkError as error:
            return kafka_end_offset(error)
        return None

    def _summarise(self, options: Mapping[str, str], condition: str = "true") -> dict[Partition, Records]:
        rows = self.spark.execute(
            f"""SELECT topic, CAST(partition AS string), min(offset), max(offset), count(*),
                unix_millis(max_by(timestamp, offset)), unix_millis(min(timestamp))
            FROM {self._open(options)} WHERE {condition} GROUP BY topic, partition"""
        ).rows
        found = {(topic, number): Records(*facts) for topic, number, *facts in rows}
        if condition == "true":
            self._found |= {(part, (each.first, each.last + 1)): each for part, each in found.items()}
        return found

    def _open(self, options: Mapping[str, str]) -> str:
        spark, spec = self.spark, self.spec
        spark.conceal(spec.secrets)
        spark.need_kafka()
        try:
            return spark.temporary_view(f"USING kafka OPTIONS {assignments({**spec.options, **options})}")
        except SparkError as error:
            if lacks_kafka_connector(error):
                raise ConfigError(
                    "Spark has no Kafka connector.",
                    "Put spark-sql-kafka-0-10 and what it needs on the server's class path, or in `jars_dir`.",
                ) from None
            raise


def assigned(error: SparkError) -> list[Partition]:
    """Return the partitions that the error lists. Any other error is raised again."""
    if (partitions := assigned_kafka_partitions(error)) is None:
        raise error
    return partitions


def flat(offsets: Offsets) -> dict[Partition, int]:
    return {(topic, number): offset for topic, each in offsets.items() for number, offset in each.items()}


def nested(offsets: Mapping[Partition, int]) -> Offsets:
    nested: Offsets = {}
    for (topic, number), offset in sorted(offsets.items()):
        nested.setdefault(topic, {})[number] = offset
    return nested


def _exactly(ranges: Ranges) -> dict[str, str]:
    starts, ends = (nested({partition: pair[side] for partition, pair in ranges.items()}) for side in (0, 1))
    numbers = {topic: list(map(int, partitions)) for topic, partitions in starts.items()}
    return {"assign": json.dumps(numbers), "startingOffsets": json.dumps(starts), "endingOffsets": json.dumps(ends)}
