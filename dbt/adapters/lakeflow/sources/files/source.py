"""`read_files(...)`: a folder as a source, for a stream or for `copy_into`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.copy_into import CopySpec
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, RebuildContext, Rows, Source, Unread, Waiting
from dbt.adapters.lakeflow.sources.files.ledger import Entry, Ledger
from dbt.adapters.lakeflow.sources.files.listing import File, confirm_unchanged, list_files, oldest_first
from dbt.adapters.lakeflow.sources.files.losses import lost_files
from dbt.adapters.lakeflow.sources.files.moves import Move, load_of
from dbt.adapters.lakeflow.sources.files.new_files import FileSelection, next_selection, select_new_files
from dbt.adapters.lakeflow.sources.files.reader import FilesRead, NoSchemaYet, NoWholeRecord, Purpose, read_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec, LoadPolicy, read_files_spec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.sizing import ONE_TASK, TINY_BYTES
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, uses_file_metadata
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.wording import counted

# Of the files that are passed over, this many of the newest are read to find the columns.
_SAMPLED_FILES = 100


@dataclass(frozen=True, kw_only=True)
class NewFiles(NewInput):
    spec: FilesSpec
    selection: FileSelection
    read: FilesRead
    # Whether this is the first look at a folder whose existing files are left out.
    begins: bool
    # The entries of the files that are read again.
    read_before: Sequence[Entry] = ()

    @property
    def replaced(self) -> list[Entry]:
        """The versions of files that give way. One whose successor could not be read stays."""
        unread = {file.name for file in set(self.selection.files) - set(self.read.files)}
        return [entry for entry in self.selection.replaced if entry.file.name not in unread]

    def entries(self, origins: Mapping[File, str]) -> list[Entry]:
        """Return what the ledger gets with the commit. A file has an origin if the hashes of its rows are listed."""
        selection, digests = self.selection, self.read.digests
        return [
            *(Entry(file, True, digests.get(file.name), origin=origins.get(file)) for file in self.read.files),
            *(Entry(file, False) for file in selection.passed_over),
            *(entry for move in selection.moves for entry in move.entries),
            *(entry.cancellation for entry in self.replaced),
            *selection.noted,
        ]

    def must_be_recorded(self, clock: int) -> bool:
        # A folder that was empty when the stream began has no files to pass over later.
        return self.begins or bool(self.selection.moves or self.selection.noted)

    def confirm(self, spark: Spark) -> None:
        if self.read.files:
            confirm_unchanged(spark, self.spec, self.read.files, self.read.kept)

    def explain_failure(self, spark: Spark, error: SparkError) -> None:
        if error.is_any("FAILED_READ_FILE"):
            confirm_unchanged(spark, self.spec, self.read.files)
        if error.is_any("UNRESOLVED_COLUMN") and not self.spec.schema.declared:
            advice = "If only later files will have that column, name it in `schemaHints`."
            raise SparkError(f"{error.cause}\n{advice}", error.conditions, error.trace) from None


@dataclass(frozen=True)
class FolderSource(Source):
    form_type = FileCall
    position_type = FolderPosition

    spec: FilesSpec
    # The files that an earlier step has left, oldest first. With them, the folder is not listed again.
    waiting: Sequence[File] | None = None

    @classmethod
    def of(
        cls, named: FileCall, written: Sequence[tuple[str, str]], resolver: PathResolver, model: ModelSpec | None
    ) -> "FolderSource":
        spec = _copied_files(named, resolver, model.copy) if model and model.copy else read_files_spec(named, resolver)
        if model and model.on_file_change != "stop":
            spec = replace(spec, policy=replace(spec.policy, on_change=model.on_file_change))
        return cls(spec.excluding(model.excluded_files if model else ()))

    @property
    def name(self) -> str:
        return self.spec.declared

    def read_all(self, context: ReadContext) -> Rows:
        spark, spec = context.spark, self.spec
        texts = context.model.text_columns if context.model else ()
        listing = list_files(spark, spec)
        purpose = Purpose(with_metadata=uses_file_metadata(context.sql), texts=texts)
        read = read_files(spark, spec, listing.new, None, purpose)
        if read.files:
            confirm_unchanged(spark, spec, read.files, read.kept)
        missing = [] if listing.folder_exists else [f"Spark finds nothing at {spec.folder}."]
        return Rows(query=read.query, warnings=[*missing, *read.warnings], rescues=read.rescues)

    def read_new(self, context: ReadContext, stream: Stream, since: FolderPosition | None) -> NewFiles:
        spec = replace(self.spec, tag=stream.tag)
        if self.waiting is None:
            selection = select_new_files(context, spec, has_begun=since is not None)
        else:
            selection = next_selection(spec, self.waiting)
        return self.read_selected(context, stream, since, selection)

    def waiting_after(self, context: ReadContext, stream: Stream, position: FolderPosition) -> Waiting | None:
        spec = replace(self.spec, tag=stream.tag)
        try:
            selection = select_new_files(context, spec, has_begun=True)
            files = [*selection.files, *selection.later]
        except (DataError, StateError):
            # A file that stops the model waits too.
            listing = list_files(context.spark, spec, self.ledger(context, stream).entries)
            files = listing.new + listing.changed
        return Waiting(self.name, len(files), "file", min(file.modified for file in files)) if files else None

    def whole(self) -> "FolderSource | None":
        policy, selection = self.spec.policy, self.spec.selection
        if not policy.existing or selection.excluded or selection.modified_after:
            return None
        return replace(self, spec=replace(self.spec, policy=replace(policy, max_files=None, max_bytes=None)))

    def read_again(self, context: ReadContext, stream: Stream, position: FolderPosition) -> NewFiles:
        return self.read_loaded(context, stream, position, FileSelection([]))

    def read_none(self, context: ReadContext, stream: Stream, position: FolderPosition) -> NewFiles:
        return self.read_selected(context, stream, position, FileSelection([]))

    def read_sample(self, context: ReadContext) -> str:
        """Return a query for the rows of a few files, which shows the columns that those have."""
        files = oldest_first(list_files(context.spark, self.spec).new)
        selection = FileSelection(sorted(files[:1]), files[1:])
        return _read_selection(context.spark, self.spec, selection, None, _purpose(context, None))[1].query

    def ledger(self, context: ReadContext, stream: Stream) -> Ledger:
        assert context.ledger is not None
        return Ledger(context.spark, replace(self.spec, tag=stream.tag), context.ledger)

    def read_loaded(
        self, context: ReadContext, stream: Stream, position: FolderPosition, change: FileSelection
    ) -> NewFiles:
        """Read the loaded files that are still as they were, after a `change` that replaces some by others."""
        present = {file.name: file for file in list_files(context.spark, self.spec).new}
        replaced = {entry.file for entry in change.replaced}
        loaded = [entry for entry in self.ledger(context, stream).loaded() if entry.file not in replaced]
        same = (e for e in loaded if e.file.name in present and e.file.is_same_version(present[e.file.name]))
        there = {load_of(entry): entry for entry in sorted(same, key=lambda entry: entry.file, reverse=True)}
        files = sorted({*change.files, *(entry.file for entry in there.values())})
        new = self.read_selected(context, stream, position, replace(change, files=files))
        lost = [entry.file.name for entry in loaded if load_of(entry) not in there]
        lost += [file.name for file in set(files) - set(new.read.files)]
        lack = lost and f"loaded files are gone or changed ({len(lost):,}), such as {self.spec.shown(min(lost))}"
        return replace(new, lack=lack or None, read_before=list(there.values()))

    def read_selected(
        self, context: ReadContext, stream: Stream, since: FolderPosition | None, selection: FileSelection
    ) -> NewFiles:
        spec = replace(self.spec, tag=stream.tag)
        with context.spark.sized(ONE_TASK if sum(file.size for file in selection.files) < TINY_BYTES else {}):
            selection, read = _read_selection(context.spark, spec, selection, since, _purpose(context, since))
        later = selection.later
        return NewFiles(
            query=read.query,
            position=read.position,
            has_rows=bool(read.files or selection.passed_over),
            summary=f"{counted(len(read.files) + len(later), 'new file')} in {self.name}",
            remainder=replace(self, waiting=later),
            unread=Unread(len(later), sum(file.size for file in later)) if later else None,
            warnings=[*selection.warnings, *read.warnings],
            remarks=_remarks_on(selection.moves, spec),
            rescues=read.rescues,
            counts=Counts(files=len(read.files), rescued=read.rescued, dropped=read.dropped or None),
            bytes=sum(file.size for file in read.files),
            is_cheap_to_reread=read.position.format in ("parquet", "orc"),
            spec=spec,
            selection=selection,
            read=read,
            begins=since is None and not spec.policy.existing,
        )

    @classmethod
    def losses(
        cls, context: RebuildContext, stream: Stream, position: FolderPosition, present: Sequence["FolderSource"]
    ) -> Iterator[str]:
        spark, side = context.spark, context.checkpoint.side_tables.get(LEDGER)
        if side is None:
            return
        table = TableName(side.name)
        if problem := side_tables.recover(spark, LEDGER, side, side_tables.read_status(spark, table)):
            yield f"may lose the rows of files that are gone, which cannot be checked because {problem}"
            return
        whole_folder = replace(read_files_spec(FileCall(stream.input, ()), context.resolver), tag=stream.tag)
        ledger, specs = Ledger(spark, whole_folder, table), [source.spec for source in present]
        yield from lost_files(ledger, specs or [whole_folder])
        if any(not spec.policy.existing for spec in specs) and ledger.loaded():
            yield "would lose the rows of every loaded file, as `includeExistingFiles` is false"


def _copied_files(call: FileCall, resolver: PathResolver, copy: CopySpec) -> FilesSpec:
    """Apply the configs of a `copy_into` to its call of read_files."""
    spec = read_files_spec(call, resolver, copy.format_options)
    if spec.selection.glob and (copy.pattern or copy.files):
        raise ConfigError(
            f"The location has the glob {spec.selection.glob}, so `pattern` and `files` cannot apply.",
            "Make the location a folder.",
        )
    selection = replace(spec.selection, glob=copy.pattern or spec.selection.glob, only=copy.files)
    # It has no rate limit, as a load is all or nothing.
    policy = LoadPolicy(spec.policy.existing, spec.policy.on_change, loaded=copy.force)
    return replace(spec, selection=selection, policy=policy)


def _purpose(context: ReadContext, known: FolderPosition | None) -> Purpose:
    """Work out what the model and its table mean for the types that the files are read in."""
    model, stored = context.model, context.stored_columns
    assert model is not None
    purpose = Purpose(
        with_metadata=uses_file_metadata(model.sql),
        stored_types=model.types_of_input_columns,
        texts=model.text_columns,
        is_continued=True,
        may_retype=True,
    )
    if model.copy is None:
        return purpose
    # A column that the table had before any file brought it has a type that someone chose.
    inferred = {name.lower() for name, _ in known.columns} - set(known.typed_by_table) if known else set()
    chosen = model.passed_on({c.name: str(c.tree) for c in stored if c.name.lower() not in inferred})
    by_number = re.search(r"\b_c\d+\b", model.sql)
    names = [column.name for column in stored] or list(model.declared_types)
    return replace(
        purpose,
        strict=True,
        may_retype=not (chosen or context.is_shared),
        stored_types={**chosen, **purpose.stored_types},
        positional=() if by_number else list(model.passed_on(dict.fromkeys(names, ""))),
    )


def _read_selection(
    spark: Spark, spec: FilesSpec, selection: FileSelection, known: FolderPosition | None, purpose: Purpose
) -> tuple[FileSelection, FilesRead]:
    """Read the selected files. If they hold no records, later ones are added until some show the columns."""
    if selection.passed_over:
        sample = sorted(selection.passed_over, key=lambda file: file.modified)[-_SAMPLED_FILES:]
        known = read_files(spark, spec, sorted(sample), known, purpose).position
    while True:
        try:
            return selection, read_files(spark, spec, selection.files, known, purpose)
        except (NoSchemaYet, NoWholeRecord):
            if not selection.later:
                raise
            following = next_selection(spec, selection.later)
            selection = replace(selection, files=sorted(selection.files + following.files), later=following.later)


def _remarks_on(moves: Sequence[Move], spec: FilesSpec) -> list[str]:
    if not moves:
        return []
    return [
        f"Files that were only moved or packed are not loaded again ({len(moves):,}), "
        f"such as {spec.shown(moves[0].file.name)}, which was {spec.shown(moves[0].origin.file.name)}."
    ]
