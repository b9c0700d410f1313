"""The steps that every update of a table takes: recover, plan, execute, apply the side writes, tidy and report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta import maintenance
from dbt.adapters.lakeflow.errors import Cancelled, ConnectionLost, EngineError, LakeflowError, SparkError, Superseded
from dbt.adapters.lakeflow.sources.backlog import Backlog
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import is_conflict
from dbt.adapters.lakeflow.spark.waits import growing_waits
from dbt.adapters.lakeflow.update import reporting
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import store_constraints
from dbt.adapters.lakeflow.update.guard import guard_rebuild
from dbt.adapters.lakeflow.update.idleness import idle_fingerprint
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.plan import Plan, Planner
from dbt.adapters.lakeflow.update.rebuild import reason_to_rebuild
from dbt.adapters.lakeflow.update.recovery import recover
from dbt.adapters.lakeflow.update.run import Declined, Run
from dbt.adapters.lakeflow.update.tidying import tidy
from dbt.adapters.lakeflow.update.transaction import Transaction

_RETRIES_AGAINST_OTHER_WRITERS = 5


@dataclass(frozen=True)
class Listener:
    """Where an update's messages go, and who may stop it between the steps of a backlog."""

    warn: Callable[[str], None]
    tell: Callable[[str], None]
    should_stop: Callable[[], bool] = lambda: False


def update_table(
    spark: Spark, model: ModelSpec, run: Run, planner: Planner, listener: Listener, stored: StoredTable | None = None
) -> Outcome:
    """Update one table, in as many steps as its rate limits make necessary. Each step is one commit.

    `stored` is the table, if it has just been read.
    """
    total, previous = Outcome.idle(""), None
    for number in count(1):
        step = _Step(spark, model, run, planner, previous, stored if number == 1 else None).run_and_report()
        total = total.then(step.outcome)
        for warning in step.transaction.context.messages.warnings:
            listener.warn(warning)
        for remark in step.transaction.context.messages.remarks:
            listener.tell(remark)
        if step.transaction.checkpoint and step.transaction.checkpoint.cause.only_prepares:
            previous = None
            continue
        if not step.plan.backlog or model.sample_run or listener.should_stop():
            break
        listener.tell(f"Step {number}, {step.outcome}. {step.plan.backlog}".strip())
        model, previous = replace(model, full_refresh=False), step
    return total


def prepare(spark: Spark, model: ModelSpec, run: Run, stored: StoredTable) -> Context:
    """Recover, decide whether the table must be rebuilt, and guard a rebuild against the loss of rows."""
    stored = recover(spark, model, stored)
    rebuild = reason_to_rebuild(model, stored, partial(spark.has_rows, f"SELECT 1 FROM {model.table.sql}"))
    losses = guard_rebuild(spark, run, model, stored) if rebuild else None
    context = Context(spark, model, run, stored, rebuild, losses)
    maintenance.warn_of_location(model.layout, stored.description, context.warn)
    return context


def begin(context: Context, plan: Plan) -> Transaction:
    """Give the table its model's constraints, and open the transaction for a plan."""
    is_settled = plan.follows_only_tables and not plan.backlog
    settled_as = idle_fingerprint(context.spark, context.model, plan.columns) if is_settled else None
    return Transaction(context, bool(plan.backlog), store_constraints(context, plan.columns), settled_as)


@dataclass(frozen=True)
class _Done:
    plan: Plan
    transaction: Transaction
    outcome: Outcome


