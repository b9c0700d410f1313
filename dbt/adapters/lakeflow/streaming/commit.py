"""What a micro-batch adds to its commit, and what an update does when there is no new input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import RowHashes
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.expectations.quarantine import ensure_quarantine
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.sources.files.ledger import LEDGER_FIELDS, origin_of
from dbt.adapters.lakeflow.sources.files.source import NewFiles
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import timestamp
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch
from dbt.adapters.lakeflow.streaming.stateful import watermark_of
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.samples import refuse_sample_inputs
from dbt.adapters.lakeflow.update.transaction import Transaction


def state_after(
    transaction: Transaction,
    batch: MicroBatch,
    counts: Counts,
    hashes: RowHashes | None = None,
    has_all_input: bool = False,
) -> ModelState:
    """Make the last checks before the commit, enqueue the ledger's rows, and return the state to commit.

    `counts` are those of the rules, and `hashes` those of the rows of a batch that is traced. With
    `has_all_input`, the commit replaces all stored rows, so an edit reaches them too.
    """
    context = transaction.context
    refuse_sample_inputs(context.spark, context.model)
    _enqueue_ledger(transaction, batch, hashes)
    read = Counts(late=batch.late, duplicates=batch.duplicates)
    for new in batch.inputs.values():
        read = read.plus(new.counts)
        new.confirm(context.spark)
    if context.is_edited and context.reader is None and not has_all_input:
        context.warn(
            "Its SQL or rules were edited. The edit applies to new input only; `dbt-lakeflow restate` applies it to "
            "stored rows, and --full-refresh to all."
        )
    return ModelState(context.model.data_hash, read.plus(counts), dict(batch.positions), batch.state)


@dataclass(frozen=True, kw_only=True)
class NoNewInput(Plan):
    """It writes no rows, but may have a quarantine to create, or positions to record."""

    batch: MicroBatch
    rows: TypedRows

    @classmethod
    def of(cls, batch: MicroBatch, rows: TypedRows, columns: Sequence[Column]) -> "NoNewInput":
        return cls(
            refresh=Refresh.NO_OP,
            reason=batch.summary,
            columns=columns,
            backlog=batch.backlog,
            follows_only_tables=batch.follows_only_tables,
            batch=batch,
            rows=rows,
        )

    def execute(self, transaction: Transaction) -> Outcome:
        context, batch = transaction.context, self.batch
        ensure_quarantine(transaction, self.rows)
        if context.state is not None and needs_checkpoint(context.stored, batch, context.clock):
            if any(new.entries({}) for new in batch.files):
                _enqueue_ledger(transaction, batch, None)
            state = replace(context.state, positions=dict(batch.positions), flows=batch.state)
            transaction.write_no_rows(state, Cause.POSITION)
        return Outcome.idle(self.reason)


def needs_checkpoint(stored: StoredTable, batch: MicroBatch, clock: int) -> bool:
    """Whether a micro-batch with no rows has something that must be remembered."""
    # Recovery may have written off a lost quarantine, or found a source renamed.
    if stored.checkpoint is None or stored.checkpoint != stored.last_checkpoint:
        return True
    before, now = stored.checkpoint.state.flows, batch.state
    has_other_flows = (before.streams, before.backfills) != (now.streams, now.backfills)
    return has_other_flows or any(new.must_be_recorded(clock) for new in batch.inputs.values())


def batch_notes(context: Context, batch: MicroBatch) -> list[str]:
    """Return what `explain` says of the rules, the state and the edits of a model that has new input."""
    notes, rules = [], (*context.model.rules, *context.model.checks)
    if rules:
        notes.append(f"Rules: {', '.join(f'{rule.name} ({rule.action})' for rule in rules)}")
    for state in batch.state.stateful:
        if state.tables:
            reached = watermark_of(state.watermarks)
            # Python's dates end sooner than Spark's.
            at = "not set yet" if reached is None else context.spark.row(f"SELECT string({timestamp(reached)})")[0]
            rows = sum(table.rows for table in state.tables.values())
            notes.append(f"Its watermark is {at}, and its state holds {rows:,} rows")
    return notes


def _enqueue_ledger(transaction: Transaction, batch: MicroBatch, hashes: RowHashes | None) -> None:
    if not batch.files:
        return
    context, rows, linked = transaction.context, [], set[str]()
    for stream, new in batch.inputs.items():
        if not isinstance(new, NewFiles):
            continue
        traced = new.read.files if hashes and stream in batch.traced_streams else ()
        origins = {file: origin_of(new.spec, file, context.sequence) for file in traced}
        for entry in new.entries(origins):
            rows.append(entry.row(new.spec))
            # Two flows may read one file, whose hashes are listed once.
            if entry.origin and entry.origin == origins.get(entry.file) and entry.origin not in linked:
                rows[-1]["path"] = new.spec.path(entry.file.name)
                linked.add(entry.origin)
        context.tell(*new.remarks)
    fields = f"{LEDGER_FIELDS}, path: string" if hashes else LEDGER_FIELDS
    transaction.enqueue(LEDGER, replace(transaction.outbox_of_rows("files", rows, fields), hashes=hashes))
