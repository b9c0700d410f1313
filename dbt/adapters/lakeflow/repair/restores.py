"""Go on from a RESTORE of a model's table: with the checkpoint of the restored version, and side tables to match."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import dropwhile

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause, Checkpoint, Correction, SideTable
from dbt.adapters.lakeflow.checkpoint.side_status import ERASURES, QUARANTINE, SEQUENCE_KEY
from dbt.adapters.lakeflow.checkpoint.stored_table import find_checkpoint
from dbt.adapters.lakeflow.delta.history import Commit
from dbt.adapters.lakeflow.delta.log import restore_target
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import FULL_REFRESH, SparkError, StateError
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.sql.row_hashes import hashed, row_hash
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.guard import allow_data_loss
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.recovery import recover
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import counted


@dataclass(frozen=True, kw_only=True)
class Resume(Plan):
    # With the restored version's checkpoint.
    context: Context
    version: int
    # By role, the side tables that have moved on, each with a query for the rows that it had.
    earlier: Mapping[str, tuple[TableName, str]]
    undone_updates: int

    def execute(self, transaction: Transaction) -> Outcome:
        context = self.context
        assert context.state is not None
        transaction.go_on_from(context)
        effects = [f"The next run reads the input of {counted(self.undone_updates, 'later update')} again."]
        for role, (table, rows) in self.earlier.items():
            try:
                outbox = transaction.outbox_of_query("outbox", rows)
            except SparkError:
                raise _cannot(context, f"its {role} no longer has its files of that time") from None
            transaction.enqueue_replacement(role, outbox, table if role == QUARANTINE else None)
            effects += [f"Its quarantine goes back to {counted(outbox.count, 'row')}."] if role == QUARANTINE else []
        context.approve(self.reason, effects)
        transaction.correction = Correction("reset", restored=None if context.model.changes else self.version)
        transaction.write_no_rows(context.state, Cause.RESET)
        return Outcome(self.refresh, "reset", self.reason)


def plan_resume(context: Context, restore: Commit) -> Resume:
    spark, stored, model = context.spark, context.stored, context.model
    last = stored.last_checkpoint
    assert last is not None and stored.description is not None
    table, version = Table(spark, model.table), _restored_version(context, restore)
    then = find_checkpoint(model.table, stored.description, dropwhile(lambda c: c.version > version, table.history()))
    checkpoint = then.checkpoint
    if checkpoint is None or checkpoint.kind != model.kind:
        raise _cannot(context, f"version {version} has no valid checkpoint")
    if _written_at(checkpoint, ERASURES) != _written_at(last, ERASURES):
        raise StateError(
            f"Version {version} has rows that were erased since, which the RESTORE has brought back. "
            "Nothing was changed.",
            "Restore a version after the last erasure.",
        )
    stages = (TableName(name) for stage in checkpoint.state.stage_tables for name in stage.names)
    if not all(Table(spark, name).describe() for name in stages):
        raise _cannot(context, "its state of that time is gone")
    recover(spark, model, replace(stored, checkpoint=last))
    earlier = {
        role: (TableName(side.name), _rows_then(context, role, side))
        for role, side in checkpoint.side_tables.items()
        if _written_at(checkpoint, role) != _written_at(last, role)
    }
    if QUARANTINE not in checkpoint.side_tables and (side := last.side_tables.get(QUARANTINE)):
        earlier[QUARANTINE] = TableName(side.name), f"SELECT * FROM {TableName(side.name).sql} WHERE false"
    resumed = replace(stored, checkpoint=checkpoint, foreign_write=then.foreign_write or stored.foreign_write)
    return Resume(
        refresh=Refresh.INCREMENTAL,
        reason=f"go on from its restored version {version}",
        technique="reset",
        context=replace(context, stored=resumed),
        version=version,
        earlier=earlier,
        undone_updates=last.sequence - checkpoint.sequence,
    )


def _restored_version(context: Context, restore: Commit) -> int:
    """Return the version whose rows the RESTORE has put back. One that was given as a time is checked by its rows."""
    spark, found, table = context.spark, context.stored.description, context.model.table
    assert found is not None
    given, time = restore_target(spark, found.location, restore.version)
    if given is not None:
        return int(given)
    commits = Table(spark, table).history()
    times = ", ".join(f"({c.version}, {literal(c.time)})" for c in commits if c.version < restore.version)
    (version,) = spark.row(
        f"SELECT max(version) FROM VALUES {times} AS commits(version, at) "
        f"WHERE timestamp(at) <= timestamp({literal(time or '')})"
    )
    if version is None or _digest(context, version) != _digest(context, restore.version):
        raise StateError("It cannot be told which version was restored.", "Restore it again, by its version.")
    return int(version)


def _digest(context: Context, version: int) -> tuple[object, ...]:
    rows = f"{context.model.table.sql} VERSION AS OF {version}"
    columns = context.spark.columns_of(f"SELECT * FROM {rows}")
    return context.spark.row(f"SELECT count(*), sum(decimal({row_hash(hashed(columns), columns, 'hash')})) FROM {rows}")


def _written_at(checkpoint: Checkpoint, role: str) -> tuple[str, int] | None:
    side = checkpoint.side_tables.get(role)
    return (side.identity, side.sequence) if side else None


def _rows_then(context: Context, role: str, side: SideTable) -> str:
    """Return a query for a side table as it was just before our first write after this one."""
    table = Table(context.spark, TableName(side.name))
    status = side_tables.read_status(context.spark, table.name)
    history = list(table.history()) if status else []
    later = [commit.version for commit in history if (commit.note(SEQUENCE_KEY) or 0) > side.sequence]
    if not later or not any(commit.note(SEQUENCE_KEY) == side.sequence for commit in history):
        raise _cannot(context, f"its {role} of that time is gone")
    is_edited = any(c.version > later[-1] and c.may_change_rows and c.note(SEQUENCE_KEY) is None for c in history)
    if is_edited and not context.model.allow_data_loss:
        raise StateError(
            f"Its {role} has been edited since, which going back would undo. Nothing was changed.",
            f"To go on all the same, {allow_data_loss(context.model.name)}.",
        )
    return f"SELECT * FROM {table.name.sql} VERSION AS OF {later[-1] - 1}"


def _cannot(context: Context, why: str) -> StateError:
    return StateError(
        f"It cannot go on from the restored version, as {why}. Nothing was changed.",
        f"Restore its latest version again. Or: {FULL_REFRESH} Or keep its rows, and take only the input that "
        f"comes from now on: `dbt-lakeflow reset --select {context.model.name} --to latest`.",
    )
