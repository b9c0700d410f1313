"""Rename a model's columns in place: in its table, its quarantine and its journal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.side_status import JOURNAL, QUARANTINE
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.ddl import MAPPING, is_mapped, set_properties
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sources.delta.source import NewCommits
from dbt.adapters.lakeflow.sql.names import Column, by_name, renamed
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.row_hashes import Renames
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, require_fitting_state
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.transaction import Transaction


@dataclass(frozen=True, kw_only=True)
class RenameColumns(Plan):
    """Each table is renamed on its own, and the commit comes last, so the next run finishes what a killed one began."""

    renames: Renames

    def execute(self, transaction: Transaction) -> Outcome:
        context = transaction.context
        spark, model = context.spark, context.model
        assert context.state is not None
        # Delta refuses to rename a column that a constraint names. The next update gives the table the new ones.
        if lacking := constraints.lacking(model.constraints, context.stored.properties):
            constraints.store(spark, model.table, [each for each in model.constraints if each not in lacking])
        for name in filter(None, (context.side_table(QUARANTINE), context.side_table(JOURNAL), model.table)):
            _rename(Table(spark, name), self.renames)
        transaction.renames = [*context.renames, *self.renames]
        transaction.write_no_rows(context.state, Cause.RENAME)
        context.messages.warnings.clear()
        context.tell(f"Renamed {_listed(self.renames)}.")
        return Outcome.idle(self.reason)


def declared_renames(context: Context) -> Plan | None:
    """Plan the renames that `renamed_from` asks for, and that are not yet done."""
    plan = _plan(context, ((old, new) for new, old in context.model.former_columns.items()))
    if plan:
        require_fitting_state(context)
    return plan


def inherited_renames(context: Context, batch: MicroBatch, columns: Sequence[Column]) -> Plan | None:
    """Plan the renames of a streamed table's columns that the query passes on under their new names, as `*` does."""
    pairs = list[tuple[str, str]]()
    for new in batch.inputs.values():
        if isinstance(new, NewCommits):
            olds = [old for old, _ in new.renames]
            pairs += zip(olds, renamed(olds, new.renames), strict=True)
    given = by_name(columns)
    return _plan(context, ((old, new) for old, new in pairs if new.lower() in given and old.lower() not in given))


def refuse_former_names(context: Context, columns: Sequence[Column]) -> None:
    """Stop a query that has gone back to a column's old name, which would leave its values in two columns."""
    stored, given = by_name(context.stored_columns), by_name(columns)
    for place, (old, _) in enumerate(context.renames):
        (now,) = renamed([old], context.renames[place:])
        if old.lower() in given.keys() - stored.keys() and now.lower() in stored.keys() - given.keys():
            raise ConfigError(
                f"Its column `{old}` was renamed to `{now}`, and the query has the old name again.",
                f"To rename it back, give `{old}` the setting `renamed_from: {now}`. "
                f"If it is another column, also select `null as {now}` for one update.",
            )


def _plan(context: Context, pairs: Iterable[tuple[str, str]]) -> Plan | None:
    stored = by_name(context.stored_columns) if context.last else {}
    # A run that was killed before its commit has left the column under its new name, with the rename not yet on record.
    due = [
        (old, new)
        for old, new in dict.fromkeys(pairs)
        if (old.lower() in stored) != (new.lower() in stored)
        and (old.lower() in stored or _was_cut_short(context, old, new))
    ]
    if not due:
        return None
    return RenameColumns(
        refresh=Refresh.INCREMENTAL, reason=f"first rename {_listed(due)}", technique="rename", renames=due
    )


def _was_cut_short(context: Context, old: str, new: str) -> bool:
    commit, found = context.stored.commit, context.stored.description
    if commit is None or found is None or commit.version == context.stored.version or (old, new) in context.renames:
        return False
    entries = Table(context.spark, context.model.table).log(found.location, commit.version + 1, context.stored.version)
    return any(entry.rename and entry.rename[1].lower() == new.lower() for entry in entries or ())


def _rename(table: Table, renames: Renames) -> None:
    spark = table.spark
    present = by_name(spark.columns_of(f"SELECT * FROM {table.name.sql}"))
    for old, new in renames:
        if old.lower() in present and new.lower() not in present:
            if not is_mapped(table.properties()):
                set_properties(spark, table.name, {MAPPING: "name"}, {})
            spark.execute(f"ALTER TABLE {table.name.sql} RENAME COLUMN {identifier(old)} TO {identifier(new)}")


def _listed(renames: Renames) -> str:
    return ", ".join(f"the column `{old}` to `{new}`" for old, new in renames)
