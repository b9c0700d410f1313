"""Inspect a view: its query at this moment, what its sources did since the last refresh, and its plan."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.state import ModelState, StageTable, ViewState
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.delta.constraints import are_stored
from dbt.adapters.lakeflow.errors import ConfigError, SparkError, without_values
from dbt.adapters.lakeflow.expectations.checks import check_changed
from dbt.adapters.lakeflow.expectations.enforcement import stored_once
from dbt.adapters.lakeflow.expectations.evaluation import helper_columns, kept_of, with_actions
from dbt.adapters.lakeflow.expectations.keys import Keys, order_of
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.compile.query import compile_view
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Read, Reads, Step
from dbt.adapters.lakeflow.ivm.rows import netted, write_rows
from dbt.adapters.lakeflow.ivm.view import ViewPlan
from dbt.adapters.lakeflow.materializations.materialized_view.frozen import FrozenRegion
from dbt.adapters.lakeflow.materializations.materialized_view.source_changes import Difference, SourceChange, rows_of
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.delta.changes import Change, Unreadable
from dbt.adapters.lakeflow.sources.query.snapshot import QuerySnapshot, snapshot_of_query
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens
from dbt.adapters.lakeflow.sql.unused_columns import names_that_matter
from dbt.adapters.lakeflow.update.columns import output_columns
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.transaction import Transaction

# Raise this when the same query would be planned with other stages or other columns in them.
_COMPILER_VERSION = 4


@dataclass(frozen=True)
class _Probe:
    """Asks Spark for the plan. Every query names its tables' versions, so one answer serves the whole run."""

    spark: Spark

    def columns_of(self, query: str) -> Sequence[Column]:
        return self.spark.cached(None, ("columns", query), partial(self.spark.columns_of, query))

    def declared_columns_of(self, query: str) -> Sequence[Column]:
        return self.spark.cached(None, ("declared", query), partial(self.spark.declared_columns_of, query))

    def row(self, sql: str, no_codegen: bool = False) -> tuple[Any, ...]:
        return self.spark.cached_result(sql, no_codegen).rows[0]


