"""A model's query over only what its streams gained since the last update."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dbt.adapters.lakeflow.delta.record import Backfill, FolderPosition, Record, TablePosition
from dbt.adapters.lakeflow.delta.side_tables import LEDGER
from dbt.adapters.lakeflow.delta.tables import describe
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, NotBuilt, StateError
from dbt.adapters.lakeflow.inputs.backfills import resolve_backfills
from dbt.adapters.lakeflow.inputs.batch import whole_input
from dbt.adapters.lakeflow.inputs.files.intake import first_step, next_step
from dbt.adapters.lakeflow.inputs.files.listing import File, confirm_unchanged
from dbt.adapters.lakeflow.inputs.new_files import NewFiles, read_new_files
from dbt.adapters.lakeflow.inputs.tables import Change, Unreadable, appended_rows, pin_table, read_change
from dbt.adapters.lakeflow.spec.files import FilesSpec, read_files_spec
from dbt.adapters.lakeflow.spec.model import ModelSpec
from dbt.adapters.lakeflow.spec.places import Places
from dbt.adapters.lakeflow.sql.forms import FileCall, Form, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.streams.shape import require_appendable
from dbt.adapters.lakeflow.transport.client import Spark

Streams = dict[Form, TableName | FilesSpec]
# By location, the files that one step of a run leaves to the next.
Backlog = Mapping[str, Sequence[File]]


@dataclass
class Feed:
    query: str = ""
    has_input: bool = False
    # Inputs that the query no longer reads keep their positions, so that reading one again repeats nothing.
    tables: dict[str, TablePosition] = field(default_factory=dict)
    folders: dict[str, FolderPosition] = field(default_factory=dict)
    backfills: list[Backfill] = field(default_factory=list)
    # Those of them that this update runs.
    due: list[Backfill] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    files: list[NewFiles] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def confirm_files(self, spark: Spark) -> None:
        for new in self.files:
            if new.read.files:
                confirm_unchanged(spark, new.spec, new.read.files)

    @property
    def positions(self) -> dict[str, Any]:
        """As fields of the record."""
        return {"tables": self.tables, "folders": self.folders, "backfills": self.backfills}

    @property
    def backlog(self) -> Backlog:
        return {new.spec.declared: new.step.later for new in self.files if new.step.later}

    def add_files(self, new: NewFiles) -> str:
        self.files.append(new)
        self.folders[new.spec.declared] = new.read.position
        self.warnings += new.step.warnings + new.read.warnings
        self.has_input |= bool(new.read.files or new.step.passed_over)
        return new.read.query


def find_streams(model: ModelSpec, places: Places) -> Streams:
    """The inputs whose progress the model keeps."""
    forms = find_forms(model.sql)
    if model.copy is not None:
        if len(forms) != 1 or not isinstance(forms[0].source, FileCall):
            raise ConfigError(
                "A copy_into model selects from exactly one read_files(...).",
                "For example: select * from read_files('landing/orders', format => 'csv').",
            )
        return {forms[0]: _excluding(model, model.copy.files_spec(forms[0].source, places))}
    streams: Streams = {}
    for form in (form for form in forms if form.streamed):
        source = form.source
        streams[form] = _excluding(model, read_files_spec(source, places)) if isinstance(source, FileCall) else source
    if not streams:
        raise ConfigError(
            f"The query of a {model.kind} model must read a stream.",
            "Select from stream(ref(...)) or stream read_files(...), or make the model a materialized_view.",
        )
    return streams


def read_feed(
    spark: Spark,
    model: ModelSpec,
    places: Places,
    last: Record | None,
    stored: Sequence[Column],
    backlog: Backlog | None,
) -> Feed:
    """With no record, every input is read from its start. With a backlog, no folder is listed again."""
    feed = Feed(tables=dict(last.tables), folders=dict(last.folders)) if last else Feed()
    if model.copy is None:
        backfills = resolve_backfills(spark, model.sql, places, last)
        feed.backfills, feed.due, feed.warnings = backfills.record, backfills.due, backfills.warnings
        feed.has_input, model = bool(feed.due), replace(model, sql=backfills.sql)
    streams = find_streams(model, places)
    if model.copy is None:
        require_appendable(model.sql, find_forms(model.sql))
    _refuse_swapped_inputs(streams, {*feed.tables, *feed.folders})
    queries: dict[str, str] = {}
    for source in streams.values():
        if isinstance(source, TableName) and str(source) not in queries:
            queries[str(source)] = _new_rows(spark, source, feed)
        elif isinstance(source, FilesSpec):
            ledger = TableName(last.sides[LEDGER].name) if last and LEDGER in last.sides else None
            known = feed.folders.get(source.declared)
            step = (
                first_step(spark, source, ledger, has_begun=known is not None)
                if backlog is None
                else next_step(source, backlog.get(source.declared, ()))
            )
            queries[source.declared] = feed.add_files(read_new_files(spark, model, source, step, known, stored))
    replacements = {form: queries[_key(source)] for form, source in streams.items()}
    for form in find_forms(model.sql):
        if form not in streams:
            replacements[form] = whole_input(spark, model.sql, form, places, feed.warnings)
    feed.query = replace_forms(model.sql, replacements)
    return feed


def _excluding(model: ModelSpec, spec: FilesSpec) -> FilesSpec:
    return replace(spec, selection=replace(spec.selection, excluded=model.excluded_files))


def _key(source: TableName | FilesSpec) -> str:
    return source.declared if isinstance(source, FilesSpec) else str(source)


def _refuse_swapped_inputs(streams: Streams, before: set[str]) -> None:
    keys = [_key(source) for source in streams.values()]
    for key in keys:
        if keys.count(key) > 1:
            raise NotBuilt(f"Streaming {key} twice in one model", "Stream it once, in a CTE.")
    added, removed = set(keys) - before, before - set(keys)
    # If the new input is the old one under another name, reading it from its start would repeat every row.
    if added and removed:
        raise StateError(f"It has streamed {min(removed)}, and now streams {min(added)} instead.", FULL_REFRESH)


def _new_rows(spark: Spark, name: TableName, feed: Feed) -> str:
    description = describe(spark, name)
    if description is None:
        raise ConfigError(f"The streamed table {name} does not exist.", "Build it first, or correct the name.")
    if description.is_view:
        raise NotBuilt(f"stream() over the view {name}", "Stream the table beneath it.")
    if not description.is_delta:
        raise ConfigError(f"{name} is not a Delta table, so it cannot be streamed.", "Stream its files instead.")
    since = feed.tables.get(str(name))
    pin = pin_table(spark, name, description, since)
    feed.tables[str(name)] = pin.position
    if since is None:
        feed.has_input = True
        return f"SELECT * FROM {pin.at()}"
    try:
        change = read_change(spark, pin, since)
    except Unreadable as why:
        raise StateError(f"The stream cannot go on, because {why}.", FULL_REFRESH) from None
    if removal := change.first_removal:
        raise StateError(
            f"A stream takes only new rows, but {name} had rows changed or deleted ({removal}).",
            f"{FULL_REFRESH} To follow updates and deletes from then on, make it a materialized_view.",
        )
    feed.changes.append(change)
    feed.has_input |= change.has_rows
    return appended_rows(spark, change)
