"""Follow a dbt command from its first model to its end, so that the event log misses none of it."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from textwrap import dedent
from typing import Any

from dbt.flags import get_flags
from dbt_common.events.event_manager_client import add_callback_to_manager
from dbt_common.invocation import get_invocation_id

from dbt.adapters.lakeflow.bridge.messages import last_errors, warn
from dbt.adapters.lakeflow.bridge.nodes import table_of
from dbt.adapters.lakeflow.config.profile.hooks import read_hooks
from dbt.adapters.lakeflow.connections import LakeflowConnectionManager
from dbt.adapters.lakeflow.event_log.event import Event
from dbt.adapters.lakeflow.event_log.flows import flow_failure
from dbt.adapters.lakeflow.event_log.hooks import Hooks
from dbt.adapters.lakeflow.event_log.log import BUILT_AS, EventLog
from dbt.adapters.lakeflow.repair.unreported import log_unreported_commits
from dbt.adapters.lakeflow.update.run import Run

_BUILDING_COMMANDS = ("run", "build", "seed", "snapshot", "retry")


class DbtError(Exception):
    """An error that dbt reported as text."""

    def __init__(self, text: str) -> None:
        # Its first lines only say what kind of error it is, and where.
        super().__init__(dedent(re.sub(r"\A(\s*\w+ Error( in .*)?\n)+", "", text)).strip())


class Observer:
    # dbt makes an observer for each command, and `erase` runs several.
    is_erasing = False

    @classmethod
    @contextmanager
    def erasing(cls) -> Iterator[None]:
        """Mark the runs that begin inside as those of an erasure."""
        cls.is_erasing = True
        try:
            yield
        finally:
            cls.is_erasing = False

    def __init__(self, config: Any, connections: LakeflowConnectionManager) -> None:
        self._config = config
        self._connections = connections
        self._lock = threading.Lock()
        self._run: Run | None = None
        self._cancelled = False
        self._failed_tests: list[str] = []
        # A macro never learns that its model failed or was skipped. dbt drops the callback with the next command.
        add_callback_to_manager(self._on_event)

    def run(self, command: str | None = None, logs_idle: bool = True) -> Run:
        """Return the command's run, which the first call begins."""
        with self._lock:
            if self._run is None:
                credentials, resolver = self._config.credentials, self._connections.resolver
                hooks = Hooks(read_hooks(credentials.event_hooks), resolver.project_folder)
                project, command = self._config.project_name, command or f"dbt {_command()}"
                log = EventLog(self._connections.event_log, project, get_invocation_id(), command, hooks)
                self._run = Run(log, resolver, logs_idle, Observer.is_erasing)
            return self._run

    def cancel(self) -> None:
        """Mark the run as cancelled, unless a model has failed: dbt also cancels what is running under --fail-fast."""
        self._cancelled = self._run is None or "FAILED" not in self._run.log.statuses.values()

    def finish(self) -> None:
        """End the run, and write its event log.

        Call it while an error that ends the command is still on its way up, and with a connection named.
        """
        fatal = sys.exc_info()[1] if self._connections.was_opened and _command() in _BUILDING_COMMANDS else None
        if run := self.run() if fatal else self._run:
            self._close(run, fatal, warn)
        self._run, self._connections.was_opened = None, False
        last_errors.clear()

    def finish_round(self) -> list[str]:
        """End one round of `watch`, and return the warnings, which that command shows itself."""
        run, self._run, warnings = self.run(), None, list[str]()
        self._close(run, None, warnings.append)
        return warnings

    def _close(self, run: Run, fatal: BaseException | None, warn: Callable[[str], None]) -> None:
        self._connections.cache.invalidate()
        logged: set[str] = set()
        # Another wait for an engine that has just failed to answer would only delay the alert.
        if run.log.pending and not self._connections.is_unreachable:
            with _only_warning("The event log was not checked for runs that were cut short.", warn):
                logged = log_unreported_commits(self._connections.spark, run)
        cancelled = self._cancelled or isinstance(fatal, KeyboardInterrupt)
        cause = str(fatal or "") or (self._failed_tests and f"Tests failed: {', '.join(self._failed_tests)}")
        for warning in run.log.end(cancelled, _reported(cause) if cause and not cancelled else None):
            warn(warning)
        if run.log.pending and not self._connections.is_unreachable:
            with _only_warning("The event log was not written, which does not affect the models.", warn):
                run.log.flush(self._connections.spark, but=logged)

    def _on_event(self, event: Any) -> None:
        if event.info.name != "NodeFinished" or _command() not in _BUILDING_COMMANDS:
            return
        node, result = event.data.node_info, event.data.run_result
        if node.resource_type in ("test", "unit_test") and result.status in ("fail", "error"):
            self._failed_tests.append(node.node_name)
        if node.resource_type not in ("model", "seed", "snapshot") or node.materialized == "ephemeral":
            return
        log = self.run().log
        table = table_of({key: getattr(node.node_relation, key) for key in ("database", "schema", "alias")})
        told, timed = log.statuses.get(table), {"duration_seconds": round(result.execution_time, 3)}
        if result.status == "skipped":
            log.add(Event("flow_progress", "Skipped, as something before it failed", {"status": "SKIPPED"}, table))
        elif result.status != "success" and told != "FAILED":
            log.add(flow_failure(table, _reported(result.message), timed))
        elif told is None:
            log.add(Event("flow_progress", BUILT_AS + node.materialized, {"status": "COMPLETED", **timed}, table))


def _reported(text: str) -> BaseException:
    """Return the adapter's own error if that is what dbt has reported, or else a DbtError."""
    own = (error for error in [*last_errors.values()] if error.cause.partition("\n")[0] in text)
    return next(own, None) or DbtError(text)


@contextmanager
def _only_warning(consequence: str, warn: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"{consequence} {error}")


def _command() -> str:
    return str(getattr(get_flags(), "WHICH", ""))
