"""What one step of a run leaves to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.sources.base import NewInput, Source, Unread


@dataclass(frozen=True)
class Backlog:
    """The input that rate limits have left for the run's next step."""

    # By the key of its stream, each source as the next step must read it.
    sources: Mapping[str, Source] = field(default_factory=dict)
    unread: Sequence[Unread] = ()

    @classmethod
    def of(cls, inputs: Mapping[Stream, NewInput]) -> "Backlog":
        sources = {stream.key: new.remainder for stream, new in inputs.items()}
        return cls(sources, [new.unread for new in inputs.values() if new.unread])

    def __bool__(self) -> bool:
        return bool(self.unread)

    @property
    def metrics(self) -> dict[str, int]:
        """Its size, under Lakeflow's names."""
        return {
            "backlog_files": sum(each.files for each in self.unread),
            "backlog_bytes": sum(each.bytes for each in self.unread),
            "backlog_records": sum(each.records for each in self.unread),
        }

    def __str__(self) -> str:
        counts = {"Files": self.metrics["backlog_files"], "Records": self.metrics["backlog_records"]}
        return " ".join(f"{name} to go: {count:,}." for name, count in counts.items() if count)
