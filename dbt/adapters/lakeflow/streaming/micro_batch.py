"""A micro-batch: a model's query over only what its streams have gained since the last update."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from dbt.adapters.lakeflow.checkpoint.outbox import FILE
from dbt.adapters.lakeflow.checkpoint.positions import Position, TablePosition
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER
from dbt.adapters.lakeflow.checkpoint.state import Backfill, FlowsState, FlowState, ModelState, Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.sources.backlog import Backlog
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, Source
from dbt.adapters.lakeflow.sources.batch import batch_sql, read_whole
from dbt.adapters.lakeflow.sources.files.source import NewFiles
from dbt.adapters.lakeflow.sources.rescues import Rescue, refuse_lost_values
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.sizing import TINY_BYTES
from dbt.adapters.lakeflow.sql.extensions.flows import Flow, union_of
from dbt.adapters.lakeflow.sql.extensions.forms import Form, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import without_watermark_aliases
from dbt.adapters.lakeflow.sql.quoting import literal, subquery
from dbt.adapters.lakeflow.sql.tokens import tokenize, word
from dbt.adapters.lakeflow.streaming.backfills import resolve_backfills
from dbt.adapters.lakeflow.streaming.compile.plan import FORM, FlowPlan, plan_flow
from dbt.adapters.lakeflow.streaming.compile.tracing import carrying_file
from dbt.adapters.lakeflow.streaming.state_lookup import state_of
from dbt.adapters.lakeflow.streaming.user_aggregates import refuse_unmarked_aggregates
from dbt.adapters.lakeflow.update.context import Context


@dataclass(frozen=True)
class StatefulFlow:
    """A flow with windows, a join of streams or DISTINCT. Its new rows are known only once it has been run."""

    plan: FlowPlan
    # A query for the rows of each of its forms, and its own SQL over those, which has the right columns.
    inputs: Sequence[str]
    batch_query: str
    state: FlowState
    has_input: bool
    # As it is written, to be run as a batch.
    written: "FlowQuery"


@dataclass(frozen=True)
class FlowQuery:
    """A flow as a query that can be run over any rows of its streams. It has no state."""

    sql: str
    streams: Mapping[Form, Stream]
    # A query for each of its other forms.
    others: Mapping[Form, str]

    def over(self, rows: Mapping[Stream, str]) -> str:
        queries = {**self.others, **{form: rows[stream] for form, stream in self.streams.items()}}
        return without_watermark_aliases(replace_forms(self.sql, queries))

    def traced(self, inputs: Mapping[Stream, NewInput]) -> str | None:
        """Return a query for its new rows with FILE as its last column, if it can tell which file each is from."""
        (form, stream), *more = self.streams.items()
        new, rows = inputs[stream], {each: inputs[each].query for each in self.streams.values()}
        if more or not isinstance(new, NewFiles) or not new.read.files:
            return None
        if len(new.read.files) == 1:
            uri = literal(f"file://{quote(new.spec.path(new.read.files[0].name))}")
            return f"SELECT *, {uri} AS {FILE} FROM {subquery(self.over(rows))}"
        forms = find_forms(self.sql)
        if (sql := carrying_file(self.sql, forms.index(form))) is None:
            return None
        queries = {**self.others, form: new.read.traced_query}
        sql = re.sub(rf"{FORM}(\d+)", lambda name: subquery(queries[forms[int(name[1])]]), sql)
        return f"SELECT * EXCEPT ({FILE}), {FILE} FROM {subquery(sql)}"


@dataclass(frozen=True)
class MicroBatch:
    # For each flow, a query for its new rows, or what is needed to compute them.
    flows: Sequence[str | StatefulFlow] = ()
    has_input: bool = False
    inputs: Mapping[Stream, NewInput] = field(default_factory=dict)
    # The backfills that this update runs.
    due: Sequence[Backfill] = ()
    # What the checkpoint gets. A stream that the query no longer has keeps its position, so that it can be put back.
    positions: Mapping[str, Position] = field(default_factory=dict)
    state: FlowsState = field(default_factory=FlowsState)
    # The parts of its query in which values from files did not fit their columns.
    rescues: Sequence[Rescue] = ()
    # Rows that came too late for a watermark; None if there is none.
    late: int | None = None
    # Rows that an operator has left out for their keys.
    duplicates: int | None = None
    # By their places among `flows`: those that work row by row, and for those that can say, their rows with FILE.
    row_wise: Mapping[int, FlowQuery] = field(default_factory=dict)
    traced: Mapping[int, str] = field(default_factory=dict)

    @property
    def query(self) -> str:
        """A query for the new rows of all flows. One with state gives none until it has been run.

        If any flow is `traced`, its last column is FILE.
        """
        queries = [f if isinstance(f, str) else _none_of(f.batch_query) for f in self.flows]
        if self.traced:
            untraced = [f"SELECT *, CAST(NULL AS string) AS {FILE} FROM {subquery(query)}" for query in queries]
            queries = [self.traced.get(number, query) for number, query in enumerate(untraced)]
        return union_of(queries)

    @property
    def traced_streams(self) -> set[Stream]:
        return {stream for number in self.traced for stream in self.row_wise[number].streams.values()}

    def query_over(self, rows: Mapping[Stream, str]) -> str:
        """Return a query for what the flows that work row by row make of these rows alone."""
        inputs = {stream: rows.get(stream) or _none_of(new.query) for stream, new in self.inputs.items()}
        return union_of(
            [
                self.row_wise[number].over(inputs)
                if number in self.row_wise
                else _none_of(flow if isinstance(flow, str) else flow.batch_query)
                for number, flow in enumerate(self.flows)
            ]
        )

    @property
    def files(self) -> list[NewFiles]:
        return [new for new in self.inputs.values() if isinstance(new, NewFiles)]

    @property
    def upstream_rescues(self) -> list[Rescue]:
        return [rescue for new in self.inputs.values() for rescue in new.upstream_rescues]

    @property
    def backlog(self) -> Backlog:
        return Backlog.of(self.inputs)

    @property
    def has_state(self) -> bool:
        return any(isinstance(flow, StatefulFlow) for flow in self.flows)

    def is_below(self, size: int) -> bool:
        """Whether its new input is known to have fewer bytes."""
        sizes = [new.bytes for new in self.inputs.values()]
        return not (self.due or self.has_state or None in sizes) and sum(filter(None, sizes)) < size

    @property
    def follows_only_tables(self) -> bool:
        """Whether all its input is the commits of tables, and it has read them to their ends."""
        positions = (new.position for new in self.inputs.values())
        are_read = all(isinstance(each, TablePosition) and each.files_read is None for each in positions)
        return bool(self.inputs) and are_read and not self.state.backfills

    @property
    def is_cheap_to_reread(self) -> bool:
        return not (self.due or self.has_state) and all(new.is_cheap_to_reread for new in self.inputs.values())

    @property
    def summary(self) -> str:
        """What is new, in words."""
        if not self.has_input:
            return "no new files" if self.inputs and len(self.files) == len(self.inputs) else "no new input"
        news = [new.summary for new in self.inputs.values() if new.has_rows]
        return ", ".join([*news, *(f"the backfill {backfill.label}" for backfill in self.due)]) or "new input"

    @contextmanager
    def explaining_failures(self, spark: Spark) -> Iterator[None]:
        """Let the inputs put their own errors in place of Spark's, as when a file is gone before it is read."""
        try:
            yield
        except SparkError as error:
            for new in self.inputs.values():
                new.explain_failure(spark, error)
            raise


