"""What is new in Kafka, and whether what was read is still there."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.checkpoint.positions import TopicPosition
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.sources.kafka.spec import EARLIEST, LATEST, KafkaSpec
from dbt.adapters.lakeflow.sources.kafka.topic import (
    NO_SUCH_PARTITION,
    Partition,
    Ranges,
    Topic,
    assigned,
    flat,
    nested,
)
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import is_kafka_data_loss, is_kafka_timeout, is_unknown_kafka_topic

_FROM_ITS_START = (
    "To keep the rows and read it from its start, run `dbt-lakeflow reset` on the model with `--to earliest`."
)


@dataclass(frozen=True)
class NewRecords:
    query: str
    position: TopicPosition
    has_records: bool
    later: Ranges
    warnings: list[str] = field(default_factory=list)


def read_new_records(spark: Spark, spec: KafkaSpec, since: TopicPosition | None, known: Ranges | None) -> NewRecords:
    """Read the records after `since`. `known` has the ranges that an earlier step of this run found, and left."""
    topic, before = Topic(spark, spec), since or TopicPosition({}, {})
    offsets, warnings = flat(before.offsets), []
    with explaining_failures(spec):
        if known is None:
            offsets, known = _new_offsets(topic, offsets) if since else _first_offsets(topic)
            if known and (partition := _made_anew(topic, replace(before, offsets=nested(offsets)))):
                raise StateError(
                    f"The last record that was read from {partition} is another one now, so its topic was made anew.",
                    f"{_FROM_ITS_START} Or: {FULL_REFRESH}",
                )
            lost = [partition for partition, (first, _) in known.items() if 0 <= offsets[partition] < first]
            if lost and spec.may_lose_data:
                warnings.append(f"Records of {'-'.join(lost[0])} may have been removed before they were read.")
        now = _within_limit(known, spec.max_offsets)
        later = {part: (now[part][1], end) for part, (_, end) in known.items() if now[part][1] < end}
        offsets |= {partition: end for partition, (_, end) in now.items()}
        offsets |= _past_markers(topic, {part: offsets[part] for part in now if part not in later})
        position = _position(topic, before, offsets, now)
    query = topic.rows(now) if now else f"{topic.rows()} WHERE false"
    return NewRecords(query, position, bool(now), later, warnings)


def records_after(spark: Spark, spec: KafkaSpec, position: TopicPosition) -> tuple[int, int]:
    """Return how many records follow a position, and the earliest of their times in milliseconds."""
    topic = Topic(spark, spec).lenient
    with explaining_failures(spec):
        found = topic.records_in(_new_offsets(topic, flat(position.offsets))[1]).values()
    return sum(each.count for each in found), min((each.earliest_time for each in found), default=0)


def starting_position(spark: Spark, spec: KafkaSpec) -> tuple[TopicPosition, int]:
    """Return the position at which a new stream with these options would begin, and how many offsets follow it."""
    with explaining_failures(spec):
        offsets, ranges = _first_offsets(Topic(spark, spec))
    return TopicPosition(nested(offsets), {}, was_reset=True), sum(end - first for first, end in ranges.values())


def missing_since_read(spark: Spark, spec: KafkaSpec, position: TopicPosition) -> str | None:
    """Return a partition that no longer has all the records that were read from it."""
    topic, offsets, counts = Topic(spark, spec), flat(position.offsets), _counts(position)
    present = set(topic.partitions())
    read = {part: (first, offsets.get(part, first)) for part, first in flat(position.first).items() if part in present}
    kept = topic.lenient.records_in(read)
    short = (part for part, count in counts.items() if (kept[part].count if part in kept else 0) < count)
    return next(("-".join(partition) for partition in short), None) or _made_anew(topic, position)


@contextmanager
def explaining_failures(spec: KafkaSpec) -> Iterator[None]:
    """Replace Spark's errors about Kafka by clearer ones."""
    try:
        yield
    except SparkError as error:
        explain_kafka_failure(spec, error)
        raise


def explain_kafka_failure(spec: KafkaSpec, error: SparkError) -> None:
    """Raise a clearer error in place of Spark's, if it is about Kafka."""
    if is_kafka_data_loss(error):
        raise StateError(
            f"Records of {spec.subscription[1]} were removed, or the topic was made anew, before they were read. "
            f"Spark says: {error.summary}\n",
            "To keep its rows and go on without those records, set failOnDataLoss => false until newer ones are "
            f"loaded. A compacted topic needs that for good. If the topic was made anew: {_FROM_ITS_START}",
        ) from None
    if is_unknown_kafka_topic(error):
        raise ConfigError(f"{spec.servers} has no topic {spec.subscription[1]}.", "Check its name.") from None
    if is_kafka_timeout(error):
        raise DataError(
            f"Kafka at {spec.servers} does not answer.",
            "Check `bootstrapServers` and the security options.",
            summary=f"Kafka at {spec.servers} does not answer.",
        ) from None


