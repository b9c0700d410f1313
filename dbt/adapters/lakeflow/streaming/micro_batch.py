"""A micro-batch: a model's query over only what its streams have gained since the last update."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.positions import Position
from dbt.adapters.lakeflow.checkpoint.side_status import LEDGER
from dbt.adapters.lakeflow.checkpoint.state import Backfill, FlowsState, FlowState, Stream
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.backlog import Backlog
from dbt.adapters.lakeflow.sources.base import NewInput, ReadContext, Source
from dbt.adapters.lakeflow.sources.batch import batch_sql, read_whole
from dbt.adapters.lakeflow.sources.files.source import NewFiles
from dbt.adapters.lakeflow.sources.rescues import Rescue, refuse_lost_values
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.flows import Flow, union_of
from dbt.adapters.lakeflow.sql.extensions.forms import Form, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import without_watermark_aliases
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.streaming.backfills import resolve_backfills
from dbt.adapters.lakeflow.streaming.compile.plan import FlowPlan, plan_flow
from dbt.adapters.lakeflow.streaming.state_lookup import state_of
from dbt.adapters.lakeflow.streaming.user_aggregates import refuse_unmarked_aggregates
from dbt.adapters.lakeflow.update.context import Context

_TINY_BYTES = 128 * 1024


@dataclass(frozen=True)
class StatefulFlow:
    """A flow with windows, a join of streams or DISTINCT. Its new rows are known only once it has been run."""

    plan: FlowPlan
    # A query for the rows of each of its forms, and its own SQL over those, which has the right columns.
    inputs: Sequence[str]
    batch_query: str
    state: FlowState
    has_input: bool
    # As it is written.
    sql: str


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

    @property
    def query(self) -> str:
        """A query for the new rows of all flows. One with state gives none until it has been run."""
        return union_of(
            [f if isinstance(f, str) else f"SELECT * FROM {subquery(f.batch_query)} WHERE false" for f in self.flows]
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

    @property
    def is_tiny(self) -> bool:
        """Whether its new input is known to be a few thousand rows at most."""
        sizes = [new.bytes for new in self.inputs.values()]
        return not (self.due or self.has_state or None in sizes) and sum(filter(None, sizes)) < _TINY_BYTES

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
    inputs = _read_inputs(context, found.sources)
    rescues = [*backfills.rescues, *(rescue for new in inputs.values() for rescue in new.rescues)]
    flows = [
        _over_new_input(context, flow, *plans[flow], {form: inputs[s] for form, s in readers.items()}, rescues)
        if readers
        else backfills.queries[flow]
        for flow, readers in found.flows
    ]
    stateful = list(last.flows.stateful) if last else []
    stateful += [state for _, state in plans.values() if state.signature and state not in stateful]
    return MicroBatch(
        flows=flows,
        has_input=bool(backfills.due) or any(new.has_rows for new in inputs.values()),
        inputs=inputs,
        due=backfills.due,
        positions={**(last.positions if last else {}), **{s.key: new.position for s, new in inputs.items()}},
        state=FlowsState(found.known, backfills.known, stateful),
        rescues=rescues,
    )


def _plan(context: Context, flow: Flow, readers: Mapping[Form, Stream]) -> tuple[FlowPlan, FlowState]:
    plan = plan_flow(flow.sql) if context.model.copy is None else FlowPlan()
    forms = find_forms(flow.sql)
    in_order = dict.fromkeys((*(forms[number] for number in plan.reads), *readers))
    return plan, state_of([readers[form].key for form in in_order], plan.signature, context.state)


def _read_inputs(context: Context, sources: Mapping[Stream, Source]) -> dict[Stream, NewInput]:
    model, positions = context.model, context.state.positions if context.state else {}
    ledger = context.side_table(LEDGER)
    reading = ReadContext(context.spark, model.sql, model, ledger, context.stored_columns, context.is_shared)
    inputs = {}
    for stream, source in sources.items():
        remainder = context.backlog.sources.get(stream.key, source)
        inputs[stream] = remainder.read_new(reading, stream, positions.get(stream.key))
        context.warn(*inputs[stream].warnings)
    return inputs


def _over_new_input(
    context: Context,
    flow: Flow,
    plan: FlowPlan,
    state: FlowState,
    new: Mapping[Form, NewInput],
    rescues: list[Rescue],
) -> str | StatefulFlow:
    """Rewrite a flow over its streams' new rows, and all the rows of its other forms. `rescues` gains theirs."""
    spark, model = context.spark, context.model
    queries = {}
    for form in find_forms(flow.sql):
        if form in new:
            queries[form] = new[form].query
        else:
            whole = read_whole(spark, flow.sql, form, context.run.resolver, model)
            queries[form] = whole.query
            context.warn(*whole.warnings)
            rescues += whole.rescues
    query = without_watermark_aliases(replace_forms(flow.sql, queries))
    has_input = any(each.has_rows for each in new.values())
    if has_input and model.copy is None:
        refuse_unmarked_aggregates(spark, flow.sql, query)
    if has_input and rescues:
        refuse_lost_values(spark, rescues, _as_read(context, query))
    if plan.operators or plan.is_open_ended:
        return StatefulFlow(plan, [*queries.values()], query, state, has_input, flow.sql)
    return query


def _as_read(context: Context, query: str) -> str:
    """Return the query whose rows the user sees. For a hidden input table, that is the user's query over it."""
    model = context.model
    if model.reader_sql is None:
        return query
    reader = batch_sql(context.spark, model.reader_sql, context.run.resolver, [])
    return reader.replace(model.table.sql, subquery(query))
