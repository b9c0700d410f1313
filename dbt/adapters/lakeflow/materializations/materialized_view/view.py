"""Inspect a view: its query at this moment, what its sources did since the last refresh, and its plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.errors import ConfigError, SparkError, without_values
from dbt.adapters.lakeflow.expectations.evaluation import added_by_routing, kept_of, routed
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.compile.query import compile_view
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.ivm.plan import Read, Reads
from dbt.adapters.lakeflow.ivm.view import ViewPlan
from dbt.adapters.lakeflow.materializations.materialized_view.source_changes import read_signed
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.delta.changes import Change, Unreadable, read_change
from dbt.adapters.lakeflow.sources.query.snapshot import PinnedQuery, pin_query
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.tokens import essence, fingerprint
from dbt.adapters.lakeflow.update.columns import output_columns
from dbt.adapters.lakeflow.update.transaction import Attempt

# Raise this when the same query would be planned with other stages or other columns in them.
_COMPILER_VERSION = 3


@dataclass(frozen=True)
class _Probe:
    """Every query names its tables at their pins, so one answer serves a whole refresh, and other views too."""

    spark: Spark

    def columns_of(self, query: str) -> Sequence[Column]:
        with self.spark.recalling():
            return self.spark.columns_of(query)

    def row(self, sql: str, light: bool = False) -> tuple[Any, ...]:
        with self.spark.recalling():
            return self.spark.row(sql, light)


@dataclass
class View:
    """Nothing here writes."""

    attempt: Attempt
    # The model's SQL; with `rules`, routed by them.
    written: str
    pinned: PinnedQuery
    # The columns of that.
    computed: list[Column]
    definition: str

    @classmethod
    def inspect(cls, attempt: Attempt) -> "View":
        model = attempt.model
        written, pinned = _pin(attempt)
        data_hash = replace(model, sql=pinned.sql, rules=model.judging_rules).data_hash
        keeps_stages = model.refresh_policy != "full"
        constraints = [(each.name, essence(each.condition)) for each in model.constraints]
        definition = fingerprint(data_hash, pinned.settings, keeps_stages, constraints, _COMPILER_VERSION)
        return cls(attempt, written, pinned, output_columns(attempt.spark, pinned.pinned_sql), definition)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.attempt.model.judging_rules

    @property
    def columns(self) -> list[Column]:
        """The table's."""
        return self.computed[: -len(added_by_routing(self.rules))] if self.rules else self.computed

    @property
    def exact_sql(self) -> str:
        return self.pinned.exact_sql(self.computed)

    @property
    def kept_sql(self) -> str:
        """What the table must equal."""
        return kept_of(self.exact_sql, self.rules) if self.rules else self.exact_sql

    @property
    def stored(self) -> str:
        return f"SELECT * FROM {self.attempt.model.table.sql} VERSION AS OF {self.attempt.progress.version}"

    @property
    def has_stored_columns(self) -> bool:
        return [(c.name, c.tree) for c in self.columns] == [(c.name, c.tree) for c in self.attempt.stored_columns]

    @property
    def is_redefined(self) -> bool:
        last = self.attempt.last
        return last is None or last.definition != self.definition or not self.has_stored_columns

    def redefinition(self) -> str | None:
        """How it differs from the view that the stored rows belong to."""
        last = self.attempt.last
        assert last is not None
        if last.definition != self.definition:
            through_views = essence(self.pinned.sql) != essence(self.written)
            return f"its definition{', or that of a view beneath it,' if through_views else ''} changed"
        for name, pin in self.pinned.pins.items():
            before, now = last.tables.get(str(name)), pin.position
            if before and pin.is_table_of(before) and before.columns_hash != now.columns_hash:
                return f"the columns of {name} changed"
        return "its columns changed" if not self.has_stored_columns else None

    @property
    def has_grown_source(self) -> bool:
        """Whether a column of one of its sources has taken another type, as those that come from files do."""
        try:
            return any(entry.shows_widening or entry.retypes for change in self.changes for entry in change.entries)
        except Unreadable:
            return False

    @cached_property
    def changes(self) -> list[Change]:
        assert self.attempt.last is not None
        changes = []
        for name, pin in self.pinned.pins.items():
            since = self.attempt.last.tables.get(str(name))
            if since is None:
                raise Unreadable(f"it has not read {name} before")
            changes.append(read_change(self.attempt.spark, pin, since))
        return changes

    @property
    def changed_inputs(self) -> list[str]:
        assert self.attempt.last is not None
        tables = [str(change.pin.name) for change in self.changes if change.has_rows]
        return tables + ["the clock"] * (self.attempt.last.moment != self.pinned.moment)

    @cached_property
    def sizes(self) -> dict[TableName, int]:
        """Of the sources, in bytes. Asking Delta would make it rebuild each table's state."""
        before = self.attempt.last.sizes if self.attempt.last else {}
        try:
            growth = {change.pin.name: change.growth for change in self.changes} if before else {}
        except Unreadable:
            growth = {}
        return {
            name: before.get(str(name), 0) + growth.get(name, 0) if pin.bytes is None else pin.bytes
            for name, pin in self.pinned.pins.items()
        }

    @cached_property
    def current(self) -> Reads:
        tables = {name: Read(f"SELECT * FROM {pin.at()}") for name, pin in self.pinned.pins.items()}
        return Reads(tables | {Clock(hand).table: Clock(hand).read(at, at) for hand, at in self.pinned.moment.items()})

    @cached_property
    def reads(self) -> Reads:
        spark, last = self.attempt.spark, self.attempt.last
        assert last is not None
        tables = {change.pin.name: read_signed(spark, change, self.sizes[change.pin.name]) for change in self.changes}
        clock = {Clock(hand).table: Clock(hand).read(at, last.moment[hand]) for hand, at in self.pinned.moment.items()}
        return Reads(tables | clock, _Probe(spark))

    @cached_property
    def plan(self) -> ViewPlan:
        last = self.attempt.last
        assert self.pinned.query is not None
        try:
            spark, tree = self.attempt.spark, self.pinned.query.exact_tree
            with_text = (pin for pin in self.pinned.pins.values() if any("string" in c.type for c in pin.columns))
            padding = Padding(spark.declared_columns_of, [self.current[pin.name].new for pin in with_text])
            plan = compile_view(tree, self.current, spark.columns_of, not self.rules, padding)
            # Stages that are stored have passed this check.
            checked = last is not None and last.stages and last.definition == self.definition
            if not checked and [c.type for c in plan.columns()] != [c.type for c in self.computed]:
                raise NotUnderstood("a query whose types change once it is rewritten")
        except SparkError as error:
            raise NotUnderstood(f"a query that Spark rejects once rewritten ({without_values(error)})") from None
        return plan

    @property
    def progress(self) -> dict[str, Any]:
        """The record's fields, all but the stages."""
        return {
            "definition": self.definition,
            "tables": {str(name): pin.position for name, pin in self.pinned.pins.items()},
            "moment": dict(self.pinned.moment),
            "sizes": {str(name): size for name, size in self.sizes.items()},
        }


def _pin(attempt: Attempt) -> tuple[str, PinnedQuery]:
    spark, model = attempt.spark, attempt.model
    forms = find_forms(model.sql)
    if any(form.streamed for form in forms):
        raise ConfigError("A materialized_view cannot read a stream.", "Remove `stream`, or make it a streaming_table.")
    sql = batch_sql(spark, model.sql, attempt.places, attempt.warnings, model)
    if model.rules or any(model.declared_types.values()):
        rows = TypedRows.of(spark, sql, model.rules, model.declared_types)
        sql = routed(rows.query, model.rules, {}) if model.judging_rules else rows.query
    if forms:
        outside = "files" if isinstance(forms[0].source, FileCall) else "Kafka"
        return model.sql, PinnedQuery(model.sql, sql, {}, {}, None, f"the query reads {outside}")
    return sql, pin_query(spark, sql, attempt.last.tables if attempt.last else {})