def _first_offsets(topic: Topic) -> tuple[dict[Partition, int], Ranges]:
    spec = topic.spec
    if not (partitions := topic.partitions()):
        return {}, {}
    asked = dict.fromkeys(partitions, spec.start) if isinstance(spec.start, int) else flat(spec.start)
    if unknown := asked.keys() - set(partitions):
        raise ConfigError(
            f"`startingOffsets` names the partition {'-'.join(min(unknown))}, which is not subscribed to."
        )
    starts = dict.fromkeys(partitions, EARLIEST) | {partition: at for partition, at in asked.items() if at >= 0}
    ranges = dict(topic.ranges_from(starts))
    if spec.start_time is not None:
        timely = topic.ranges_from(starts, f"unix_millis(timestamp) >= {spec.start_time}")
        ranges = {partition: (timely.get(partition, (end,))[0], end) for partition, (_, end) in ranges.items()}
    ranges |= {partition: (end, end) for partition, (_, end) in ranges.items() if asked.get(partition) == LATEST}
    starts |= {partition: first for partition, (first, _) in ranges.items()}
    # With the offset at which an empty partition will begin, a later loss can be noticed.
    for partition in [each for each, start in starts.items() if start == EARLIEST]:
        end = topic.end_of(partition)
        if end is not None and not (end and topic.records_in({partition: (EARLIEST, end)})):
            starts[partition] = end
    return starts, {partition: (first, end) for partition, (first, end) in ranges.items() if first < end}


def _new_offsets(topic: Topic, starts: dict[Partition, int]) -> tuple[dict[Partition, int], Ranges]:
    try:
        return starts, topic.ranges_from(starts or NO_SUCH_PARTITION)
    except SparkError as error:
        partitions = assigned(error)
    if (gone := starts.keys() - set(partitions)) and not topic.spec.may_lose_data:
        raise StateError(
            f"The partition {'-'.join(min(gone))} is gone, perhaps with records that were not read.",
            "To go on without it, set failOnDataLoss => false until newer records are loaded.",
        )
    starts = {partition: starts.get(partition, 0) for partition in partitions}
    return starts, topic.ranges_from(starts) if starts else {}


def _made_anew(topic: Topic, position: TopicPosition) -> str | None:
    """Return a partition whose record at the last offset that was read has another time now."""
    times, present = flat(position.last_times), flat(position.offsets)
    lasts = {part: (offset, offset + 1) for part, offset in flat(position.last_offsets).items() if part in present}
    found = topic.lenient.records_in(lasts)
    return next(("-".join(part) for part, now in found.items() if now.last_time != times[part]), None)


def _past_markers(topic: Topic, offsets: Mapping[Partition, int]) -> dict[Partition, int]:
    """Return the offsets that can be moved past transaction markers, each at its new place.

    A transaction ends with a marker, which has an offset and is no record. A position before it would look like a loss
    once retention has removed it. The first partition shows whether the topic has any, as each takes a query.
    """
    moved: dict[Partition, int] = {}
    for partition, offset in offsets.items():
        end = topic.end_of(partition) or offset
        newer = topic.records_in({partition: (offset, end)}) if end > offset else {}
        following = newer[partition].first if newer else end
        if following > offset:
            moved[partition] = following
        elif not moved:
            break
    return moved


def _position(topic: Topic, before: TopicPosition, offsets: Mapping[Partition, int], read: Ranges) -> TopicPosition:
    records, counts = topic.records_in(read), _counts(before)
    return TopicPosition(
        nested(offsets),
        nested({partition: start for partition, (start, _) in read.items()} | flat(before.first)),
        nested(counts | {part: counts.get(part, 0) + each.count for part, each in records.items()}),
        nested(flat(before.last_offsets) | {part: each.last for part, each in records.items()}),
        nested(flat(before.last_times) | {part: each.last_time for part, each in records.items()}),
        before.was_reset,
    )


def _counts(position: TopicPosition) -> dict[Partition, int]:
    """Return how many records were read from each partition.

    For a position from before records were counted, each offset is taken to have had one.
    """
    offsets = flat(position.offsets)
    spans = {partition: offsets.get(partition, first) - first for partition, first in flat(position.first).items()}
    return spans | flat(position.counts)


def _within_limit(ranges: Ranges, limit: int | None) -> Ranges:
    """Cut the ranges down to the rate limit. Each partition gets its share, and at least one offset, as in Spark."""
    total = sum(end - first for first, end in ranges.values())
    if limit is None or total <= limit:
        return ranges
    return {part: (first, first + max((end - first) * limit // total, 1)) for part, (first, end) in ranges.items()}