@dataclass
class View:
    """A view as one update sees it: its query at a snapshot, and what its sources did since. It only reads."""

    context: Context
    # The model's SQL; with `rules`, each row has its action.
    written: str
    snapshot: QuerySnapshot
    # The columns of that.
    computed: list[Column]
    definition: str
    frozen: FrozenRegion | None = None
    # Of a Python view, as its checkpoint has it.
    python: str | None = None
    # What its rules are evaluated on, at no snapshot.
    rows: TypedRows | None = None
    # What each comparison of a source's versions has found so far. None stands for the same rows.
    differences: dict[TableName, Difference | None] = field(default_factory=dict)

    @classmethod
    def inspect(cls, context: Context) -> "View":
        model = context.model
        written, snapshot, rows = _snapshot_of(context)
        if part := model.python and model.python.volatile_part:
            snapshot = replace(snapshot, volatile_because=f"`{part}` in its code may give another result each time")
        definition = definition_of(model, snapshot)
        view = cls(context, written, snapshot, output_columns(context.spark, snapshot.snapshot_sql), definition)
        return replace(view, rows=rows, frozen=FrozenRegion.of(context.spark, model, view.columns))

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.context.model.enforced_rules

    @property
    def columns(self) -> list[Column]:
        """The table's."""
        return self.computed[: -len(helper_columns(self.rules))] if self.rules else self.computed

    @property
    def needs_change(self) -> bool:
        """Whether a refresh must have the change of its rows before it writes."""
        return bool(self.rules or self.frozen or self.context.model.checks)

    @property
    def exact_sql(self) -> str:
        return self.snapshot.exact_sql(self.computed)

    @property
    def kept_sql(self) -> str:
        """What the table must equal."""
        return kept_of(self.exact_sql, self.rules) if self.rules else self.exact_sql

    @property
    def stored(self) -> str:
        return f"SELECT * FROM {self.context.stored_version}"

    @property
    def follows_only_tables(self) -> bool:
        """Whether its rows rest on the tables that its own text names, and on no view, function or clock."""
        snapshot = self.snapshot
        if snapshot.volatile_because or snapshot.evaluation_time or snapshot.functions or self.frozen:
            return False
        return snapshot.sql == self.written

    @property
    def has_stored_columns(self) -> bool:
        return [(c.name, c.tree) for c in self.columns] == [(c.name, c.tree) for c in self.context.stored_columns]

    @property
    def is_redefined(self) -> bool:
        last = self.context.state
        return last is None or last.definition != self.definition or not self.has_stored_columns

    @property
    def writes_only_differences(self) -> bool:
        """Whether a recompute keeps the table, so that the models downstream go on as after a refresh."""
        context = self.context
        if context.model.python is None or context.rebuild:
            return self.is_of_another_compiler
        return self.has_stored_columns and are_stored(context.model.constraints, context.stored.properties)

    @property
    def is_of_another_compiler(self) -> bool:
        """Whether another release planned the stored table, which has the right columns and constraints."""
        last, context = self.context.state, self.context
        if last is None or last.view.compiler == _COMPILER_VERSION or self.frozen:
            return False
        return self.has_stored_columns and are_stored(context.model.constraints, context.stored.properties)

    def redefinition(self) -> str | None:
        """How it differs from the view that the stored rows belong to."""
        last = self.context.state
        assert last is not None
        if last.definition != self.definition:
            if self.is_of_another_compiler:
                return "this release of the adapter plans it anew"
            functions = ", or that of a function in it," if self.snapshot.functions else ""
            through_views = normalized_tokens(self.snapshot.sql) != normalized_tokens(self.written)
            return f"its definition{', or that of a view beneath it,' if through_views else functions} changed"
        for name, snapshot in self.snapshot.snapshots.items():
            before, now = last.table_positions.get(str(name)), snapshot.position
            if before and snapshot.is_table_of(before) and before.columns_hash != now.columns_hash:
                return f"the columns of {name} changed"
        return "its columns changed" if not self.has_stored_columns else None

    @property
    def has_grown_source(self) -> bool:
        """Whether a column of one of its sources has taken another type, as those that come from files do."""
        try:
            return any(entry.shows_widening or entry.retypes for change in self.commits for entry in change.entries)
        except Unreadable:
            return False

    @cached_property
    def used_columns(self) -> dict[TableName, Sequence[Column]]:
        """Of each source. A change in any other, such as an audit column, is none to the view."""
        snapshot = self.snapshot
        outputs = [column.name for column in self.computed]
        names = names_that_matter(snapshot.sql, snapshot.query.tree, outputs) if snapshot.query else None
        names = None if self.context.model.python else names
        return {
            name: [c for c in table.columns if names is None or c.name.lower() in names] or table.columns[:1]
            for name, table in snapshot.snapshots.items()
        }

    @cached_property
    def sources(self) -> dict[TableName, SourceChange]:
        """What each did since the last refresh. Raises Unreadable if that cannot be told."""
        last, sources = self.context.state, {}
        assert last is not None
        for name, snapshot in self.snapshot.snapshots.items():
            if (since := last.table_positions.get(str(name))) is None:
                raise Unreadable(f"it has not read {name} before")
            size = last.view.sizes.get(str(name), 0)
            sources[name] = SourceChange.of(self.context.spark, snapshot, since, self.used_columns[name], size)
        return sources

    @property
    def commits(self) -> list[Change]:
        return [source.commits for source in self.sources.values() if source.commits]

    @property
    def awaiting_comparison(self) -> dict[TableName, SourceChange]:
        waiting = (name for name in self.sources if name not in self.differences)
        return {name: self.sources[name] for name in waiting if self.sources[name].needs_comparison}

    @property
    def changed_inputs(self) -> list[str]:
        assert self.context.state is not None
        tables = [str(name) for name, each in self.sources.items() if self.differences.get(name, each.may_have_rows)]
        has_clock_moved = self.context.state.view.evaluation_time != self.snapshot.evaluation_time
        return [*tables, "the clock"] if has_clock_moved else tables

    @cached_property
    def sizes(self) -> dict[TableName, int]:
        """Of the sources, in bytes. Asking Delta would make it rebuild each table's state."""
        before = self.context.state.view.sizes if self.context.state else {}
        with suppress(Unreadable):
            if before:
                return {name: source.bytes for name, source in self.sources.items()}
        return {name: table.bytes or before.get(str(name), 0) for name, table in self.snapshot.snapshots.items()}

    @cached_property
    def current(self) -> Reads:
        tables = {name: Read(rows_of(each, self.used_columns[name])) for name, each in self.snapshot.snapshots.items()}
        clock = {Clock(name).table: Clock(name).read(at, at) for name, at in self.snapshot.evaluation_time.items()}
        return Reads(tables | clock)

    @property
    def reads(self) -> Reads:
        compared = {name: self.sources[name].compared(difference) for name, difference in self.differences.items()}
        is_erasing = self.context.run.is_erasing or any(e.erasure for change in self.commits for e in change.entries)
        return Reads(self._reads_by_the_logs | compared, _Probe(self.context.spark), hides_keys=is_erasing)

    @cached_property
    def _reads_by_the_logs(self) -> dict[TableName, Read]:
        last = self.context.state
        assert last is not None
        tables = {name: source.read(self.context.spark) for name, source in self.sources.items()}
        times = self.snapshot.evaluation_time.items()
        return tables | {Clock(name).table: Clock(name).read(at, last.view.evaluation_time[name]) for name, at in times}

    @cached_property
    def plan(self) -> ViewPlan:
        last = self.context.state
        assert self.snapshot.query is not None
        try:
            spark, tree = self.context.spark, self.snapshot.query.exact_tree
            with_text = (name for name, used in self.used_columns.items() if any("string" in c.type for c in used))
            padding = Padding(_Probe(spark).declared_columns_of, [self.current[name].new for name in with_text])
            plan = compile_view(tree, self.current, spark.columns_of, not self.needs_change, padding)
            # Stages that are stored have passed this check.
            checked = last is not None and last.view.stages and last.definition == self.definition
            if not checked and [c.type for c in plan.columns()] != [c.type for c in self.computed]:
                raise NotUnderstood("a query whose types change once it is rewritten")
        except SparkError as error:
            raise NotUnderstood(f"a query that Spark rejects once rewritten ({without_values(error)})") from None
        return plan

    def write(self, transaction: Transaction, change: Changes) -> Step:
        """Check a change of the kept rows, and return the write that applies it outside the frozen region."""
        if self.frozen:
            named = f"SELECT * FROM ({change.sql}) AS changed({identifiers(c.name for c in self.columns)}, {WEIGHT})"
            self.frozen.check_arrivals(self.context, named, self.columns)
            change = replace(change, sql=self.frozen.following(named, self.stored))
        if self.context.model.checks:
            change = replace(change, sql=stored_once(transaction, netted(change, self.columns)))
            check_changed(transaction, change.sql, self.columns)
        return write_rows(change, self.context.model.table.sql, self.stored, self.columns)

    def idle_state(self) -> ModelState:
        """Return what the checkpoint remembers when only the positions move."""
        last = self.context.state
        assert last is not None
        state = self.next_state(last.view.stages, last.counts)
        return replace(state, view=replace(state.view, frozen=last.view.frozen))

    def next_state(self, stages: Mapping[str, StageTable], counts: Counts) -> ModelState:
        """Return what the checkpoint remembers once the table equals this snapshot of the query."""
        sizes = {str(name): size for name, size in self.sizes.items()}
        frozen = self.frozen.condition if self.frozen else None
        return ModelState(
            self.definition,
            counts,
            positions={str(name): table.position for name, table in self.snapshot.snapshots.items()},
            view=ViewState(
                dict(stages), dict(self.snapshot.evaluation_time), sizes, _COMPILER_VERSION, frozen, self.python
            ),
        )


