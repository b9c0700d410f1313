"""`stream(table)`: a Delta table as a source."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.delta.log import LogEntry
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, SparkError, StateError
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, RebuildContext, Rows, Source, Unread, Waiting
from dbt.adapters.lakeflow.sources.delta.changes import Change, Unreadable
from dbt.adapters.lakeflow.sources.delta.corrections import Retraction
from dbt.adapters.lakeflow.sources.delta.losses import certain_loss, lost_changes, lost_rows, mirrors_its_source
from dbt.adapters.lakeflow.sources.delta.new_rows import as_inserts, read_new_rows, rows_read_so_far, streamed_snapshot
from dbt.adapters.lakeflow.sources.delta.spec import TableStream, read_table_stream
from dbt.adapters.lakeflow.sources.delta.stops import refresh_or_reset, reset_command, stop_of_stream
from dbt.adapters.lakeflow.sources.delta.waiting import waiting_commits
from dbt.adapters.lakeflow.sources.rescues import RESCUED_DATA, Rescue
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import misses_file_in
from dbt.adapters.lakeflow.sql.names import TableName, by_name


@dataclass(frozen=True, kw_only=True)
class NewCommits(NewInput):
    # None for the rows that the table had when the stream began.
    change: Change | None
    reads_change_feed: bool
    # The commits that change rows.
    commits: Sequence[LogEntry]
    # Gives the command that would move this stream. Only a stop needs it, and it scans the model's SQL.
    reset: Callable[[], str]
    retraction: Retraction | None = None
    # Of the table's columns since the last update, each from an old name to a new one.
    renames: Sequence[tuple[str, str]] = ()

    def must_be_recorded(self, clock: int) -> bool:
        return self.change is not None and (bool(self.change.skipped) or self.change.overdue(clock))

    def explain_failure(self, spark: Spark, error: SparkError) -> None:
        if self.reads_change_feed and error.is_any("DELTA_MISSING_CHANGE_DATA"):
            cause = "The change data feed was off for some of the versions from `startingVersion` on."
            raise ConfigError(cause, "Start at a later version, or remove the option.") from None
        if self.change and misses_file_in(error, self.change.snapshot.location):
            name = self.change.snapshot.name
            cause = f"Files of {name} were removed, most likely by VACUUM, before they were streamed."
            raise StateError(cause, refresh_or_reset(self.reset())) from None


@dataclass(frozen=True)
class TableSource(Source):
    form_type = TableName
    position_type = TablePosition

    spec: TableStream
    # The version at which the steps of a backlog stop.
    until: int | None = None

    @classmethod
    def of(
        cls, named: TableName, written: Sequence[tuple[str, str]], resolver: PathResolver, model: ModelSpec | None
    ) -> "TableSource":
        return cls(read_table_stream(named, written))

    @property
    def name(self) -> str:
        return str(self.spec.name)

    def read_all(self, context: ReadContext) -> Rows:
        table = self.spec.name.sql
        query = as_inserts(table, 0, "current_timestamp()") if self.spec.change_feed else f"SELECT * FROM {table}"
        return Rows(query=query)

    def read_new(self, context: ReadContext, stream: Stream, since: TablePosition | None) -> NewCommits:
        warnings = self._warnings_of_start(context.model) if context.model and since is None else []
        snapshot = streamed_snapshot(context.spark, self.spec, since)
        reset = partial(reset_command, context.model, stream)
        try:
            new = read_new_rows(context.spark, self.spec, snapshot, since, self.until)
        except Unreadable as why:
            assert since is not None
            raise stop_of_stream(context.spark, self.spec, snapshot, since, why, reset()) from None
        change, later = new.change, new.later
        skipped = Counts(skipped_commits=len(new.skipped), skipped=sum(entry.rows for entry in new.skipped))
        # Without a change feed, the new rows are picked out of a scan of the table.
        is_measured = change is not None and (change.feed() is not None or not change.has_rows)
        names = [column.name for column in snapshot.columns]
        has_rescue_column = RESCUED_DATA in by_name(snapshot.columns)
        return NewCommits(
            query=new.query,
            position=new.position,
            has_rows=change is None or change.has_rows or bool(new.skipped or later),
            summary=f"new rows in {self.name}",
            remainder=replace(self, until=later.version if later else None),
            unread=Unread(later.files, later.bytes) if later else None,
            warnings=[*warnings, *new.warnings],
            counts=skipped if new.skipped else Counts(),
            bytes=change.bytes if change and is_measured else None,
            is_cheap_to_reread=not (change and (change.corrections or change.obstacles)),
            upstream_rescues=[Rescue(new.query, RESCUED_DATA, names)] if has_rescue_column else [],
            change=change,
            reads_change_feed=self.spec.change_feed,
            commits=[entry for entry in new.entries if entry.changes_rows],
            reset=reset,
            retraction=new.retraction,
            renames=new.renames,
        )

    def waiting_after(self, context: ReadContext, stream: Stream, position: TablePosition) -> Waiting | None:
        return waiting_commits(context.spark, self.spec.name, position)

    def whole(self) -> "TableSource | None":
        spec = self.spec
        if spec.starts_at_latest or spec.starting_version is not None or spec.starting_time:
            return None
        return replace(self, spec=replace(spec, max_files=None, max_bytes=None))

    def read_again(self, context: ReadContext, stream: Stream, position: TablePosition) -> NewInput:
        snapshot = streamed_snapshot(context.spark, self.spec, position)
        try:
            query = rows_read_so_far(context.spark, self.spec, snapshot, position)
        except Unreadable as why:
            raise StateError(
                f"Its input cannot be read again, because {why}.", "First run it with `dbt run`."
            ) from None
        lack = f"rows were changed or deleted in {self.name} after they had been read" if position.skipped else None
        return NewInput(query=query, position=position, has_rows=True, summary=self.name, remainder=self, lack=lack)

    @classmethod
    def losses(
        cls, context: RebuildContext, stream: Stream, position: TablePosition, present: Sequence["TableSource"]
    ) -> Iterator[str]:
        spec = present[-1].spec if present else None
        reads_feed = spec is not None and spec.change_feed
        is_mirror = mirrors_its_source(context.checkpoint, context.model)
        if loss := certain_loss(stream.input, position, is_mirror):
            yield loss
        elif reads_feed and is_mirror and Table(context.spark, TableName.from_text(stream.input)).exists():
            return
        elif position.began_at is None and (reads_feed or position.first_version is not None):
            first = position.first_version
            if first is None:
                first = (spec.starting_version if spec else None) or 0
            yield from lost_changes(context.spark, stream.input, position, first)
        else:
            yield from lost_rows(context.spark, stream.input, position)

    def _warnings_of_start(self, model: ModelSpec) -> list[str]:
        if self.spec.name not in model.replaced_inputs:
            return []
        return [
            f"{self.name} is a `table` model, so this stream stops once a run changes or removes one of its rows. "
            "If that can happen, make this model a materialized_view."
        ]
