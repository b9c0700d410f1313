"""Take out all that some files brought, and put their present rows in its place, or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition, Position
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import ConfigError, StateError, nearest
from dbt.adapters.lakeflow.materializations.corrections.file_rows import Untraceable
from dbt.adapters.lakeflow.materializations.corrections.plan import Correct
from dbt.adapters.lakeflow.materializations.corrections.rereading import gaps_in, reading_again
from dbt.adapters.lakeflow.materializations.corrections.upstream import EVERY_ROW
from dbt.adapters.lakeflow.repair.restate import restating
from dbt.adapters.lakeflow.repair.targets import accumulating_parts, built_state, plan_over_input
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, Source
from dbt.adapters.lakeflow.sources.files.digests import digests_of
from dbt.adapters.lakeflow.sources.files.ledger import Entry, Ledger
from dbt.adapters.lakeflow.sources.files.listing import File, list_files
from dbt.adapters.lakeflow.sources.files.moves import copies_of_files, packed_twins
from dbt.adapters.lakeflow.sources.files.new_files import FileSelection
from dbt.adapters.lakeflow.sources.files.source import FolderSource
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.streaming.micro_batch import read_context
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.guard import allow_data_loss
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.plan import Plan
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.transaction import Transaction
from dbt.adapters.lakeflow.wording import counted


class Action(Enum):
    """What is done with the files. Each value begins the sentence that says so."""

    UNLOAD = "take out the rows of"
    REPLACE = "replace the rows of"
    ADD = "add the present rows of"
    KEEP = "keep the old rows of"


@dataclass(frozen=True)
class FileRequest:
    names: Sequence[str]
    action: Action
    allows_missing: bool = False


@dataclass(frozen=True, kw_only=True)
class Reload(Plan):
    technique: str
    correct: Correct
    # By the key of a stream.
    selections: Mapping[str, FileSelection]

    def execute(self, transaction: Transaction) -> Outcome:
        batch = self.correct.batch
        row_wise = {stream.key for flow in batch.row_wise.values() for stream in flow.streams.values()}
        takes_out = {key for key, each in self.selections.items() if any(entry.loaded for entry in each.replaced)}
        if not takes_out <= row_wise:
            return self._restate(transaction, "A window, DISTINCT or a join of streams has taken in their rows.")
        try:
            return self.correct.execute(transaction)
        except Untraceable as why:
            return self._restate(transaction, why.cause)

    def _restate(self, transaction: Transaction, why: str) -> Outcome:
        """Compute all rows again, from the files as they are to be."""
        context = transaction.context
        plan = restating(reading_again(context, built_state(context).positions, self.selections), EVERY_ROW)
        if (gap := next(gaps_in(context, plan.batch), None)) and not context.model.allow_data_loss:
            raise StateError(
                f"{why} So all its other input is needed, but {gap}. Nothing was changed.",
                f"Put that input back. To go on without its rows, {allow_data_loss(context.model.name)}.",
            )
        reason = f"{self.reason}, by computing all rows again from its input"
        plan = replace(plan, technique=self.technique, reason=reason, relists_all=True, reloaded=self.correct.holdings)
        return plan.execute(transaction)


def part_with_files(spark: Spark, model: ModelSpec, run: Run, names: Sequence[str]) -> ModelSpec:
    """Return the one of a model's tables that reads these files."""
    folders = [
        (part, source) for part in accumulating_parts(spark, model, run) for source in _folders(part, run, []).values()
    ]
    if not folders:
        raise ConfigError("It streams no files.", "Name the model that loads them. A backfill's cannot be unloaded.")
    named = {part.table: part for part, source in folders if all(_is_within(source, name) for name in names)}
    parts = named or {part.table: part for part, _ in folders}
    if len(parts) > 1:
        raise ConfigError("It reads several locations.", "Give the files of one, each with that location before it.")
    return next(iter(parts.values()))


def plan_reload(request: FileRequest, context: Context) -> Plan:
    selections, shown = _selections(request, context)
    files = shown[0] if len(shown) == 1 else counted(len(shown), "file")
    if not selections:
        return Plan(refresh=Refresh.NO_OP, reason=f"that is already done for {files}")

    def read(source: Source, reading: ReadContext, stream: Stream, since: Position) -> NewInput:
        if stream.key in selections and isinstance(source, FolderSource) and isinstance(since, FolderPosition):
            return replace(source.read_selected(reading, stream, since, selections[stream.key]), has_rows=True)
        return source.read_none(reading, stream, since)

    technique, reason = "unload" if request.action is Action.UNLOAD else "reload", f"{request.action.value} {files}"
    update = plan_over_input(replace(context, reader=read))
    correct = replace(
        update, technique=technique, reason=reason, cause=Cause.REPAIR, allows_missing=request.allows_missing
    )
    return Reload(
        refresh=Refresh.INCREMENTAL,
        reason=reason,
        technique=technique,
        columns=update.columns,
        correct=correct,
        selections=selections,
    )


