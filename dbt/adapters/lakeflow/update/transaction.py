"""One try at updating one table, from the progress that it found to its commit."""

import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dbt.adapters.lakeflow.checkpoint import outbox
from dbt.adapters.lakeflow.checkpoint.checkpoint import POSITIONS, Counts, Outbox, Record, SideTable
from dbt.adapters.lakeflow.checkpoint.commit import commit
from dbt.adapters.lakeflow.checkpoint.creation import commit_build
from dbt.adapters.lakeflow.checkpoint.naming import hidden_name
from dbt.adapters.lakeflow.checkpoint.stored_table import Progress
from dbt.adapters.lakeflow.config.contracts import Constraint
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.ddl import create_statement
from dbt.adapters.lakeflow.delta.history import Commit
from dbt.adapters.lakeflow.delta.layout import declaration
from dbt.adapters.lakeflow.delta.partitions import text_partitions
from dbt.adapters.lakeflow.delta.samples import trial_behind
from dbt.adapters.lakeflow.delta.table import CHANGE_FEED, DELETION_VECTORS, IDENTITY, KIND, TRIAL
from dbt.adapters.lakeflow.delta.vacuum import KEPT_FOR_READERS
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.inputs.backlog import Backlog
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.update.outcome import RowChanges

# With deletion vectors, Delta tests a MERGE's condition again after its outer join. Under <=>, a NULL key with no match
# then passes for matched, and the row is either lost or fails the statement.
MERGE_BY_REWRITING = {"spark.databricks.delta.merge.deletionVectors.persistent": "false"}


