"""Carry out a view's plan: its stages in order, then its own table."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.inputs.pinned_query import PinnedQuery
from dbt.adapters.lakeflow.inputs.signed_changes import read_signed
from dbt.adapters.lakeflow.inputs.tables import Change, Unreadable, read_change
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.updates.outcome import Outcome, RowChanges
from dbt.adapters.lakeflow.updates.stages import Stage, build_stage, refresh_stage
from dbt.adapters.lakeflow.views.compiler import ViewPlan, compile_view
from dbt.adapters.lakeflow.views.groups import Groups
from dbt.adapters.lakeflow.views.plan import FEW_ROWS, Node, Read, Reads, reads_little
from dbt.adapters.lakeflow.views.rows import write_rows


@dataclass
class Refresh:
    attempt: Attempt
    pinned: PinnedQuery
    columns: list[Column]
    definition: str
    _stages: dict[TableName, Stage] = field(default_factory=dict)

    def nothing_changed(self) -> bool:
        """Also moves the position past old commits that changed no rows."""
        if any(change.has_rows for change in self._changes):
            return False
        if any(change.overdue(self.attempt.clock) for change in self._changes):
            self.attempt.move_position(tables=self._progress()["tables"])
        return True

    def incrementally(self) -> Outcome:
        plan, attempt = self._plan, self.attempt
        assert attempt.last is not None
        reads = {change.pin.name: read_signed(attempt.spark, change) for change in self._changes}
        for name, groups in plan.stages.items():
            self._stages[name] = refresh_stage(attempt, groups, reads, attempt.last.stages.get(name.name))
            reads[name] = self._stages[name].read
        aggregates = [plan.root] if isinstance(plan.root, Groups) else list(plan.stages.values())
        if aggregates:
            technique = "group_aggregate" if all(groups.additive for groups in aggregates) else "generic_aggregate"
        else:
            technique = "append_only" if all(read.only_inserts for read in reads.values()) else "row_based"
        changed = ", ".join(str(change.pin.name) for change in self._changes if change.has_rows)
        return Outcome("incremental", technique, f"changes in {changed}", self._write(plan.root, reads))

    def from_scratch(self, with_stages: bool) -> tuple[str, dict[str, Any]]:
        """A query for all the view's rows, and the fields of its record. Builds any stages on the way."""
        self._stages.clear()
        try:
            if with_stages and self._plan.stages:
                reads = self._current()
                for name, groups in self._plan.stages.items():
                    self._stages[name] = build_stage(self.attempt, groups, reads)
                    reads[name] = self._stages[name].read
                names = identifiers(column.name for column in self.columns)
                return f"SELECT * FROM ({self._plan.root.rows(reads)}) AS result({names})", self._progress()
        except (NotUnderstood, SparkError):
            # If the fault lies in the query itself, that fails too, and in the user's own words.
            self._stages.clear()
        return self.pinned.pinned_sql, self._progress()

    def _write(self, root: Node | Groups, reads: Reads) -> RowChanges:
        attempt, table, progress = self.attempt, self.attempt.model.table.sql, self._progress()
        if not any(reads[name].changes for name in root.tables):
            return attempt.write_no_rows(**progress)
        small = attempt.stored_rows is not None and attempt.stored_rows < FEW_ROWS
        if isinstance(root, Groups):
            statement = root.upsert(reads, [column.name for column in self.columns]).merge_into(table)
            return attempt.write(statement, small and root.reads_little(reads), **progress)
        light = small and reads_little(root, reads)
        mostly_changed = all(name in self._stages and self._stages[name].mostly_changed for name in root.tables)
        # Under dynamic partition overwrite, a partition with no rows left would be kept.
        if light and mostly_changed and not attempt.model.layout.partition_by:
            # Cheaper than a merge, and hardly more of a change for the views downstream.
            written = attempt.write(f"INSERT OVERWRITE {table} {root.rows(reads)}", light, rows_before=0, **progress)
            return replace(written, deleted=attempt.stored_rows or 0)
        return attempt.write(write_rows(root, reads, table, attempt.progress.version, self.columns), light, **progress)

    @cached_property
    def _changes(self) -> list[Change]:
        assert self.attempt.last is not None
        changes = []
        for name, pin in self.pinned.pins.items():
            since = self.attempt.last.tables.get(str(name))
            if since is None:
                raise Unreadable(f"it has not read {name} before")
            changes.append(read_change(self.attempt.spark, pin, since))
        return changes

    @cached_property
    def _plan(self) -> ViewPlan:
        spark, attempt = self.attempt.spark, self.attempt
        assert self.pinned.query is not None
        try:
            plan = compile_view(self.pinned.query.tree, self._current(), spark.columns_of)
            # Stages that are stored have passed this check.
            if plan.stages and not attempt.rebuild and attempt.last and attempt.last.stages:
                return plan
            planned = spark.columns_of(plan.root.rows(plan.unstaged_reads(self._current())))
        except SparkError as error:
            raise NotUnderstood(f"a query that Spark rejects once rewritten ({error.cause[:120]})") from None
        if [column.type for column in planned] != [column.type for column in self.columns]:
            raise NotUnderstood("a query whose types change once it is rewritten")
        return plan

    def _current(self) -> dict[TableName, Read]:
        return {name: Read(f"SELECT * FROM {pin.at()}") for name, pin in self.pinned.pins.items()}

    def _progress(self) -> dict[str, Any]:
        return {
            "definition": self.definition,
            "tables": {str(name): pin.position for name, pin in self.pinned.pins.items()},
            "stages": {name.name: stage.table for name, stage in self._stages.items()},
        }
