"""A correction of one model, worked out and stored: the held rows that go, and the fresh ones that come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause, Correction
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.outbox import Outbox
from dbt.adapters.lakeflow.checkpoint.quarantine import ROW_ID
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.delta.partitions import refuse_empty_partitions
from dbt.adapters.lakeflow.delta.skipping import ranges_of
from dbt.adapters.lakeflow.expectations.checks import check_changed, stored_rows_after
from dbt.adapters.lakeflow.expectations.enforcement import Evaluated, store_evaluated, stored_once
from dbt.adapters.lakeflow.expectations.held_keys import keys_in_update
from dbt.adapters.lakeflow.expectations.keys import Keys
from dbt.adapters.lakeflow.expectations.quarantine import enqueue_quarantine_change
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes
from dbt.adapters.lakeflow.ivm.rows import copies_of, merge_change, netted
from dbt.adapters.lakeflow.materializations.append import append
from dbt.adapters.lakeflow.materializations.corrections.erasures import FOR_NEW_INPUT, Erasures
from dbt.adapters.lakeflow.materializations.corrections.first_rows import FirstRows
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.materializations.corrections.refolding import compacted_away, refold, refuse_inexact_fold
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch
from dbt.adapters.lakeflow.update.contract import within_constraints
from dbt.adapters.lakeflow.update.outcome import RowChanges
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import counted


def store_fresh(
    transaction: Transaction,
    holdings: Holdings,
    incoming: str,
    gone: str,
    is_traced: bool,
    is_erased: str = "false",
    corrected: Sequence[str] = (),
) -> Evaluated:
    """Evaluate the rules on the rows that come, as the held ones in `gone` go.

    Erased ones stay out, and so do those for which `is_erased` holds. `corrected` is as for `FirstRows`.
    """
    context, erasures = holdings.context, Erasures.of(holdings.context)
    erased = None
    if erasures.table:
        is_erased = f"({is_erased} OR {erasures.covers(holdings.incoming_columns, FOR_NEW_INPUT)})"
        erased = context.spark.count(f"SELECT 1 FROM {subquery(incoming)} WHERE {is_erased}")
        incoming = f"SELECT * FROM {subquery(incoming)} WHERE NOT {is_erased}"
    rows = TypedRows(incoming, holdings.rows.columns)
    if is_traced:
        rows = rows.with_hashes(holdings.columns, holdings.journal.new.event_columns if holdings.journal else ())
    keys = None
    if context.model.has_keys:
        rows = replace(rows, query=stored_once(transaction, rows.query))
        keys = _keys(FirstRows(holdings, holdings.kept_among(gone), corrected), rows)
    query, is_folded = holdings.with_actions(rows.query, keys), bool(holdings.journal and holdings.journal.folded_below)
    fresh = store_evaluated(transaction, query, rows.columns, is_folded, rows.hashed)
    return replace(fresh, counts=replace(fresh.counts, erased=erased or None))


def _keys(first: FirstRows, rows: TypedRows) -> Keys:
    """A row that goes frees its key. If it comes again, it is still the first to have arrived."""
    context, columns, gone = first.holdings.context, first.holdings.columns, first.stored
    left = stored_rows_after(context, netted(Changes(f"SELECT *, -1 FROM ({gone})"), columns), columns)
    return keys_in_update(context, rows, left, first.likeness(rows.columns))


@dataclass(frozen=True)
class Change:
    holdings: Holdings
    # A query over a stored table.
    gone: str
    fresh: Evaluated | None
    # What the table or the journal loses and gains, with weights. A row that goes and comes is not in it.
    net: Outbox
    removed: int
    added: int
    # Of the rows that go, how many are not in the quarantine, and how many are.
    kept_gone: int
    quarantined_gone: int

    @classmethod
    def of(
        cls,
        transaction: Transaction,
        holdings: Holdings,
        gone: str,
        fresh: Evaluated | None = None,
        remaining: Callable[[], MicroBatch] | None = None,
    ) -> "Change":
        """Work a change out. `remaining` reads the input as it is afterwards, which a compacted journal may need."""
        kept = holdings.kept_among(gone)
        comes = holdings.shaped(fresh.kept) if fresh else f"{kept} AND false"
        restored = compacted_away(holdings, kept, comes, remaining) if remaining else None
        weighted = [
            f"SELECT *, -1 FROM ({kept})",
            *(f"SELECT *, 1 FROM ({rows})" for rows in (comes, restored) if rows),
        ]
        net = transaction.outbox_of_query("outbox", netted(Changes(" UNION ALL ".join(weighted)), holdings.columns), 0)
        distinct, removed, added, kept_gone, quarantined_gone = holdings.context.spark.row(
            f"""SELECT * FROM (
              SELECT count(*), coalesce(sum(greatest(-{WEIGHT}, 0)), 0), coalesce(sum(greatest({WEIGHT}, 0)), 0)
              FROM ({net.query})
            ) CROSS JOIN (SELECT count_if({ROW_ID} IS NULL), count({ROW_ID}) FROM ({gone}))"""
        )
        if holdings.journal and distinct:
            refuse_inexact_fold(holdings.journal, net.query)
        return cls(holdings, gone, fresh, replace(net, count=distinct), removed, added, kept_gone, quarantined_gone)

    @property
    def effects(self) -> list[str]:
        """What it does, in words and counts."""
        noun, counts = self.holdings.noun, self.fresh.counts if self.fresh else Counts()
        effects = [f"It takes out {counted(self.removed, noun)}, and puts in {self.added:,}."]
        if same := self.kept_gone - self.removed:
            effects.append(f"It finds {counted(same, noun)} as they should be.")
        if self.quarantined_gone or counts.quarantined:
            effects.append(
                f"Its quarantine loses {counted(self.quarantined_gone, 'row')}, and gains {counts.quarantined or 0:,}."
            )
        left_out = {"dropped by a rule": counts.dropped, "erased before": counts.erased, "too old": counts.late}
        left_out["duplicates"] = counts.duplicates
        return effects + [f"It leaves out {counted(n, noun)}: {why}." for why, n in left_out.items() if n]

    def commit(self, transaction: Transaction, state: ModelState, cause: Cause, correction: Correction) -> RowChanges:
        holdings, context = self.holdings, self.holdings.context
        transaction.correction = correction
        gone = holdings.quarantined_among(self.gone) if self.quarantined_gone else None
        enqueue_quarantine_change(transaction, gone, self.fresh.quarantined if self.fresh else None)
        if holdings.journal:
            return refold(transaction, holdings, self.net, state, cause)
        added = copies_of(self.net.query, 1)
        if not self.removed:
            return append(transaction, TypedRows(added, holdings.columns), holdings.diff, state, cause)
        spark, table = context.spark, context.model.table
        refuse_empty_partitions(spark, added, context.text_partitions)
        check_changed(transaction, self.net.query, holdings.columns)
        holdings.diff.prepare(spark, table, context.model.layout.properties)
        holdings.diff.add_columns(spark, table)
        # Delta logs a MERGE's condition, which must not show what was erased.
        within = [] if correction.erasure else ranges_of(spark, copies_of(self.net.query, -1), holdings.columns)
        statement = merge_change(self.net.query, table.sql, holdings.columns, within)
        with within_constraints(transaction, added):
            return transaction.write(statement, state, cause)
