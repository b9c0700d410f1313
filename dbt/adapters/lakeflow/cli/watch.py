"""Continuous mode: go through the models again and again, and update those that have new input."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice

from dbt_common.invocation import reset_invocation_id

from dbt.adapters.lakeflow.bridge.project import Model
from dbt.adapters.lakeflow.cli.status import Status
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.connections import Handle
from dbt.adapters.lakeflow.delta.table import create_schema
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import update_model

# In seconds. A model that reads only watched ones follows them at once, and is checked besides for others' writes.
_BETWEEN_CHECKS_OF_FOLLOWERS = 60
# One whose input cannot be told from the last would otherwise be rebuilt without pause.
_BETWEEN_VOLATILE_UPDATES = 600
_LONGEST_WAIT_AFTER_FAILURE = 300
# Idle updates are logged this often, as the log's copy of a record must stay younger than Delta's history.
_BETWEEN_LOGGED_IDLE_ROUNDS = 24 * 60 * 60


@dataclass
class _Watched:
    model: Model
    spec: ModelSpec
    upstream: set[str]
    handle: Handle
    post_hooks: list[str]
    # The hooks that have yet to run: the pre-hooks at first, and the post-hooks after a write.
    owed: list[str]
    due_at: float = 0
    failures: int = 0

    def run_hooks(self) -> None:
        while self.owed:
            self.handle.cursor().execute(self.owed[0])
            self.owed.pop(0)


class Watch:
    def __init__(self, models: Sequence[Model], interval: float, status: Status) -> None:
        self._models, self._interval, self._status = models, interval, status
        self._adapter = models[0].adapter
        self._watched: list[_Watched] = []
        self._stopping = threading.Event()

    def run(self, rounds: int | None) -> None:
        with ExitStack() as stack:
            self._prepare(stack)
            # Only now, as pyspark sets a handler of its own when it starts.
            stack.enter_context(self._stopping_on_signals())
            stack.enter_context(self._status.showing())
            idle_logged_until = 0.0
            for number in islice(count(), rounds):
                started = time.monotonic()
                if logs_idle := started >= idle_logged_until:
                    idle_logged_until = started + _BETWEEN_LOGGED_IDLE_ROUNDS
                self._round(logs_idle)
                is_last = number + 1 == rounds
                if is_last or self._stopping.wait(max(started + self._interval - time.monotonic(), 0)):
                    break

    def _prepare(self, stack: ExitStack) -> None:
        connections = self._adapter.connections
        stack.enter_context(self._adapter.connection_named("watch"))
        for model in self._models:
            spec, pre_hooks, post_hooks = model.rendered()
            create_schema(connections.spark, spec.table.schema)
            # What it sets must not reach other models.
            may_set = pre_hooks or post_hooks or model.spark_conf
            handle = connections.new_handle(model.name) if may_set else connections.handle
            stack.callback(handle.close)
            handle.spark.configure(model.spark_conf)
            self._watched.append(_Watched(model, spec, model.upstream, handle, post_hooks, pre_hooks))

    def _round(self, logs_idle: bool) -> None:
        """Each round with something to tell is an update of its own in the event log."""
        reset_invocation_id()
        observer, changed = self._adapter.observer, set[str]()
        run = observer.run("dbt-lakeflow watch", logs_idle)
        for watched in self._watched:
            is_due = logs_idle or time.monotonic() >= watched.due_at or not changed.isdisjoint(watched.upstream)
            if is_due and any(other.failures and other.model.name in watched.upstream for other in self._watched):
                # As in `dbt run`. It would join its new rows to what the other has left, and never come back for them.
                watched.due_at = 0
                self._status.waiting(watched.model.name)
            elif is_due and not self._stopping.is_set() and self._update(watched, run):
                changed.add(watched.model.name)
        self._status.warn(*observer.finish_round())

    def _update(self, watched: _Watched, run: Run) -> bool:
        """Whether it wrote."""
        name, spark, status = watched.model.name, watched.handle.spark, self._status
        status.checking(name)

        def say(message: str) -> None:
            status.warn(f"{name}: {message}")

        wrote = False
        try:
            watched.run_hooks()
            outcome = update_model(spark, watched.spec, run, say, say, should_stop=self._stopping.is_set)
            # A model with `full_refresh: true` is rebuilt by each run, and this is one run.
            watched.spec, wrote = replace(watched.spec, full_refresh=False), outcome.refresh != "no_op"
            watched.owed += watched.post_hooks if wrote else []
            watched.run_hooks()
        # As in dbt, whatever ends one model leaves the others running.
        except Exception as error:
            watched.failures += 1
            wait = min(max(self._interval, 1) * 2 ** min(watched.failures, 10), _LONGEST_WAIT_AFTER_FAILURE)
            watched.due_at = time.monotonic() + wait
            status.failed(name, str(error), wait)
            return wrote
        finally:
            spark.drop_temporary_views()
        watched.failures, watched.due_at = 0, time.monotonic() + self._rest(watched, outcome)
        status.done(name, outcome)
        return wrote

    def _rest(self, watched: _Watched, outcome: Outcome) -> float:
        # Each update adds to the event log, so one that reads it always has input.
        if outcome.is_volatile or watched.handle.event_log.sql in watched.spec.sql:
            return _BETWEEN_VOLATILE_UPDATES
        upstream = {str(other.spec.table) for other in self._watched if other.model.name in watched.upstream}
        follows = outcome.tables_read is not None and outcome.tables_read <= upstream
        return _BETWEEN_CHECKS_OF_FOLLOWERS if follows else 0

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            if self._stopping.is_set():
                # An update that is cut short is finished or undone by the next.
                raise KeyboardInterrupt
            self._stopping.set()
            self._status.stopping()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
