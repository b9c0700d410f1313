"""What the updates of one command share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.event_log.log import EventLog


class Declined(Exception):
    """A repair was shown, and is not to be made."""


@dataclass(frozen=True)
class Run:
    log: EventLog
    resolver: PathResolver
    # Whether an update with nothing to do gets events.
    logs_idle: bool = True
    # Whether it takes erased rows out of the models downstream, so that no log may get their values.
    is_erasing: bool = False
    # Of a repair: it is told what the repair is and what that would change, before the commit, and may raise Declined.
    approve: Callable[[str, Sequence[str]], None] | None = None
    # The last checkpoint of each model as its updates found it, and the commits that they have reported.
    found: list[tuple[ModelSpec, Checkpoint]] = field(default_factory=list)
    reported: list[Checkpoint] = field(default_factory=list)
