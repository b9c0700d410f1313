"""`read_files(...)`: a folder as a source, for a stream or for `copy_into`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.copy_into import CopySpec
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, RebuildContext, Rows, Source, Unread
from dbt.adapters.lakeflow.sources.files.ledger import Entry, Ledger
from dbt.adapters.lakeflow.sources.files.listing import File, confirm_unchanged, list_files
from dbt.adapters.lakeflow.sources.files.losses import lost_files
from dbt.adapters.lakeflow.sources.files.moves import Move
from dbt.adapters.lakeflow.sources.files.new_files import FileSelection, next_selection, select_new_files
from dbt.adapters.lakeflow.sources.files.reader import FilesRead, NoSchemaYet, NoWholeRecord, Purpose, read_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec, LoadPolicy, read_files_spec
from dbt.adapters.lakeflow.spark.client import Spark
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

    def must_be_recorded(self, clock: int) -> bool:
        # A folder that was empty when the stream began has no files to pass over later.
        return self.begins or bool(self.selection.moves)

    def confirm(self, spark: Spark) -> None:
        if self.read.files:
            confirm_unchanged(spark, self.spec, self.read.files)

    def explain_failure(self, spark: Spark, error: SparkError) -> None:
        if error.is_any("FAILED_READ_FILE"):
            self.confirm(spark)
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
            confirm_unchanged(spark, spec, read.files)
        missing = [] if listing.folder_exists else [f"Spark finds nothing at {spec.folder}."]
        return Rows(query=read.query, warnings=[*missing, *read.warnings], rescues=read.rescues)

    def read_new(self, context: ReadContext, stream: Stream, since: FolderPosition | None) -> NewFiles:
        spec = replace(self.spec, tag=stream.tag)
        if self.waiting is None:
            selection = select_new_files(context.spark, spec, context.ledger, has_begun=since is not None)
        else:
            selection = next_selection(spec, self.waiting)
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
            ledger_rows=[entry.row(spec) for entry in _ledger_entries(selection, read)],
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
    policy = LoadPolicy(spec.policy.existing, spec.policy.overwritten, loaded=copy.force)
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


def _ledger_entries(selection: FileSelection, read: FilesRead) -> list[Entry]:
    entries = [Entry(file, True, read.digests.get(file.name)) for file in read.files]
    entries += [Entry(file, False) for file in selection.passed_over]
    return entries + [entry for move in selection.moves for entry in move.entries]


def _remarks_on(moves: Sequence[Move], spec: FilesSpec) -> list[str]:
    if not moves:
        return []
    return [
        f"Files that were only moved or packed are not loaded again ({len(moves):,}), "
        f"such as {spec.shown(moves[0].file.name)}, which was {spec.shown(moves[0].origin.file.name)}."
    ]