def _folders(model: ModelSpec, run: Run, known: Sequence[Stream]) -> dict[Stream, FolderSource]:
    sources = find_streams(model, run.resolver, known).sources
    return {stream: source for stream, source in sources.items() if isinstance(source, FolderSource)}


def _is_within(source: FolderSource, name: str) -> bool:
    return _name_in(source, name) != name.removeprefix("./")


def _name_in(source: FolderSource, name: str) -> str:
    """Return what a location calls a file. One that is the location itself has no name."""
    return "" if name.removeprefix("./") in (source.spec.declared, source.spec.folder) else source.spec.relative(name)


def _selections(request: FileRequest, context: Context) -> tuple[dict[str, FileSelection], list[str]]:
    """Return what each stream has to do, by its key, and the files as messages show them."""
    state, reading = built_state(context), read_context(context)
    if reading.ledger is None:
        raise ConfigError("It has loaded no files yet.", "Run it with `dbt run`.")
    selections, known = {}, list[str]()
    found: dict[str, set[str]] = {name: set() for name in request.names}
    for stream, source in _folders(context.model, context.run, state.flows.streams).items():
        ledger, names = source.ledger(reading, stream), {given: _name_in(source, given) for given in request.names}
        history = ledger.history_of(set(names.values()))
        present = {file.name: file for file in list_files(context.spark, source.spec).new}
        own = ({entry.file.name for entry in history} | present.keys()) & set(names.values())
        for given, name in names.items():
            found[given] |= {source.spec.shown(name)} if name in own else set()
        known += map(source.spec.shown, present)
        selection = _selection(request.action, ledger, {name: present.get(name) for name in sorted(own)}, history)
        if selection.files or selection.noted:
            selections[stream.key] = selection
    for given, shown in found.items():
        if not shown:
            by_base_name = {each.rpartition("/")[2]: each for each in known}
            guess = by_base_name.get(nearest(given.rpartition("/")[2], by_base_name) or "")
            remedy = f"Did you mean '{guess}'?" if guess else "Give its path below the model's location."
            raise ConfigError(f"It has loaded no file {given}, and finds none. Nothing was changed.", remedy)
        if len(shown) > 1:
            raise ConfigError(f"{given} could be {' or '.join(sorted(shown))}.", "Give it in full.")
    return selections, sorted(set[str]().union(*found.values()))


def _selection(
    action: Action, ledger: Ledger, files: Mapping[str, File | None], history: Sequence[Entry]
) -> FileSelection:
    """Say what the action takes. `files` has each file that is named, as it is now, or None if it is gone."""
    read, replaced, noted = [], list[Entry](), list[Entry]()
    for name, file in files.items():
        entries = [entry for entry in history if entry.file.name == name]
        same = [entry for entry in entries if file and entry.file.is_same_version(file)]
        if action is Action.UNLOAD:
            others = [entry for entry in entries if not entry.unloaded]
            replaced += others
            noted += {entry.file: replace(entry, loaded=False, unloaded=True) for entry in others}.values()
            noted += [replace(_unread(ledger, file), unloaded=True)] if file and not same else []
        elif file is None:
            raise ConfigError(f"{ledger.spec.shown(name)} is gone.", "Put it back, or take its rows out with `unload`.")
        elif not entries:
            raise ConfigError(f"{ledger.spec.shown(name)} has not been loaded.", "`dbt run` loads it.")
        elif action is Action.REPLACE:
            read.append(file)
            replaced += entries
        elif action is Action.ADD and not any(entry.loaded for entry in same):
            read.append(file)
            replaced += [entry for entry in entries if entry.unloaded]
        elif action is Action.KEEP and not same:
            noted.append(_unread(ledger, file))
    copies = copies_of_files(ledger, replaced)
    noted += [replace(entry.passed_over, unloaded=action is Action.UNLOAD or None) for entry in copies]
    # The next run compares a packed file with its original.
    twins = packed_twins(read)
    return FileSelection([file for file in read if file not in twins], replaced=[*replaced, *copies], noted=noted)


def _unread(ledger: Ledger, file: File) -> Entry:
    return Entry(file, False, digests_of(ledger.spark, ledger.spec, [file]).get(file.name))
