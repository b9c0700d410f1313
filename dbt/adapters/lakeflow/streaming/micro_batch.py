"""A model's query over only what its streams gained since the last update."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from dbt.adapters.lakeflow.checkpoint.checkpoint import (
    POSITIONS,
    Backfill,
    FlowState,
    FolderPosition,
    Record,
    Stream,
    TablePosition,
    TopicPosition,
)
from dbt.adapters.lakeflow.checkpoint.side_tables import LEDGER
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.delta.log import LogEntry
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.inputs.backlog import Backlog
from dbt.adapters.lakeflow.sources.batch import batch_sql, whole_input
from dbt.adapters.lakeflow.sources.delta.changes import Change
from dbt.adapters.lakeflow.sources.delta.new_rows import NewRows, read_new_rows
from dbt.adapters.lakeflow.sources.delta.spec import TableStream
from dbt.adapters.lakeflow.sources.files.listing import confirm_unchanged
from dbt.adapters.lakeflow.sources.files.new_files import first_step, next_step
from dbt.adapters.lakeflow.sources.files.source import NewFiles, purpose_of, read_new_files
from dbt.adapters.lakeflow.sources.kafka.new_records import NewRecords, read_new_records
from dbt.adapters.lakeflow.sources.kafka.spec import KafkaSpec
from dbt.adapters.lakeflow.sources.rescues import RESCUED_DATA, Rescue, refuse_lost_values
from dbt.adapters.lakeflow.sources.streams import Source, find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.flows import union_of
from dbt.adapters.lakeflow.sql.extensions.forms import Form, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import without_marks
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.streaming.backfills import resolve_backfills
from dbt.adapters.lakeflow.streaming.compile.plan import FlowPlan, plan_flow
from dbt.adapters.lakeflow.streaming.state_lookup import state_of
from dbt.adapters.lakeflow.streaming.user_aggregates import refuse_unmarked_aggregates

_TINY_BYTES = 128 * 1024


@dataclass(frozen=True)
class StatefulFlow:
    plan: FlowPlan
    # A query for the rows of each of its forms, and its own SQL over those, which has the right columns.
    inputs: Sequence[str]
    batch_query: str
    state: FlowState
    has_input: bool
    # As it is written.
    sql: str


@dataclass
class Feed:
    # For each flow, a query for its new rows, or what is needed to compute them.
    flows: list[str | StatefulFlow] = field(default_factory=list)
    has_input: bool = False
    # Streams that the query no longer has keep their positions, so that putting one back repeats nothing.
    streams: list[Stream] = field(default_factory=list)
    tables: dict[str, TablePosition] = field(default_factory=dict)
    folders: dict[str, FolderPosition] = field(default_factory=dict)
    topics: dict[str, TopicPosition] = field(default_factory=dict)
    states: list[FlowState] = field(default_factory=list)
    backfills: list[Backfill] = field(default_factory=list)
    # Those of them that this update runs.
    due: list[Backfill] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    reads_change_feed: bool = False
    # The commits of its tables that change rows, and those that skipChangeCommits passed over.
    commits: list[LogEntry] = field(default_factory=list)
    skipped: list[LogEntry] = field(default_factory=list)
    files: list[NewFiles] = field(default_factory=list)
    kafka: list[KafkaSpec] = field(default_factory=list)
    # Each with new input.
    gains: list[str] = field(default_factory=list)
    backlog: Backlog = field(default_factory=Backlog)
    # Rows that came too late for a watermark; None if there is none.
    late: int | None = None
    # The inputs from files that have rescued values, and those from tables that may have.
    rescues: list[Rescue] = field(default_factory=list)
    earlier_rescues: list[Rescue] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def query(self) -> str:
        """A flow with state gives no rows until it has been run."""
        queries = [
            f if isinstance(f, str) else f"SELECT * FROM {subquery(f.batch_query)} WHERE false" for f in self.flows
        ]
        return union_of(queries) if queries else ""

    @property
    def has_state(self) -> bool:
        return any(isinstance(flow, StatefulFlow) for flow in self.flows)

    @property
    def is_tiny(self) -> bool:
        """Whether its new input is known to be a few thousand rows at most."""
        is_measured = len(self.changes) == len(self.tables) and all(c.feed() or not c.has_rows for c in self.changes)
        size = sum(change.bytes for change in self.changes) + sum(f.size for new in self.files for f in new.read.files)
        return is_measured and not (self.kafka or self.due or self.has_state) and size < _TINY_BYTES

    def continuing(self, last: Record | None) -> "Feed":
        if last is None:
            return self
        return replace(self, **{name: copy(getattr(last, name)) for name in POSITIONS})

    def confirm_files(self, spark: Spark) -> None:
        for new in self.files:
            if new.read.files:
                confirm_unchanged(spark, new.spec, new.read.files)

    @property
    def positions(self) -> dict[str, Any]:
        """As fields of the record."""
        return {name: getattr(self, name) for name in POSITIONS}

    def add_files(self, new: NewFiles) -> tuple[str, bool]:
        """Like the next two, gives a query for the new input, and whether there is any."""
        self.files.append(new)
        self.folders[new.spec.key], self.backlog.files[new.spec.key] = new.read.position, new.step.later
        self.warnings += new.step.warnings + new.read.warnings
        self.rescues += new.read.rescues
        return new.read.query, bool(new.read.files or new.step.passed_over)

    def add_rows(self, key: str, new: NewRows) -> tuple[str, bool]:
        self.tables[key] = new.position
        self.changes += [new.change] if new.change else []
        self.backlog.tables.update({key: new.later} if new.later else {})
        self.commits += [entry for entry in new.entries if entry.changes_rows]
        self.skipped += new.skipped
        self.warnings += new.warnings
        if RESCUED_DATA in by_name(new.columns):
            self.earlier_rescues.append(Rescue(new.query, RESCUED_DATA, [column.name for column in new.columns]))
        return new.query, new.change is None or new.change.has_rows or bool(new.change.skipped or new.later)

    def add_records(self, key: str, spec: KafkaSpec, new: NewRecords) -> tuple[str, bool]:
        self.kafka.append(spec)
        self.topics[key], self.backlog.records[key] = new.position, new.later
        self.warnings += new.warnings
        return new.query, new.has_records


def read_feed(
    spark: Spark,
    model: ModelSpec,
    places: Places,
    last: Record | None,
    stored: Sequence[Column],
    backlog: Backlog | None,
    is_shared: bool,
) -> Feed:
    """With no record, every input is read from its start. With a backlog, no folder is listed again."""
    found = find_streams(model, places, last.streams if last else [])
    unstreamed = [flow for flow, readers in found.flows if not readers]
    backfills = resolve_backfills(spark, model, unstreamed, [stream.input for stream in found.sources], places, last)
    feed = Feed().continuing(last)
    feed.streams, feed.backfills, feed.due = found.record, backfills.record, backfills.due
    feed.has_input, feed.warnings, feed.rescues = bool(feed.due), backfills.warnings, backfills.rescues
    ledger = TableName(last.sides[LEDGER].name) if last and LEDGER in last.sides else None

    def gained(key: str, source: Source) -> tuple[str, bool]:
        if isinstance(source, TableStream):
            feed.reads_change_feed |= source.change_feed
            if source.name in model.replaced_inputs and key not in feed.tables:
                feed.warnings.append(_of_a_replaced_input(model, source))
            until = backlog.tables[key].version if backlog and key in backlog.tables else None
            return feed.add_rows(key, read_new_rows(spark, source, feed.tables.get(key), until))
        if isinstance(source, KafkaSpec):
            ranges = backlog.records.get(key, {}) if backlog else None
            return feed.add_records(key, source, read_new_records(spark, source, feed.topics.get(key), ranges))
        known = feed.folders.get(key)
        if backlog is None:
            step = first_step(spark, source, ledger, has_begun=known is not None)
        else:
            step = next_step(source, backlog.files.get(key, ()))
        return feed.add_files(read_new_files(spark, source, step, known, purpose_of(model, known, stored, is_shared)))

    plans = {
        flow: plan_flow(flow.sql) if model.copy is None else FlowPlan() for flow, readers in found.flows if readers
    }
    states = {
        flow: state_of(_keys_in_order(flow.sql, plans[flow], readers), plans[flow].signature, last)
        for flow, readers in found.flows
        if readers
    }
    feed.states += [state for state in states.values() if state.signature and state not in feed.states]
    new = {stream: gained(stream.key, source) for stream, source in found.sources.items()}
    feed.gains = [stream.input for stream, (_, has_input) in new.items() if has_input]
    feed.has_input |= bool(feed.gains)
    for flow, readers in found.flows:
        if not readers:
            feed.flows.append(backfills.queries[flow])
            continue
        inputs = {
            form: new[readers[form]][0]
            if form in readers
            else whole_input(spark, flow.sql, form, places, feed.warnings, feed.rescues, model)
            for form in find_forms(flow.sql)
        }
        query, has_input = without_marks(replace_forms(flow.sql, inputs)), any(new[s][1] for s in readers.values())
        if has_input and model.copy is None:
            refuse_unmarked_aggregates(spark, flow.sql, query)
        if has_input:
            refuse_lost_values(spark, feed.rescues, _as_read(spark, model, query, places) if feed.rescues else query)
        is_stateful = plans[flow].operators or plans[flow].is_open_ended
        feed.flows.append(
            StatefulFlow(plans[flow], [*inputs.values()], query, states[flow], has_input, flow.sql)
            if is_stateful
            else query
        )
    return feed


def _of_a_replaced_input(model: ModelSpec, source: TableStream) -> str:
    """Only a model that is rebuilt as often as its input can stream it."""
    cause = f"{source.name} is a `table` model, which each run replaces, so a stream of it would stop at the next run."
    remedy = "Make that model a streaming_table or `incremental`, or this one a materialized_view."
    if not model.full_refresh:
        raise ConfigError(cause, remedy)
    return f"{cause} {remedy}"


def _as_read(spark: Spark, model: ModelSpec, query: str, places: Places) -> str:
    """A hidden table keeps every value, but it is the user's query over it that must."""
    if model.reader_sql is None:
        return query
    return batch_sql(spark, model.reader_sql, places, []).replace(model.table.sql, subquery(query))


def _keys_in_order(sql: str, plan: FlowPlan, readers: Mapping[Form, Stream]) -> list[str]:
    forms = find_forms(sql)
    return [readers[form].key for form in dict.fromkeys((*(forms[number] for number in plan.reads), *readers))]
