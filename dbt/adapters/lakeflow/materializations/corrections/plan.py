"""The update whose input also takes rows away: a streamed table was corrected, or a file replaces an earlier one."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause, Correction
from dbt.adapters.lakeflow.errors import FULL_REFRESH, StateError
from dbt.adapters.lakeflow.materializations.append import Append
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import ApplyEvents
from dbt.adapters.lakeflow.materializations.apply_changes.overwrites import without_undone_deletes
from dbt.adapters.lakeflow.materializations.apply_changes.rescued_events import refuse_lost_event_values
from dbt.adapters.lakeflow.materializations.corrections.change import Change, store_fresh
from dbt.adapters.lakeflow.materializations.corrections.duplicates import lacks_a_duplicate
from dbt.adapters.lakeflow.materializations.corrections.erasures import FOR_NEW_INPUT, Erasures, without_erased_state
from dbt.adapters.lakeflow.materializations.corrections.file_rows import (
    BY_RELOAD,
    Untraceable,
    column_turned_to_text,
    rows_of_files,
)
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.materializations.corrections.matching import find_rows
from dbt.adapters.lakeflow.materializations.corrections.rereading import reading_again
from dbt.adapters.lakeflow.materializations.corrections.upstream import HAVE_DUPLICATES, Upstream, retractions_in
from dbt.adapters.lakeflow.sources.delta.corrections import Retraction
from dbt.adapters.lakeflow.sources.delta.source import NewCommits
from dbt.adapters.lakeflow.sources.delta.stops import past
from dbt.adapters.lakeflow.sources.files.new_files import FileSelection
from dbt.adapters.lakeflow.sources.files.source import NewFiles
from dbt.adapters.lakeflow.streaming.commit import state_after
from dbt.adapters.lakeflow.streaming.micro_batch import MicroBatch, read_micro_batch
from dbt.adapters.lakeflow.streaming.stateful import run_stateful_flows
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.retyping import retype
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import counted

CORRECTION = "correction"
# Marks a commit that follows an erasure among other corrections. No model knows an erasure by it.
_AMONG_OTHERS = "several"


@dataclass(frozen=True, kw_only=True)
class Correct(Plan):
    technique: str
    batch: MicroBatch
    holdings: Holdings
    cause: Cause = Cause.INPUT
    # Whether it goes on though some rows of a file are no longer as they were loaded.
    allows_missing: bool = False

    @classmethod
    def of(cls, update: Append | ApplyEvents) -> "Correct":
        return cls(
            refresh=update.refresh,
            reason=f"{update.reason}, with corrections",
            technique=CORRECTION,
            columns=update.columns,
            backlog=update.backlog,
            batch=update.batch,
            holdings=holdings_of(update),
        )

    def execute(self, transaction: Transaction) -> Outcome:
        context, batch, holdings = transaction.context, self.batch, self.holdings
        if holdings.diff.retyped:
            return retype(transaction, holdings.diff)
        with batch.explaining_failures(context.spark):
            erasures = Erasures.of(context)
            followed = self._followed(erasures)
            gone, notes = self._find(transaction, followed, erasures)
            if batch.has_state:
                batch = run_stateful_flows(transaction, batch, without_erased_state)
                holdings = Holdings.of(context, batch.query)
            is_erased = self._successors_of_erased(erasures, followed, gone)
            fresh = store_fresh(
                transaction, holdings, incoming_rows(holdings, batch), gone, bool(batch.traced), is_erased
            )
            change = Change.of(transaction, holdings, gone, fresh, self._remaining)
            context.approve(self.reason, [*change.effects, *notes])
            state = state_after(transaction, batch, fresh.counts, fresh.hashes)
            correction = Correction(self.technique, erasure_of(retractions_in(batch).values()))
            written = change.commit(transaction, state, self.cause, correction)
        return Outcome(self.refresh, self.technique, self.reason, written, state.counts)

    def _followed(self, erasures: Erasures) -> list[Upstream]:
        """Return the retractions to follow, or stop at one that cannot be followed exactly."""
        followed = []
        for stream, retraction in retractions_in(self.batch).items():
            upstream = Upstream(self.holdings, self.batch, stream, retraction)
            why = upstream.why_inexact()
            if why is None:
                followed.append(upstream)
            # An erasure that has reached this model itself has done the work.
            elif not upstream.is_done_by(erasures):
                raise upstream.stop(why)
            elif lacks_a_duplicate(upstream):
                raise upstream.stop(HAVE_DUPLICATES)
        return followed

    def _find(
        self, transaction: Transaction, followed: Sequence[Upstream], erasures: Erasures
    ) -> tuple[str, list[str]]:
        """Return a query for the held rows that go, and what the user should know of those that were not found."""
        model = self.holdings.context.model
        replaced = [new.spec.shown(e.file.name) for new in self.batch.files for e in new.replaced if e.loaded]
        if replaced and model.keeps_first_rows:
            command = shlex.join(["dbt-lakeflow", "reload", "--select", model.name, "--file", replaced[0]])
            raise Untraceable(
                f"Rows of other files may have been left out as duplicates of those that {replaced[0]} had.",
                f"To work that out from all its files, run `{command}`.",
            )
        wanted = [
            *(upstream.wanted(erasures) for upstream in followed),
            *rows_of_files(self.holdings, self.batch.files),
        ]
        found = find_rows(transaction, self.holdings, wanted)
        for upstream, missing in zip(followed, found.missing, strict=False):
            if found.is_ambiguous:
                raise upstream.stop(
                    "it holds other rows that differ from theirs only in values which cannot be had again"
                )
            if missing and not upstream.retraction.erasures <= erasures.ids:
                raise upstream.stop(f"it does not hold {counted(missing, self.holdings.noun)} as its SQL gives them")
        if found.is_ambiguous:
            raise Untraceable("Its quarantine has rows of other files that cannot be told from these.", FULL_REFRESH)
        missing = sum(found.missing[len(followed) :])
        if not missing:
            return found.rows, []
        fact = (
            f"Of the {self.holdings.noun}s that the files brought, {missing:,} are no longer there as they were loaded."
        )
        if not self.allows_missing and (column := column_turned_to_text(self.holdings)):
            raise Untraceable(f"{fact} That may be because `{column}` has become text since.", BY_RELOAD)
        if not self.allows_missing:
            raise StateError(
                f"{fact} Any that were edited by hand would stay. Nothing was changed.",
                "Delete any such rows, and give `dbt-lakeflow reload` or `unload` the option --allow-missing.",
            )
        return found.rows, [fact]

    def _successors_of_erased(self, erasures: Erasures, followed: Sequence[Upstream], gone: str) -> str:
        columns, tests = self.holdings.incoming_columns, ["false"]
        for upstream in followed:
            erased = f"SELECT * FROM ({upstream.rows}) WHERE {erasures.covers(self.holdings.columns, FOR_NEW_INPUT)}"
            tests.append(erasures.covers_successors(columns, erased, self.holdings.columns, are_erased=True))
        if any(new.replaced for new in self.batch.files):
            tests.append(erasures.covers_successors(columns, gone, self.holdings.columns, are_erased=False))
        return " OR ".join(tests)

    def _remaining(self) -> MicroBatch:
        inputs = self.batch.inputs.items()
        files = {
            s.key: FileSelection(sorted(new.read.files), replaced=new.replaced)
            for s, new in inputs
            if isinstance(new, NewFiles)
        }
        return read_micro_batch(reading_again(self.holdings.context, self.batch.positions, files))


def erasure_of(retractions: Iterable[Retraction]) -> str | None:
    """Return what a commit that follows these is known by as an erasure, if any of them is one."""
    erasures = {each for retraction in retractions for each in retraction.erasures}
    return _AMONG_OTHERS if len(erasures) > 1 else next(iter(erasures), None)


def holdings_of(update: Append | ApplyEvents) -> Holdings:
    if isinstance(update, Append):
        return Holdings(update.context, update.rows, update.diff)
    return Holdings.of_journal(update.journal)


def incoming_rows(holdings: Holdings, batch: MicroBatch) -> str:
    """Return a query for the batch's rows, once they have passed the checks that events get."""
    if holdings.journal is None:
        return holdings.incoming
    refuse_lost_event_values(holdings.journal.new, batch.rescues)
    return without_undone_deletes(holdings.journal.new, batch)


def refuse_corrected_snapshots(context: Context, batch: MicroBatch) -> None:
    cause = "a snapshot that it has applied, and the later ones were compared with that."
    for new in batch.inputs.values():
        if isinstance(new, NewFiles) and new.replaced:
            raise StateError(f"A file replaces {cause}", f"Set `on_file_change` to add or keep. Or: {FULL_REFRESH}")
        if isinstance(new, NewCommits) and new.retraction and not new.retraction.erasures <= Erasures.of(context).ids:
            change = new.retraction.change
            where = "--to latest" if change.undone else past(change.corrections)
            raise StateError(
                f"A repair changed {cause}", f"To keep its rows, run `{new.reset()} {where}`. Or: {FULL_REFRESH}"
            )