def read_micro_batch(context: Context) -> MicroBatch:
    """Ask each source for what is new, and put that into the model's query. With no checkpoint, all is new."""
    spark, model, resolver, last = context.spark, context.model, context.run.resolver, context.state
    found = find_streams(model, resolver, last.flows.streams if last else [])
    unstreamed = [flow for flow, readers in found.flows if not readers]
    streamed = [stream.input for stream in found.sources]
    backfills = resolve_backfills(spark, model, unstreamed, streamed, resolver, last.flows if last else None)
    context.warn(*backfills.warnings)
    # An edit that does not fit a flow's state is refused before anything is read.
    plans = {flow: _plan(context, flow, readers) for flow, readers in found.flows if readers}
    # Where no stream is of a table, the only Delta table that is opened here is the ledger.
    with spark.sized({} if last is None or last.table_positions else context.sizing_of_own_tables):
        inputs = _read_inputs(context, found.sources)
    if model.python and spark.python:
        read = ((form, stream) for _, readers in found.flows for form, stream in readers.items())
        spark.python.batches = {(form.source, form.options): inputs[stream].query for form, stream in read}
    rescues = [*backfills.rescues, *(rescue for new in inputs.values() for rescue in new.rescues)]
    flows, row_wise = list[str | StatefulFlow](), dict[int, FlowQuery]()
    for number, (flow, readers) in enumerate(found.flows):
        if not readers:
            flows.append(backfills.queries[flow])
            continue
        query = FlowQuery(flow.sql, readers, _other_inputs(context, flow, readers, rescues))
        flows.append(_over_new_input(context, query, *plans[flow], inputs, rescues))
        if isinstance(flows[-1], str):
            row_wise[number] = query
    stateful = list(last.flows.stateful) if last else []
    stateful += [state for _, state in plans.values() if state.signature and state not in stateful]
    # A file whose rows have kept others out cannot be taken back by itself.
    traceable = {} if model.keeps_first_rows else row_wise
    return MicroBatch(
        flows=flows,
        has_input=bool(backfills.due) or any(new.has_rows for new in inputs.values()),
        inputs=inputs,
        due=backfills.due,
        positions=_positions_after(last, inputs),
        state=FlowsState(found.known, backfills.known, stateful),
        rescues=rescues,
        row_wise=row_wise,
        traced={number: traced for number, flow in traceable.items() if (traced := flow.traced(inputs))},
    )