def definition_of(model: ModelSpec, snapshot: QuerySnapshot) -> str:
    """Return a hash of all that decides a view's rows and stages, apart from its input."""
    data_hash = replace(model, sql=snapshot.sql, rules=model.enforced_rules).data_hash
    keeps_stages = model.refresh_policy != "full"
    constraints = [(each.name, normalized_tokens(each.condition)) for each in model.constraints]
    configs = keeps_stages, constraints, normalized_tokens(model.frozen_where or ""), model.frozen_key
    checks = [(rule.condition, rule.action, rule.where) for rule in model.checks]
    return fingerprint(data_hash, snapshot.settings, snapshot.functions, *configs, _COMPILER_VERSION, *checks)


def _snapshot_of(context: Context) -> tuple[str, QuerySnapshot, TypedRows | None]:
    spark, model = context.spark, context.model
    forms, positions = find_forms(model.sql), context.state.table_positions if context.state else {}
    if any(form.streamed for form in forms):
        raise ConfigError("A materialized_view cannot read a stream.", "Remove `stream`, or make it a streaming_table.")
    sql = batch_sql(spark, model.sql, context.run.resolver, context.messages.warnings, model)
    rows = None
    if model.rules or any(model.declared_types.values()):
        # A Python function is called once for each version of its inputs that a statement names.
        asked = snapshot_of_query(spark, sql, positions).snapshot_sql if model.python and not forms else sql
        rows = TypedRows.of(spark, asked, model.rules, model.declared_types)
        rows = replace(rows, query=rows.query.replace(asked, sql))
        keys = Keys(order_of(rows.columns), shows_undecided=model.removing_keys > 1)
        sql = with_actions(rows.query, model.rules, {}, keys=keys) if model.enforced_rules else rows.query
    if forms:
        outside = "files" if isinstance(forms[0].source, FileCall) else "Kafka"
        return model.sql, QuerySnapshot(model.sql, sql, {}, {}, None, f"the query reads {outside}"), rows
    return sql, snapshot_of_query(spark, sql, positions), rows