@dataclass
class Attempt:
    spark: Spark
    model: ModelSpec
    places: Places
    log: EventLog
    progress: Progress
    # Why the table is built anew; None when it is updated.
    rebuild: str | None
    # What the step before left to this one, and what this one leaves to the next.
    backlog: Backlog | None = None
    left_over: Backlog = field(default_factory=Backlog)
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    clock: int = field(default_factory=lambda: time.time_ns() // 1_000_000)
    sides: dict[str, SideTable] = field(default_factory=dict)
    outboxes: list[TableName] = field(default_factory=list)
    # What it gives the table, and what the rules made of its rows, as far as it has got.
    columns: list[Column] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    # Constraints that the table can only get after the commit.
    unenforced: list[Constraint] = field(default_factory=list)
    # Whether its result can change while its tables and files do not.
    is_volatile: bool = False
    # Whether it is a full refresh, and all the input of the table's rows is still there.
    loses_nothing: bool = False
    # From this point the outboxes must stay, as the commit may have landed whatever Spark answers.
    commit_sent: bool = False
    committed: Record | None = None
    landed: Commit | None = None

    def __post_init__(self) -> None:
        if self.last is not None:
            self.sides = {role: replace(side, outbox=None, after=None) for role, side in self.last.sides.items()}

    @property
    def last(self) -> Record | None:
        """The record that this update continues from."""
        return None if self.rebuild else self.progress.record

    @cached_property
    def sequence(self) -> int:
        if self.progress.sequence is not None:
            return self.progress.sequence + 1
        # Two first loads into an existing table must pick the same number, so that one of them loses.
        return self.clock if self.rebuild else 1

    @property
    def stored_columns(self) -> list[Column]:
        return self.progress.description.columns if self.progress.description and not self.rebuild else []

    @property
    def text_partitions(self) -> list[str]:
        """The stored table's partition columns that can be empty."""
        found = self.progress.description
        return text_partitions(found.partition_columns, self.stored_columns) if found else []

    @property
    def stored_rows(self) -> int | None:
        """The size of a table that only we write to, as the update found it."""
        last, commit = self.last, self.progress.record_commit
        if last is None or last.rows_before is None or commit is None or self.progress.foreign_write:
            return None
        return last.rows_before + RowChanges.of(commit).inserted - RowChanges.of(commit).deleted

    @property
    def stored_bytes(self) -> int:
        """An estimate, as compaction is not counted."""
        last, commit = self.last, self.progress.record_commit
        return max(last.bytes_before + (commit.growth if commit else 0), 0) if last else 0

    @property
    def is_shared(self) -> bool:
        """Whether others have written to the table too."""
        last = self.last
        return not self.rebuild and (last is None or last.shared or self.progress.foreign_write is not None)

    @property
    def is_edited(self) -> bool:
        return self.last is not None and self.last.definition != self.model.data_hash

    @property
    def invocation(self) -> str:
        return self.log.invocation

    @property
    def version(self) -> int:
        return self.landed.version if self.landed else self.progress.version

    def hidden(self, role: str) -> TableName:
        return hidden_name(self.model.table, role, self.sequence, self.id)

    def new_outbox(self, role: str) -> TableName:
        self.outboxes.append(self.hidden(role))
        return self.outboxes[-1]

    def discard_outboxes(self) -> None:
        while self.outboxes:
            with suppress(SparkError):
                outbox.drop(self.spark, self.outboxes.pop())

    def owe(self, role: str, rows: Outbox, name: TableName | None = None, even_none: bool = False) -> None:
        """Promise rows to a side table. One that this update does not continue is made anew."""
        side = None if self.rebuild else self.sides.get(role)
        if side is None:
            self.sides[role] = SideTable((name or self.hidden(role)).parts, self.id, self.sequence, rows)
        elif rows.count or even_none:
            self.sides[role] = SideTable(side.name, side.identity, self.sequence, rows, side.sequence, side.writes + 1)

    def write(self, statement: str, light: bool = False, has_keys: bool = False, **progress: Any) -> RowChanges:
        """`has_keys` says that no source row of a MERGE can meet its condition with a row of NULLs."""
        record = self._record({"rows_before": self.stored_rows, "bytes_before": self.stored_bytes, **progress})
        has_vectors = self.progress.properties.get(DELETION_VECTORS, "").lower() == "true"
        with self.spark.settings(MERGE_BY_REWRITING if has_vectors and not has_keys else {}):
            landed = commit(self.spark, self.model.table, statement, record, self.progress.version, light)
        self.committed, self.landed = record, landed
        return RowChanges.of(landed)

    def build(self, query: str, columns: Sequence[Column], **progress: Any) -> RowChanges:
        model, record = self.model, self._record({"rows_before": 0, **progress})
        marks = {CHANGE_FEED: "true", **own_marks(record), **constraints.as_properties(model.constraints)}
        marks |= declaration(model.layout) | ({} if model.kind == "table" else KEPT_FOR_READERS)
        if flag := model.trial_flag or trial_behind(self.spark, model.parents):
            marks[TRIAL] = flag
        # Changes to scattered keys would otherwise rewrite every file.
        marks |= {DELETION_VECTORS: "true"} if model.changes else {}
        landed = commit_build(
            self.spark,
            model.table,
            lambda replacing: create_statement(
                model.table, query, columns, model.layout, marks, replacing, model.docs.table
            ),
            record,
            self.progress,
        )
        self.committed, self.landed = record, landed
        return RowChanges.of(landed)

    @property
    def unchanged_progress(self) -> dict[str, Any]:
        """The record's fields for a commit that has read no input."""
        kept = ("definition", "counts", "stages", "events", *POSITIONS)
        return {name: getattr(self.last, name) for name in kept}

    def move_position(self, **progress: Any) -> None:
        """Commit no rows, to get past source commits that had none."""
        self.write_no_rows(**self.unchanged_progress | progress, cause="position")

    def write_no_rows(self, **progress: Any) -> RowChanges:
        table = self.model.table.sql
        return self.write(f"INSERT INTO {table} SELECT * FROM {table} WHERE false", light=True, **progress)

    def _record(self, progress: dict[str, Any]) -> Record:
        self.commit_sent = True
        last = self.last
        has_backlog, earlier = bool(self.left_over), last.violations if last and last.has_backlog else {}
        if last and "cause" in progress:
            has_backlog, earlier = last.has_backlog, last.earlier_violations
        return Record(
            kind=self.model.kind,
            identity=last.identity if last else self.id,
            sequence=self.sequence,
            attempt=self.id,
            invocation=self.invocation,
            clock=self.clock,
            fixed_settings=self.model.fixed_settings,
            sides=dict(self.sides),
            writes=last.writes + 1 if last else 1,
            shared=self.is_shared,
            trial=self.model.trial,
            loses_nothing=self.loses_nothing,
            has_backlog=has_backlog,
            earlier_violations=earlier,
            **progress,
        )


def own_marks(record: Record) -> dict[str, str]:
    return {IDENTITY: record.identity, KIND: record.kind, **({TRIAL: record.trial} if record.trial else {})}
