"""Cut a flow's query into what works row by row and what needs state, or name what no stream can do."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from sqlglot import exp

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import Watermark
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, conjuncts, function_name, parse, render
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens
from dbt.adapters.lakeflow.streaming.compile import refusals as shape
from dbt.adapters.lakeflow.streaming.compile.ctes import without_ctes
from dbt.adapters.lakeflow.streaming.compile.event_time import (
    EventTime,
    event_time_of,
    passed_on,
    spell_out_window_times,
)
from dbt.adapters.lakeflow.streaming.compile.from_clause import JoinedRows, Source
from dbt.adapters.lakeflow.streaming.compile.watermark_sources import WatermarkSource, add_filters
from dbt.adapters.lakeflow.streaming.operators.aggregate import WINDOW_FUNCTIONS, Aggregate, timed_key
from dbt.adapters.lakeflow.streaming.operators.base import Operator
from dbt.adapters.lakeflow.streaming.operators.distinct import Distinct
from dbt.adapters.lakeflow.streaming.operators.first_by_key import FirstByKey
from dbt.adapters.lakeflow.streaming.operators.join import Join

# A plan reads its forms and its operators like tables, under these names and a number.
FORM = "__lakeflow_form_"
OPERATOR = "__lakeflow_operator_"


@dataclass
class FlowPlan:
    """A flow's stateful operators, and the query over their output. With no operator, `query` is empty."""

    query: str = ""
    operators: dict[str, Operator] = field(default_factory=dict)
    watermark_sources: list[WatermarkSource] = field(default_factory=list)
    # The numbers of its streamed forms, in the order in which its joins and unions take them.
    reads: list[int] = field(default_factory=list)
    # Whether it has an aggregate whose groups never become final, so that no row of it can be appended.
    is_open_ended: bool = False
    # The first of its columns that has a watermark's event time.
    event_time: str | None = None

    @property
    def signature(self) -> list[tuple[str, str]]:
        """A description and a hash of each thing that the flow's state depends on."""
        parts = [operator.signature for operator in self.operators.values()]
        if parts:
            parts += [("watermark", each.watermark.alias) for each in self.watermark_sources]
        return [(what, fingerprint(definition)) for what, definition in parts]


@dataclass(frozen=True)
class _Stream:
    """What is known of a relation that reads a stream."""

    times: Sequence[EventTime] = ()
    # The watermark sources that a filter on this relation reaches.
    watermark_sources: Sequence[WatermarkSource] = ()
    # How many milliseconds its watermark is behind the flow's, as a join beneath it holds rows back.
    lag: int = 0
    has_state: bool = False
    is_open_ended: bool = False


@lru_cache(maxsize=1024)
def plan_flow(sql: str) -> FlowPlan:
    """Plan a flow's query. `sql` has aliases for its watermarks, and streams only tables, files and topics."""
    forms = find_forms(sql)
    try:
        query = parse(replace_forms(sql, {form: f"SELECT * FROM {FORM}{n}" for n, form in enumerate(forms)}))
    except NotUnderstood as unknown:
        shape.require_plain(sql, unknown)
        return FlowPlan()
    streamed = {f"{FORM}{n}" for n, form in enumerate(forms) if form.streamed}
    try:
        plan = _plan(query.tree.copy(), streamed)
        # With no operator, the user's own text is sent.
        return _plan(query.exact_tree, streamed) if plan.operators else plan
    except NotUnderstood as unknown:
        raise shape.unclear(unknown) from None


def _plan(tree: exp.Query, streamed: set[str]) -> FlowPlan:
    planner = _Planner(streamed)
    root = exp.Subquery(this=without_ctes(tree, streamed))
    stream = planner.relation(root)
    if stream is None:
        raise ConfigError("The final SELECT does not read the stream.", "Select from it, or remove it.")
    plan = planner.plan
    plan.is_open_ended, plan.event_time = stream.is_open_ended, next((time.name for time in stream.times), None)
    plan.query = render(root.this) if plan.operators else ""
    return plan


