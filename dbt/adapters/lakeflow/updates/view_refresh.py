"""Carry out a view's plan: refresh its stages in order, then its own table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dbt.adapters.lakeflow.delta.commit import is_conflict
from dbt.adapters.lakeflow.delta.outbox import stage_name
from dbt.adapters.lakeflow.delta.progress import read_progress
from dbt.adapters.lakeflow.delta.record import TablePosition
from dbt.adapters.lakeflow.delta.tables import CHANGE_FEED, create_schema, describe
from dbt.adapters.lakeflow.errors import SparkError, Superseded
from dbt.adapters.lakeflow.inputs.pinned_query import PinnedQuery
from dbt.adapters.lakeflow.inputs.tables import Change, Pin, Unreadable, appended_rows, pin_table, read_change
from dbt.adapters.lakeflow.spec.model import ModelSpec
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.updates.outcome import Outcome, RowChanges
from dbt.adapters.lakeflow.views.compiler import ViewPlan, compile_view
from dbt.adapters.lakeflow.views.groups import Groups
from dbt.adapters.lakeflow.views.plan import WEIGHT, Node, Read
from dbt.adapters.lakeflow.views.rows import write_rows

_BROADCAST_BYTES = 32 * 1024 * 1024
# Below these, Spark is faster without generating code.
_LIGHT_BYTES = 1024 * 1024
_LIGHT_ROWS = 10_000


@dataclass
class Refresh:
    attempt: Attempt
    pinned: PinnedQuery
    columns: list[Column]
    definition: str
    _stage_pins: dict[TableName, Pin] = field(default_factory=dict)
    # Small stages in which most rows changed. What is computed from them alone is cheaper to overwrite than to merge.
    _mostly_rewritten: set[TableName] = field(default_factory=set)
    _changes: dict[tuple[TableName, TablePosition], Change] = field(default_factory=dict)

    def nothing_changed(self) -> bool:
        """Also moves the position past old commits that changed no rows."""
        last = self.attempt.last
        assert last is not None
        changes = [self._change(name, last.tables) for name in self.pinned.pins]
        if any(change.has_rows for change in changes):
            return False
        if any(change.overdue(self.attempt.clock) for change in changes):
            self.attempt.move_position(tables={**last.tables, **self._positions(self.pinned.pins)})
        return True

    def incrementally(self) -> Outcome:
        plan, attempt = self._plan, self.attempt
        assert attempt.last is not None
        techniques = [self._refresh_stage(name, groups) for name, groups in plan.stages.items()]
        if plan.root.tables <= self._mostly_rewritten and not isinstance(plan.root, Groups) and not plan.root.joins:
            statement = f"INSERT OVERWRITE {attempt.model.table.sql} {plan.root.rows(self._current())}"
            written = attempt.write(statement, light=True, rows_before=0, **self._progress())
            rows = replace(written, deleted=attempt.stored_rows or 0)
        else:
            technique, rows = self._apply_changes(attempt, plan.root, self._progress())
            techniques.append(technique)
            if technique is None:
                attempt.write_no_rows(**self._progress())
        changed = [str(name) for name in self.pinned.pins if self._change(name, attempt.last.tables).has_rows]
        technique = next(filter(None, techniques), "row_based")
        return Outcome("incremental", technique, f"changes in {', '.join(changed)}", rows)

    def from_scratch(self, with_stages: bool) -> tuple[str, dict[str, Any]]:
        """A query for all the view's rows, and the fields of its record. Builds any stages on the way."""
        query = self.pinned.pinned_sql
        try:
            if with_stages and self._plan.stages:
                for name, groups in self._plan.stages.items():
                    self._build_stage(name, groups)
                names = identifiers(column.name for column in self.columns)
                query = f"SELECT * FROM ({self._plan.root.rows(self._current())}) AS result({names})"
        except (NotUnderstood, SparkError) as error:
            if isinstance(error, SparkError) and is_conflict(error):
                raise
            # If the fault lies in the query itself, that fails too, and in the user's own words.
            self._stage_pins.clear()
        return query, self._progress()

    @cached_property
    def _plan(self) -> ViewPlan:
        spark, table = self.attempt.spark, self.attempt.model.table
        assert self.pinned.query is not None
        try:
            plan = compile_view(
                self.pinned.query.tree, self._current(), spark.columns_of, lambda h: stage_name(table, h)
            )
            planned = spark.columns_of(plan.root.rows(plan.unstaged_reads(self._current())))
        except SparkError as error:
            raise NotUnderstood(f"a query that Spark rejects once rewritten ({error.cause[:120]})") from None
        if [column.type for column in planned] != [column.type for column in self.columns]:
            raise NotUnderstood("a query whose types change once it is rewritten")
        return plan

    @property
    def _pins(self) -> dict[TableName, Pin]:
        return {**self.pinned.pins, **self._stage_pins}

    def _current(self) -> dict[TableName, Read]:
        return {name: Read(f"SELECT * FROM {pin.at()}") for name, pin in self._pins.items()}

    def _positions(self, names: Iterable[TableName]) -> dict[str, TablePosition]:
        return {str(name): self._pins[name].position for name in sorted(names, key=str)}

    def _progress(self) -> dict[str, Any]:
        stages = tuple(name.name for name in self._stage_pins)
        return {"definition": self.definition, "tables": self._positions(self._pins), "stages": stages}

    def _change(self, name: TableName, positions: Mapping[str, TablePosition]) -> Change:
        since = positions.get(str(name))
        if since is None:
            raise Unreadable(f"it has not read {name} before")
        if (name, since) not in self._changes:
            self._changes[name, since] = read_change(self.attempt.spark, self._pins[name], since)
        return self._changes[name, since]

    def _read(self, change: Change) -> Read:
        pin = change.pin
        new = f"SELECT * FROM {pin.at()}"
        if not change.has_rows:
            return Read(new, new)
        if change.first_removal is None:
            rows = f"SELECT *, 1 AS {WEIGHT} FROM ({appended_rows(self.attempt.spark, change)})"
        elif feed := change.feed():
            weight = "if(_change_type IN ('insert', 'update_postimage'), 1, -1)"
            rows = f"SELECT {pin.column_list}, {weight} AS {WEIGHT} FROM {feed}"
        else:
            remedy = f"ALTER TABLE {pin.name} SET TBLPROPERTIES ({CHANGE_FEED} = true)"
            raise Unreadable(
                f"{pin.name} had rows changed ({change.first_removal}) with its change data feed off"
                + ("" if pin.position.change_feed else f"; to refresh incrementally, run {remedy}")
            )
        old = f"SELECT * FROM {pin.at(change.since.version)}"
        return Read(new, old, rows, change.first_removal is None, change.bytes_touched < _BROADCAST_BYTES)

    def _apply_changes(
        self, attempt: Attempt, node: Node | Groups, progress: dict[str, Any]
    ) -> tuple[str | None, RowChanges]:
        """Gives the technique, or None if none of the node's tables changed and so nothing was written."""
        assert attempt.last is not None
        changes = [self._change(name, attempt.last.tables) for name in node.tables]
        if not any(change.has_rows for change in changes):
            return None, RowChanges()
        reads, table = {change.pin.name: self._read(change) for change in changes}, attempt.model.table.sql
        if isinstance(node, Groups):
            write = node.write(reads, table, attempt.stored_columns)
        else:
            write = write_rows(node, reads, table, attempt.progress.version, attempt.stored_columns)
        few_rows = all(change.bytes_touched < _LIGHT_BYTES for change in changes) and _is_small(attempt)
        return write.technique, attempt.write(write.statement, few_rows and not write.reads_whole_sources, **progress)

    def _stage_attempt(self, name: TableName, rebuild: str | None) -> Attempt:
        own = self.attempt
        model = ModelSpec(name.name, own.model.kind, name, sql="")
        return Attempt(own.spark, model, own.places, own.invocation, read_progress(own.spark, name), rebuild)

    def _refresh_stage(self, name: TableName, groups: Groups) -> str | None:
        """Returns the technique, if there was anything to do."""
        stage = self._stage_attempt(name, None)
        progress = stage.progress
        same_definition = stage.last is not None and stage.last.definition == self.definition
        if not (same_definition and progress.record_commit and progress.description) or progress.foreign_write:
            raise Unreadable(f"its stage {name} is missing or was changed")
        technique, rows = self._apply_changes(stage, groups, self._stage_progress(groups))
        if _is_small(stage) and (stage.stored_rows or 0) < 2 * rows.total < 2 * _LIGHT_ROWS:
            self._mostly_rewritten.add(name)

        assert self.attempt.last is not None
        since = self.attempt.last.tables.get(str(name))
        # The record's own version: a later one may already hold another run's work on later pins.
        commits = list(filter(None, (stage.landed, progress.record_commit)))
        self._stage_pins[name] = pin_table(stage.spark, name, progress.description.location, since, commits)
        return technique

    def _build_stage(self, name: TableName, groups: Groups) -> None:
        spark = self.attempt.spark
        create_schema(spark, name.schema)
        stage = self._stage_attempt(name, self.attempt.rebuild)
        query = groups.rows(self._current())
        stage.build(query, spark.columns_of(query), **self._stage_progress(groups))
        built = describe(spark, name)
        if built is None or stage.landed is None:
            raise Superseded(f"Another run removed {name}.")
        self._stage_pins[name] = pin_table(spark, name, built.location, None, [stage.landed])

    def _stage_progress(self, groups: Groups) -> dict[str, Any]:
        return {"definition": self.definition, "tables": self._positions(groups.tables)}


def _is_small(attempt: Attempt) -> bool:
    return attempt.stored_rows is not None and attempt.stored_rows < _LIGHT_ROWS