class _Step:
    """One step of an update, tried again from recovery if it loses its connection or a race."""

    def __init__(
        self,
        spark: Spark,
        model: ModelSpec,
        run: Run,
        planner: Planner,
        previous: _Done | None,
        stored: StoredTable | None,
    ) -> None:
        self._spark, self._model, self._run, self._planner, self._previous = spark, model, run, planner, previous
        self._just_read = stored
        self._attempts: set[str] = set()
        # That of the latest attempt.
        self._transaction: Transaction | None = None
        # Once it is set, a retry only finishes what follows the commit.
        self._done: _Done | None = None

    def run_and_report(self) -> _Done:
        model, log, started = self._model, self._run.log, time.monotonic()
        try:
            with self._spark.updating(model.table):
                done = self._with_retries()
        except LakeflowError as error:
            # A repair that is refused has not made the model fail.
            if self._run.approve is None or (self._transaction and self._transaction.is_sent):
                log.define(reporting.definition(model, ()))
                log.add(reporting.failure(model, self._transaction, error, time.monotonic() - started))
            raise
        outcome = done.plan.review(done.transaction, done.outcome)
        outcome = replace(outcome, counts=replace(outcome.counts, checks=done.transaction.checks))
        reporting.report(done.plan, done.transaction, outcome, time.monotonic() - started)
        checkpoint = done.transaction.checkpoint or done.transaction.context.stored.checkpoint
        outcome = replace(outcome, tables_read=_only_tables(checkpoint), is_volatile=done.plan.is_volatile)
        return replace(done, outcome=outcome)

    def _with_retries(self) -> _Done:
        after_losses, after_races = growing_waits(self._spark.retries), growing_waits(_RETRIES_AGAINST_OTHER_WRITERS)
        while True:
            try:
                return self._try()
            except (ConnectionLost, Superseded, SparkError) as error:
                if isinstance(error, SparkError) and not is_conflict(error):
                    raise
                if (wait := next(after_losses if isinstance(error, ConnectionLost) else after_races, None)) is None:
                    raise
                time.sleep(wait)
                self._spark.invalidate()

    def _try(self) -> _Done:
        stored, self._just_read = self._just_read or self._read_table(), None
        if self._done is None:
            self._done = self._attempt(stored)
            with self._spark.sized(self._done.plan.sizing):
                self._done.transaction.apply_side_writes()
        else:
            recover(self._spark, self._model, stored)
        with self._spark.sized(self._done.transaction.context.sizing_of_own_tables):
            tidy(self._done.transaction)
        return self._done

    def _attempt(self, stored: StoredTable) -> _Done:
        model, transaction = self._model, None
        if (last := stored.last_checkpoint) is not None:
            self._run.found.append((model, last))
            if model.copy and last.attempt in self._attempts:
                # It landed after its connection was lost, and must not be forced in again.
                model = self._model = replace(model, copy=replace(model.copy, force=False))
        try:
            context = prepare(self._spark, model, self._run, stored)
            context = replace(context, backlog=self._take_backlog(context.stored))
            self._attempts.add(context.id)
            plan = self._planner(context)
            transaction = self._transaction = begin(context, plan)
            with self._spark.sized(plan.sizing):
                return _Done(plan, transaction, plan.execute(transaction))
        except (Cancelled, ConnectionLost, EngineError):
            raise
        except Declined:
            if transaction is not None:
                transaction.roll_back()
            raise
        except LakeflowError as error:
            if transaction is not None and (not transaction.is_sent or isinstance(error, Superseded)):
                transaction.roll_back()
            # A run that got there first may have removed or replaced what this one was reading.
            if not isinstance(error, Superseded) and self._read_table().sequence != stored.sequence:
                raise Superseded(f"Another run updated {model.table} first.", "Run the model again.") from error
            raise

    def _take_backlog(self, stored: StoredTable) -> Backlog:
        """Return the previous step's backlog, once, and only if no other run has loaded anything since."""
        previous, self._previous = self._previous, None
        if previous is None or stored.checkpoint is None:
            return Backlog()
        left_at = previous.transaction.checkpoint or previous.transaction.context.stored.checkpoint
        return previous.plan.backlog if left_at and left_at.attempt == stored.checkpoint.attempt else Backlog()

    def _read_table(self) -> StoredTable:
        return self._run.log.stored_table(self._spark, self._model.table)


def _only_tables(checkpoint: Checkpoint | None) -> frozenset[str] | None:
    """Return the tables that the model reads, if it reads nothing else."""
    if checkpoint is None or not checkpoint.state.positions:
        return None
    tables = frozenset(checkpoint.state.table_positions)
    return tables if len(tables) == len(checkpoint.state.positions) else None