@dataclass
class _Planner:
    """Cuts the operators out of a tree. Each method gives None for a relation that reads no stream."""

    streamed: set[str]
    plan: FlowPlan = field(default_factory=FlowPlan)

    def relation(self, node: exp.Expr) -> _Stream | None:
        if isinstance(node, exp.Table):
            stream = _Stream() if node.name in self.streamed else None
            if stream:
                self.plan.reads.append(int(node.name.removeprefix(FORM)))
        elif isinstance(node, exp.Subquery | exp.Lateral):
            stream = self.relation(node.this)
        elif isinstance(node, exp.SetOperation):
            return self._set_operation(node)
        elif isinstance(node, exp.Select):
            return self._select(node)
        else:
            return None
        if node.args.get("joins") and (stream or any(self.relation(join.this) for join in node.args["joins"])):
            raise ConfigError("A stream cannot be read by a join in brackets.", "Remove them, or make the join a CTE.")
        if stream and not stream.is_open_ended:
            shape.require_row_by_row(node)
        return stream

    def _aliased(self, node: exp.Expr, number: int) -> _Stream | None:
        """Plan a relation in FROM, give it an alias if it has none, and register its watermark if it has one."""
        stream, names = self.relation(node), [name.lower() for name in node.alias_column_names]
        if not node.alias_or_name or (isinstance(node, exp.Subquery) and not node.alias):
            node.set("alias", exp.TableAlias(this=exp.to_identifier(f"__lakeflow_relation_{number}")))
        alias, watermark = node.alias_or_name.lower(), Watermark.of_alias(names[0]) if names else None
        if watermark:
            node.args["alias"].set("columns", None)
            if stream is None:
                raise ConfigError(
                    f"The watermark on `{watermark.column}` is not on a stream.", "Read it with stream()."
                )
            if stream.has_state or stream.times:
                raise ConfigError(
                    f"The watermark on `{watermark.column}` follows another, an aggregate, DISTINCT or a stream join.",
                    "Give each stream one watermark, directly after stream(...).",
                )
            watermark_source = WatermarkSource(watermark, f"SELECT * FROM {render(node)}", alias, watermark.column)
            self.plan.watermark_sources.append(watermark_source)
            return _Stream([EventTime(alias, watermark.column)], [watermark_source])
        if stream is None or names:
            return stream and replace(stream, times=(), watermark_sources=())
        for watermark_source in stream.watermark_sources:
            watermark_source.alias = alias
        return replace(stream, times=[replace(time, relation=alias) for time in stream.times])

    def _set_operation(self, node: exp.SetOperation) -> _Stream | None:
        items = list(map(render, node.selects))
        left, right = map(self.relation, (node.this, node.expression))
        if left is None and right is None:
            return None
        if (left and left.is_open_ended) or (right and right.is_open_ended):
            return _Stream(is_open_ended=True)
        if not isinstance(node, exp.Union):
            raise shape.refusal(node.key.upper())
        if left is None or right is None:
            raise ConfigError(
                "A branch of an inner UNION reads no stream, so each update would add its rows again.",
                "Stream every branch, or make it a backfill in the top-level UNION ALL.",
            )
        shape.require_row_by_row(node)
        times = left.times if right.times else ()
        stream = _Stream(times, lag=max(left.lag, right.lag), has_state=left.has_state or right.has_state)
        if not node.args.get("distinct"):
            return stream
        node.set("distinct", False)
        return self._distinct(node, stream, items)

    def _select(self, select: exp.Select) -> _Stream | None:
        joins, start = select.args.get("joins") or [], select.args.get("from_")
        relations = [start.this, *(join.this for join in joins)] if start else []
        streams = [self._aliased(relation, number) for number, relation in enumerate(relations)]
        if any(self.relation(inner) for inner in shape.subqueries(select)):
            raise shape.refusal("A subquery in an expression")
        read = [stream for stream in streams if stream]
        if not read:
            return None
        if any(stream.is_open_ended for stream in read):
            return _Stream(is_open_ended=True)
        for number, lateral in enumerate(select.args.get("laterals") or (), len(relations)):
            lateral.args["alias"].set("this", exp.to_identifier(lateral.alias or f"__lakeflow_relation_{number}"))
        times = [time for stream in read for time in stream.times]
        where = conjuncts(select.args["where"].this) if select.args.get("where") else []
        join = self._join(select, streams, where) if read[1:] else None
        shape.require_streamable_joins(joins[bool(join) :], [bool(stream) for stream in streams[bool(join) :]])
        lag = max(stream.lag for stream in read) + (max(join.left.wait, join.right.wait, 0) if join else 0)
        stream = _Stream(passed_on(select.expressions, times), (), lag, bool(join) or read[0].has_state)

        watermark_sources = [stream.watermark_sources if stream else () for stream in streams]
        if shape.is_aggregate(select):
            add_filters(select, watermark_sources, where)
            return self._aggregate(select, Source(select, join), times, stream)
        if select.expressions[-1].alias in list(Deduplication):
            return self._first_by_key(select, stream)
        shape.require_row_by_row(select)
        if joins or select.args.get("laterals"):
            add_filters(select, watermark_sources, where)
        else:
            risen = [each for each in read[0].watermark_sources if each.rise(select, where)]
            add_filters(select, [[each for each in read[0].watermark_sources if each not in risen]], where)
            stream = replace(stream, watermark_sources=risen)
        key = [render(item) for item in select.expressions]
        spell_out_window_times(select, times)
        is_distinct = bool(select.args.pop("distinct", None))
        node = self._cut(select, JoinedRows(Source(select, join), join)) if join else select
        return self._distinct(node, stream, key) if is_distinct else stream

    def _aggregate(self, select: exp.Select, source: Source, times: Sequence[EventTime], stream: _Stream) -> _Stream:
        key = timed_key(select, times)
        if key is None:
            return _Stream(is_open_ended=True)
        shape.require_plain_groups(select)
        time, function = event_time_of(key, times), function_name(key)
        above = [replace(time, relation="")] if time else [EventTime("", function, is_window=True)]
        named = [(item.unalias(), item.alias.lower() or function) for item in select.expressions]
        shown = [EventTime("", name, True) for value, name in named if function_name(value) in WINDOW_FUNCTIONS]
        stream = replace(stream, times=[*shown, *passed_on(select.expressions, [*above, *filter(None, [time])])])
        items = [render(item) for item in select.expressions]
        spell_out_window_times(select, times)
        is_distinct = bool(select.args.pop("distinct", None))
        node = self._cut(select, Aggregate(self._next_name, source, time.instant if time else key, stream.lag))
        stream = replace(stream, has_state=True)
        return self._distinct(node, stream, items) if is_distinct else stream

    def _distinct(self, node: exp.Expr, stream: _Stream, items: Sequence[str]) -> _Stream:
        key = [normalized_tokens(item.lower()) for item in items]
        self._cut(node, Distinct(self._next_name, render(node), key, next(iter(stream.times), None), stream.lag))
        return replace(stream, watermark_sources=(), has_state=True)

    def _first_by_key(self, select: exp.Select, stream: _Stream) -> _Stream:
        """Plan the SELECT that numbers the rows in `sql/extensions/first_rows.py`."""
        number = select.expressions.pop()
        kind, keys = Deduplication(number.alias), [key.name for key in number.this.args["partition_by"]]
        if kind is Deduplication.DROP_DUPLICATES:
            time, wait = next((each for each in stream.times if each.name in map(str.lower, keys)), None), 0
        elif stream.times:
            time, wait = stream.times[0], max(each.watermark.delay_milliseconds for each in self.plan.watermark_sources)
        else:
            raise ConfigError(
                "dropDuplicatesWithinWatermark() needs a watermark's event time among its columns.",
                "Call withWatermark() first, or call dropDuplicates().",
            )
        self._cut(select, FirstByKey(self._next_name, kind, render(select), keys, time, wait, stream.lag))
        return replace(stream, watermark_sources=(), has_state=True)

    def _join(self, select: exp.Select, streams: list[_Stream | None], where: list[exp.Expr]) -> Join:
        left, right, *others = streams
        if left is None or right is None or any(others):
            raise ConfigError(
                "Two streams can only be joined as the first two relations of a FROM clause.",
                "Join tables after them, and a third stream in a SELECT of its own.",
            )
        return Join.of(f"join{self._next_name}", select, left.times, right.times, where, max(left.lag, right.lag))

    @property
    def _next_name(self) -> str:
        return str(len(self.plan.operators))

    def _cut(self, node: exp.Expr, operator: Operator) -> exp.Expr:
        name = OPERATOR + self._next_name
        self.plan.operators[name] = operator
        return node.replace(exp.select("*").from_(name))
