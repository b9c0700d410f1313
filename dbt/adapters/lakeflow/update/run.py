"""What the updates of one command share."""

from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.event_log.log import EventLog


@dataclass(frozen=True)
class Run:
    log: EventLog
    resolver: PathResolver
    # Whether an update with nothing to do gets events.
    logs_idle: bool = True
    # The last checkpoint of each model as its updates found it, and the commits that they have reported.
    found: list[tuple[ModelSpec, Checkpoint]] = field(default_factory=list)
    reported: list[Checkpoint] = field(default_factory=list)