def require_fitting_state(context: Context) -> None:
    """Stop, as `read_micro_batch` would, if an edit does not fit the state of a flow."""
    if context.state and context.state.flows.stateful:
        for flow, readers in find_streams(context.model, context.run.resolver, context.state.flows.streams).flows:
            if readers:
                _plan(context, flow, readers)


def is_small_job(model: ModelSpec, batch: MicroBatch, size: int = TINY_BYTES) -> bool:
    """Whether the batch is below this size, and query and rules read nothing else. Only speed rests on this."""
    if not batch.is_below(size) or model.python or model.checks:
        return False
    words = [word(token) for sql in (model.sql, *(rule.condition for rule in model.rules)) for token in tokenize(sql)]
    return "join" not in words and words.count("from") == len(find_forms(model.sql))


def _none_of(query: str) -> str:
    return f"SELECT * FROM {subquery(query)} WHERE false"


def _positions_after(last: ModelState | None, inputs: Mapping[Stream, NewInput]) -> dict[str, Position]:
    """Return all positions. That of a table notes an edit of its flow, which no correction can be followed across."""
    positions = dict(last.positions) if last else {}
    definitions = {stream.key: stream.definition for stream in last.flows.streams} if last else {}
    for stream, new in inputs.items():
        before, position = positions.get(stream.key), new.position
        is_edited = definitions.get(stream.key) != stream.definition
        if is_edited and isinstance(before, TablePosition) and isinstance(position, TablePosition):
            position = replace(position, inexact_through=max(before.version, position.inexact_through or 0))
        positions[stream.key] = position
    return positions


def _plan(context: Context, flow: Flow, readers: Mapping[Form, Stream]) -> tuple[FlowPlan, FlowState]:
    plan = plan_flow(flow.sql) if context.model.copy is None else FlowPlan()
    forms = find_forms(flow.sql)
    in_order = dict.fromkeys((*(forms[number] for number in plan.reads), *readers))
    return plan, state_of([readers[form].key for form in in_order], plan.signature, context.state)


def _read_inputs(context: Context, sources: Mapping[Stream, Source]) -> dict[Stream, NewInput]:
    positions = context.state.positions if context.state else {}
    reading, inputs = read_context(context), {}
    for stream, source in sources.items():
        since = positions.get(stream.key)
        if context.reader is None:
            inputs[stream] = context.backlog.sources.get(stream.key, source).read_new(reading, stream, since)
        elif since is None and context.state:
            raise ConfigError(f"It has not begun to read {stream.input}.", "First run it with `dbt run`.")
        else:
            inputs[stream] = context.reader(source, reading, stream, since)
        context.warn(*inputs[stream].warnings)
    return inputs


def read_context(context: Context) -> ReadContext:
    spark, model = context.spark, context.model
    former = context.former_table(LEDGER)
    return ReadContext(
        spark, model.sql, model, context.side_table(LEDGER), context.stored_columns, context.is_shared, former
    )


def _other_inputs(
    context: Context, flow: Flow, readers: Mapping[Form, Stream], rescues: list[Rescue]
) -> dict[Form, str]:
    """Return a query for all the rows of each form that is not streamed. `rescues` gains theirs."""
    queries = {}
    for form in find_forms(flow.sql):
        if form not in readers:
            whole = read_whole(context.spark, flow.sql, form, context.run.resolver, context.model)
            queries[form] = whole.query
            context.warn(*whole.warnings)
            rescues += whole.rescues
    return queries


def _over_new_input(
    context: Context,
    flow: FlowQuery,
    plan: FlowPlan,
    state: FlowState,
    inputs: Mapping[Stream, NewInput],
    rescues: Sequence[Rescue],
) -> str | StatefulFlow:
    """Rewrite a flow over its streams' new rows."""
    query = flow.over({stream: new.query for stream, new in inputs.items()})
    has_input = any(inputs[stream].has_rows for stream in flow.streams.values())
    if has_input and context.model.copy is None:
        refuse_unmarked_aggregates(context.spark, flow.sql, query)
    if has_input and rescues:
        refuse_lost_values(context.spark, rescues, _as_read(context, query))
    if plan.operators or plan.is_open_ended:
        queries = [flow.others.get(form) or inputs[flow.streams[form]].query for form in find_forms(flow.sql)]
        return StatefulFlow(plan, queries, query, state, has_input, flow)
    return query


def _as_read(context: Context, query: str) -> str:
    """Return the query whose rows the user sees. For a hidden input table, that is the user's query over it."""
    model = context.model
    if model.reader_sql is None:
        return query
    reader = batch_sql(context.spark, model.reader_sql, context.run.resolver, [])
    return reader.replace(model.table.sql, subquery(query))
