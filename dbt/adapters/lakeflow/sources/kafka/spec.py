"""A call of `read_kafka`, validated."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.sql.extensions.forms import KafkaCall

# By topic, and then by the partition's number as text.
Offsets = dict[str, dict[str, int]]
EARLIEST, LATEST = -2, -1

_SERVERS = "kafka.bootstrap.servers"
_SUBSCRIPTIONS = ("subscribe", "subscribePattern", "assign")
_FOR_SPARK = ("includeHeaders", "minPartitions", "groupIdPrefix", "kafkaConsumer.pollTimeoutMs", "failOnDataLoss")
_OPTIONS = (
    *("bootstrapServers", *_SUBSCRIPTIONS, "startingOffsets", "startingTimestamp", "maxOffsetsPerTrigger"),
    *_FOR_SPARK,
)
_DEFAULTS = {
    # Or the records of aborted transactions would be loaded.
    "kafka.isolation.level": "read_committed",
    # Spark would otherwise wait four minutes for a broker that is down.
    "fetchOffset.numRetries": "1",
    "kafka.request.timeout.ms": "15000",
    "kafka.default.api.timeout.ms": "15000",
}
_SECRET = re.compile(r"password|secret|jaas|token|\.key$|credential", re.IGNORECASE)
_QUOTED_SECRET = re.compile(r"""(?:password|secret)\s*=\s*(["'])(.+?)\1""", re.IGNORECASE)


@dataclass(frozen=True)
class KafkaSpec:
    servers: str
    # One of Spark's three options, with its value.
    subscription: tuple[str, str]
    # The rest of what Spark is given, secrets included.
    options: Mapping[str, str] = field(repr=False)
    # Where its first update begins: for all partitions, for each, or at a time in milliseconds.
    start: int | Offsets = EARLIEST
    start_time: int | None = None
    max_offsets: int | None = None
    may_lose_data: bool = False

    @property
    def declared(self) -> str:
        """The source's name. Brokers come and go, so only its topics tell one stream from another."""
        return f"kafka:{self.subscription[1]}"

    @property
    def secrets(self) -> list[str]:
        """The texts to conceal.

        They are whole values, and the quoted parts of a JAAS line, which Kafka's errors may repeat on their own.
        """
        whole = [value for key, value in self.options.items() if _SECRET.search(key) and value]
        return [*whole, *(found[2] for value in whole for found in _QUOTED_SECRET.finditer(value))]


def read_kafka_spec(call: KafkaCall, resolver: PathResolver) -> KafkaSpec:
    proper_names = {option.lower(): option for option in _OPTIONS} | {_SERVERS: "bootstrapServers"}
    given = {proper_names.get(key.lower(), key): value for key, value in call.options}
    for key in given:
        if key not in _OPTIONS and not key.startswith("kafka."):
            raise ConfigError(f"`{key}` is not an option of read_kafka().", choose_from(key, (*_OPTIONS, "kafka.*")))
    subscriptions = [key for key in _SUBSCRIPTIONS if given.get(key)]
    if not given.get("bootstrapServers") or len(subscriptions) != 1:
        raise ConfigError(
            f"read_kafka() needs `bootstrapServers`, and one of {', '.join(_SUBSCRIPTIONS)}.",
            "For example: read_kafka(bootstrapServers => 'broker:9092', subscribe => 'orders').",
        )
    servers, (way,) = given["bootstrapServers"], subscriptions
    topics = ",".join(sorted(map(str.strip, given[way].split(",")))) if way == "subscribe" else given[way]
    options = {**_DEFAULTS, **resolver.kafka.get(servers, {}), _SERVERS: servers}
    options |= {key: value for key, value in given.items() if key in _FOR_SPARK or key.startswith("kafka.")}
    return KafkaSpec(
        servers,
        (way, topics),
        options,
        _start(given.get("startingOffsets", "earliest")),
        values.count(given, "startingTimestamp", least=0),
        values.count(given, "maxOffsetsPerTrigger"),
        not values.flag(given, "failOnDataLoss", True),
    )


def _start(text: str) -> int | Offsets:
    if text.lower() in ("earliest", "latest"):
        return EARLIEST if text.lower() == "earliest" else LATEST
    try:
        return {topic: {str(int(n)): int(at) for n, at in each.items()} for topic, each in json.loads(text).items()}
    except (ValueError, AttributeError, TypeError):
        raise ConfigError(
            f"`startingOffsets` cannot be '{text}'.",
            """Use 'earliest', 'latest', or JSON such as {"orders": {"0": 23}}.""",
        ) from None
