"""Continuous mode: go through the models again and again, and update those that have new input."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import click
from dbt_common.exceptions import DbtRuntimeError
from dbt_common.invocation import reset_invocation_id

from dbt.adapters.lakeflow.bridge.model import DbtModel
from dbt.adapters.lakeflow.bridge.nodes import validation_of
from dbt.adapters.lakeflow.bridge.project import SelectedModel, Unusable
from dbt.adapters.lakeflow.bridge.session import Session
from dbt.adapters.lakeflow.cli.each_model import selected_models
from dbt.adapters.lakeflow.cli.options import dbt_options
from dbt.adapters.lakeflow.cli.watch_display import Display
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.config.layout import read_spark_conf
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.delta.schemas import create_schema
from dbt.adapters.lakeflow.errors import LakeflowError
from dbt.adapters.lakeflow.event_log.flows import flow_lag
from dbt.adapters.lakeflow.materializations.models import update_model
from dbt.adapters.lakeflow.report.status import completed, read_status
from dbt.adapters.lakeflow.spark.local.workload import Workload
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import Listener

# In seconds. A model that reads only watched ones follows them at once, and is checked besides for others' writes.
_BETWEEN_CHECKS_OF_FOLLOWERS = 60
# One whose input cannot be told from the last would otherwise be rebuilt without pause.
_BETWEEN_VOLATILE_UPDATES = 600
_LONGEST_WAIT_AFTER_FAILURE = 300
_BETWEEN_CHECKS_OF_LAG = 60
# Idle updates are logged this often, as the log's copy of a checkpoint must stay younger than Delta's history.
_BETWEEN_LOGGED_IDLE_ROUNDS = 24 * 60 * 60


@dataclass
class _Watched:
    model: SelectedModel
    spec: ModelSpec
    upstream: set[str]
    session: Session
    post_hooks: list[str]
    # The hooks that have yet to run: the pre-hooks at first, and the post-hooks after a write.
    pending_hooks: list[str]
    # The config that its session has yet to be set up with. Its `sql_header` may read a table that is not built yet.
    pending_config: Config | None
    due_at: float = 0
    failures: int = 0
    # Whether the hooks were last told that it is behind.
    is_behind: bool = False

    def run_hooks(self) -> None:
        if self.pending_config is not None:
            self.session.set_up(self.pending_config)
            self.pending_config = None
        while self.pending_hooks:
            self.session.cursor().execute(self.pending_hooks[0])
            self.pending_hooks.pop(0)


class Watch:
    def __init__(self, models: Sequence[SelectedModel], interval: float, display: Display) -> None:
        self._models, self._interval, self._display = models, interval, display
        self._adapter = models[0].adapter
        self._watched: list[_Watched] = []
        self._stopping = threading.Event()
        self._lags_due_at = 0.0

    def run(self, rounds: int | None) -> None:
        with ExitStack() as stack:
            self._prepare(stack)
            # Only now, as pyspark sets a handler of its own when it starts.
            stack.enter_context(self._stopping_on_signals())
            stack.enter_context(self._display.showing())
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
            dbt_model = model.in_context()
            spec, config = _spec_to_watch(dbt_model), dbt_model.config
            pre_hooks, post_hooks = dbt_model.hooks("pre_hooks"), dbt_model.hooks("post_hooks")
            connections.session.with_event_log(dbt_model.context["compiled_code"])
            create_schema(connections.spark, spec.table.schema)
            connections.session.use_schema(connections.schema)
            # What it sets must not reach other models.
            may_set = pre_hooks or post_hooks or spec.header or read_spark_conf(config)
            session = connections.new_session(model.name) if may_set else connections.session
            stack.callback(session.close)
            self._watched.append(_Watched(model, spec, model.upstream, session, post_hooks, pre_hooks, config))

    def _round(self, logs_idle: bool) -> None:
        """Update the models that are due. A round with something to tell is an update of its own in the event log."""
        reset_invocation_id()
        observer, changed = self._adapter.invocation.observer, set[str]()
        run = observer.run("dbt-lakeflow watch", logs_idle)
        self._check_lags(run)
        for watched in self._watched:
            is_due = logs_idle or time.monotonic() >= watched.due_at or not changed.isdisjoint(watched.upstream)
            if is_due and any(other.failures and other.model.name in watched.upstream for other in self._watched):
                # As in `dbt run`. It would join its new rows to what the other has left, and never come back for them.
                watched.due_at = 0
                self._display.waiting(watched.model.name)
            elif is_due and not self._stopping.is_set() and self._update(watched, run):
                changed.add(watched.model.name)
        if any(watched.is_behind and watched.model.name in changed for watched in self._watched):
            self._lags_due_at = 0
        self._display.warn(*observer.finish_round())

    def _check_lags(self, run: Run) -> None:
        """Log an event for each model that has passed its `max_lag` since the last check, or has caught up."""
        limited = [watched for watched in self._watched if watched.spec.max_lag]
        if not limited or time.monotonic() < self._lags_due_at:
            return
        self._lags_due_at = time.monotonic() + _BETWEEN_CHECKS_OF_LAG
        names = {name for watched in limited for name in (watched.model.name, *watched.upstream)}
        read = {watched.model.name: watched for watched in self._watched if watched.model.name in names}
        spark = self._adapter.connections.spark
        try:
            own = [read_status(watched.session.spark, watched.spec, run) for watched in read.values()]
            upstream = {name: each.upstream for name, each in read.items()}
            between = {table for watched in limited for table in watched.model.builtin_upstream}
            statuses = completed(spark, run.log.table, own, upstream, between)
        except LakeflowError as error:
            self._display.warn(f"The models' lag could not be checked: {error}")
            return
        for status in statuses:
            watched = read[status.name]
            # This round is about to build one that is new.
            is_behind = status.is_behind and (status.is_built or watched.failures > 0)
            if is_behind != watched.is_behind:
                watched.is_behind = is_behind
                run.log.add(flow_lag(watched.spec.table, status.summary, is_behind, status.lag, status.max_lag))
                self._display.warn(f"{status.name}: {status.summary}")

    def _update(self, watched: _Watched, run: Run) -> bool:
        """Whether it wrote."""
        name, spark, display = watched.model.name, watched.session.spark, self._display
        display.checking(name)

        def say(message: str) -> None:
            display.warn(f"{name}: {message}")

        wrote = False
        try:
            watched.run_hooks()
            outcome = update_model(spark, watched.spec, run, Listener(say, say, self._stopping.is_set))
            # A model with `full_refresh: true` is rebuilt by each run, and this is one run.
            watched.spec, wrote = replace(watched.spec, full_refresh=False), outcome.refresh is not Refresh.NO_OP
            watched.pending_hooks += watched.post_hooks if wrote else []
            watched.run_hooks()
        # As in dbt, whatever ends one model leaves the others running.
        except Exception as error:
            watched.failures += 1
            wait = min(max(self._interval, 1) * 2 ** min(watched.failures, 10), _LONGEST_WAIT_AFTER_FAILURE)
            watched.due_at = time.monotonic() + wait
            display.failed(name, str(error), wait)
            return wrote
        finally:
            spark.drop_temporary_views()
            if spark.holds_functions:
                # The next statement opens a new session, which sees their edits.
                spark.close()
        watched.failures, watched.due_at = 0, time.monotonic() + self._rest(watched, outcome)
        display.done(name, outcome)
        return wrote

    def _rest(self, watched: _Watched, outcome: Outcome) -> float:
        # Each update adds to the event log, so one that reads it always has input.
        if outcome.is_volatile or watched.session.event_log.sql in watched.spec.sql:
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
            self._display.stopping()

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _spec_to_watch(model: DbtModel) -> ModelSpec:
    name = model.node["name"]
    try:
        spec = model.spec()
    except LakeflowError as error:
        raise Unusable(f"{name}: {error}") from None
    if validation_of(spec, model.context):
        raise Unusable(
            f"{name}: `validate_rows` or `lakeflow_validate` is set, so it would load nothing. "
            "Remove that, or exclude it."
        )
    if spec.copy and spec.copy.force:
        raise Unusable(f"{name}: `force` is set, so it would repeat its rows. Remove that, or exclude it.")
    return spec


@click.command()
@dbt_options
@click.option("--interval", type=click.FloatRange(0), default=5, show_default=True, help="Seconds between rounds.")
@click.option("--rounds", type=click.IntRange(1), help="Stop after this many.")
def watch(interval: float, rounds: int | None, **options: Any) -> None:
    """Keep updating whatever has new input, until Ctrl-C or SIGTERM."""
    Workload.is_open_ended = True
    models = selected_models(options, KINDS)
    try:
        Watch(models, interval, Display(models, interval)).run(rounds)
    except (LakeflowError, DbtRuntimeError) as error:
        raise Unusable(str(error)) from None
