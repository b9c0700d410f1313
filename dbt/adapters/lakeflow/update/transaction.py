"""The writes of one attempt: its hidden tables, its one commit, and the side writes that follow that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dbt.adapters.lakeflow.checkpoint import side_tables
from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause, Checkpoint, Correction, SideTable
from dbt.adapters.lakeflow.checkpoint.commit import commit_with_checkpoint
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.creation import commit_build
from dbt.adapters.lakeflow.checkpoint.hidden_tables import drop_table, hidden_name, store_rows
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT, Outbox
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.config.contracts import Constraint
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.ddl import create_statement
from dbt.adapters.lakeflow.delta.description import (
    BUILT_FROM,
    CHANGE_FEED,
    DELETION_VECTORS,
    HAS_FROZEN_ROWS,
    IDENTITY,
    KIND,
    SAMPLE,
)
from dbt.adapters.lakeflow.delta.history import CHECKPOINT_KEY, Commit
from dbt.adapters.lakeflow.delta.layout import declaration
from dbt.adapters.lakeflow.delta.samples import sample_flag_behind
from dbt.adapters.lakeflow.delta.vacuum import KEPT_FOR_READERS
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import literal, rows_from_json
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.outcome import RowChanges

# With deletion vectors, Delta tests a MERGE's condition again after its outer join. Under <=>, a NULL key with no match
# then passes for matched, and the row is either lost or fails the statement.
MERGE_BY_REWRITING = {"spark.databricks.delta.merge.deletionVectors.persistent": "false"}
# An outbox of up to this many rows travels in the checkpoint itself.
_ROWS_IN_A_CHECKPOINT = 20
# A longer list is sent in parts, as the client holds several copies of a statement while it sends it.
_ROWS_IN_A_STATEMENT = 10_000


class Transaction:
    """Nothing that it stores or enqueues counts until `write` or `build` has committed a checkpoint that names it."""

    def __init__(
        self,
        context: Context,
        has_backlog: bool = False,
        pending_constraints: Sequence[Constraint] = (),
        settled_as: str | None = None,
    ) -> None:
        self.context = context
        # Those that the table can only get after the commit.
        self.pending_constraints = pending_constraints
        # What the rules made of its rows, for the report of a failure.
        self.counts = Counts()
        # What the checks of the whole table found.
        self.checks: dict[str, int] = {}
        # From the moment that it is sent, the commit may have landed whatever Spark answers.
        self.is_sent = False
        # Both are None until it has committed.
        self.checkpoint: Checkpoint | None = None
        self.commit: Commit | None = None
        # Set by a plan whose commit the streams downstream are to follow.
        self.correction: Correction | None = None
        # Set by a plan that takes over the rows which the table has, and by one that renames columns.
        self.adopts = False
        self.renames = context.renames
        self.has_backlog = has_backlog
        self._settled_as = settled_as
        self._hidden_tables: list[TableName] = []
        self._uses_of_role: Counter[str] = Counter()
        self._side_tables = _continued(context)

    @property
    def version(self) -> int:
        """The version that the table has now, as far as this attempt knows."""
        return self.commit.version if self.commit else self.context.stored.version

    def start_over(self, reason: str) -> None:
        """Turn an update into a rebuild, which continues none of the side tables."""
        self.context, self._side_tables = replace(self.context, rebuild=reason), {}

    def keep_table(self) -> None:
        """After `start_over`, go on with the stored table after all. The side tables are still made anew."""
        self.context = replace(self.context, rebuild=None)

    def go_on_from(self, context: Context) -> None:
        """Continue another checkpoint than the table's last, which is invalid."""
        self.context, self.renames, self._side_tables = context, context.renames, _continued(context)

    def record_counts(self, counts: Counts) -> None:
        self.counts = counts

    # Hidden tables

    def store(self, role: str, query: str, no_codegen: bool = False) -> TableName:
        """Store a query's rows in a new hidden table of this attempt."""
        table = self._hidden_name(f"{role}{self._uses_of_role[role] or ''}")
        self._uses_of_role[role] += 1
        self._hidden_tables.append(table)
        store_rows(self.context.spark, table, query, no_codegen)
        return table

    def outbox_of_query(self, role: str, query: str, count: int | None = None) -> Outbox:
        table = self.store(role, _as_kept(query))
        return Outbox(self.context.spark.count(f"SELECT 1 FROM {table.sql}") if count is None else count, table.parts)

    def outbox_of_rows(self, role: str, rows: Sequence[Mapping[str, Any]], fields: str) -> Outbox:
        if len(rows) <= _ROWS_IN_A_CHECKPOINT:
            return Outbox(len(rows), rows=[dict(row) for row in rows], fields=fields)
        parts = (rows[start : start + _ROWS_IN_A_STATEMENT] for start in range(0, len(rows), _ROWS_IN_A_STATEMENT))
        queries = (_as_kept(rows_from_json(part, fields)) for part in parts)
        table = self.store(role, next(queries))
        for query in queries:
            self.context.spark.execute(f"INSERT INTO {table.sql} {query}")
        return Outbox(len(rows), table.parts)

    def roll_back(self) -> None:
        """Drop the hidden tables of an attempt that has not committed. A later one drops any that are left."""
        while self._hidden_tables:
            with suppress(SparkError):
                drop_table(self.context.spark, self._hidden_tables.pop())

    # Side tables

    def side_table(self, role: str) -> SideTable | None:
        return self._side_tables.get(role)

    def adopt(self, role: str, side: SideTable) -> None:
        """Continue a side table that exists, and that the last checkpoint does not name."""
        self._side_tables[role] = side

    def abandon(self, role: str) -> None:
        """Continue a side table no longer. It is dropped after the commit."""
        self._side_tables.pop(role, None)

    def enqueue(self, role: str, rows: Outbox, even_if_empty: bool = False) -> None:
        """Have a side table get these rows after the commit. If there is none to continue, it is created."""
        side = self._side_tables.get(role)
        if side is None:
            self.enqueue_replacement(role, rows)
        elif rows.count or even_if_empty:
            sequence = self.context.sequence
            self._side_tables[role] = SideTable(
                side.name, side.identity, sequence, rows, side.sequence, side.writes + 1, self.context.id
            )

    def enqueue_replacement(self, role: str, rows: Outbox, name: TableName | None = None) -> None:
        """Have a side table made anew from these rows after the commit. It is hidden, unless it is given a name."""
        table, attempt = name or self._hidden_name(role), self.context.id
        self._side_tables[role] = SideTable(table.parts, attempt, self.context.sequence, rows, attempt=attempt)

    def apply_side_writes(self) -> None:
        if self.checkpoint is not None:
            for role, side in self.checkpoint.side_tables.items():
                side_tables.apply(self.context.spark, role, side)

    # The commit

    def write(
        self,
        statement: str,
        state: ModelState,
        cause: Cause = Cause.INPUT,
        *,
        no_codegen: bool = False,
        has_keys: bool = False,
        replaces_rows: bool = False,
    ) -> RowChanges:
        """Commit a statement on the stored table.

        `has_keys` says that no source row of a MERGE can meet its condition with a row of NULLs, and `replaces_rows`
        that the statement leaves none of the stored rows.
        """
        context = self.context
        checkpoint = self._checkpoint(state, cause)
        if not replaces_rows:
            checkpoint = replace(checkpoint, rows_before=context.stored_rows, bytes_before=context.stored_bytes)
        has_vectors = context.stored.properties.get(DELETION_VECTORS, "").lower() == "true"
        self.is_sent = True
        with context.spark.settings(MERGE_BY_REWRITING if has_vectors and not has_keys else {}):
            commit = commit_with_checkpoint(
                context.spark, context.model.table, statement, checkpoint, context.stored.version, no_codegen
            )
        self.checkpoint, self.commit = checkpoint, commit
        return RowChanges.of(commit)

    def write_no_rows(self, state: ModelState, cause: Cause = Cause.INPUT) -> RowChanges:
        """Commit a checkpoint alone."""
        table = self.context.model.table.sql
        return self.write(f"INSERT INTO {table} SELECT * FROM {table} WHERE false", state, cause, no_codegen=True)

    def build(self, query: str, columns: Sequence[Column], state: ModelState, origin: str | None = None) -> RowChanges:
        """Commit the table, for the first time or anew, with the rows of a query. `origin` is that of a `table`."""
        model, checkpoint = self.context.model, self._checkpoint(state, Cause.INPUT)
        properties = self._properties_of_build(checkpoint) | ({BUILT_FROM: origin} if origin else {})

        def statement(replacing: Mapping[str, str] | None) -> str:
            return create_statement(model.table, query, columns, model.layout, properties, replacing, model.docs.table)

        self.is_sent = True
        commit = commit_build(self.context.spark, model.table, statement, checkpoint, self.context.stored)
        self.checkpoint, self.commit = checkpoint, commit
        return RowChanges.of(commit)

    def _hidden_name(self, role: str) -> TableName:
        return hidden_name(self.context.model.table, role, self.context.sequence, self.context.id)

    def _properties_of_build(self, checkpoint: Checkpoint) -> dict[str, str]:
        model = self.context.model
        properties = {CHANGE_FEED: "true", **own_properties(checkpoint), **constraints.as_properties(model.constraints)}
        properties |= declaration(model.layout)
        if model.kind != "table":
            properties |= KEPT_FOR_READERS
        if flag := model.sample_flag or sample_flag_behind(self.context.spark, model.parents):
            properties[SAMPLE] = flag
        if model.frozen_where:
            properties[HAS_FROZEN_ROWS] = "true"
        if model.changes:
            # Changes to scattered keys would otherwise rewrite every file.
            properties[DELETION_VECTORS] = "true"
        return properties

    def _checkpoint(self, state: ModelState, cause: Cause) -> Checkpoint:
        context, last = self.context, self.context.last
        carrier, has_backlog, earlier_violations = context.stored.commit, self.has_backlog, {}
        if last and cause is not Cause.INPUT:
            has_backlog, earlier_violations = last.has_backlog, last.earlier_violations
        elif last and last.has_backlog:
            earlier_violations = last.violations
        is_guarded = context.losses is not None and context.stored.kind in ACCUMULATING_KINDS
        return Checkpoint(
            kind=context.model.kind,
            identity=last.identity if last else context.id,
            sequence=context.sequence,
            attempt=context.id,
            invocation=context.run.log.invocation,
            clock=context.clock,
            state=replace(state, counts=replace(state.counts, checks=self.checks)) if self.checks else state,
            cause=cause,
            follows=(carrier.version, carrier.note(CHECKPOINT_KEY)["attempt"]) if carrier else None,
            correction=self.correction,
            fixed_settings=context.model.fixed_settings,
            side_tables=dict(self._side_tables),
            rows_before=0,
            writes=last.writes + 1 if last else 1,
            shared=context.is_shared and not self.adopts,
            adopted=self.adopts or bool(last and last.adopted),
            renames=list(self.renames),
            sample_flag=context.model.sample_run,
            loses_nothing=is_guarded and not context.losses,
            has_backlog=has_backlog,
            earlier_violations=earlier_violations,
            settled_as=self._settled_as if cause in (Cause.INPUT, Cause.POSITION) else None,
        )


def _continued(context: Context) -> dict[str, SideTable]:
    before = context.last.side_tables if context.last else {}
    return {role: replace(side, outbox=None, after=None) for role, side in before.items()}


def own_properties(checkpoint: Checkpoint) -> dict[str, str]:
    """Return the properties that mark a table as the one which this checkpoint belongs to."""
    properties = {IDENTITY: checkpoint.identity, KIND: checkpoint.kind}
    if checkpoint.sample_flag:
        properties[SAMPLE] = checkpoint.sample_flag
    return properties


def _as_kept(query: str) -> str:
    return f"SELECT *, {literal(KEPT)} AS {ACTION} FROM ({query})"
