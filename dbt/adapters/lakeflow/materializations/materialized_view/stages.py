"""Stages: a view's inner results, kept in hidden tables.

A stage's table is never altered. Each refresh writes a new one, which counts only once the view's commit names it,
so a view needs one commit however many stages it has. It holds the stage's rows and their last change together.
For a large stage, a refresh writes only a new patch (`ivm/patches.py`).
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.checkpoint.state import Patch, StageTable
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.ivm.patches import CHANGED, NEW, OLD, next_patch, patched_rows, rows_of
from dbt.adapters.lakeflow.ivm.plan import FEW_ROWS, WEIGHT, Changes, Read, Step, in_one_task, part_names, union_all
from dbt.adapters.lakeflow.ivm.view import ViewPlan
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import misses_table
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.transaction import Transaction

BYTES_PER_VALUE = 6
# A smaller stage is written whole in less time than the queries take that find a change's keys.
_VALUES_WORTH_PATCHING = 1_000_000


@dataclass(frozen=True)
class Stage:
    table: StageTable
    width: int
    came: int = 0
    went: int = 0

    @property
    def bytes(self) -> int:
        return self.table.rows * self.width * BYTES_PER_VALUE

    @property
    def mostly_changed(self) -> bool:
        return self.table.rows < FEW_ROWS and self.table.rows <= self.went + self.came and self.went > 0

    @property
    def is_patchable(self) -> bool:
        """Whether it is large, and its patches have together cost less than to write it whole once more."""
        table = self.table
        if table.stored_rows is None or table.rows * self.width < _VALUES_WORTH_PATCHING:
            return False
        return table.patch is None or table.patch.rows_written < table.rows

    @property
    def read(self) -> Read:
        table, rows = self.table, _rows(self.table, NEW, self._has_few_rows)
        if not (self.came or self.went):
            return Read(rows, rows, bytes=self.bytes, is_patched=bool(table.patch))
        changes = Changes(
            f"SELECT * FROM {TableName(table.names[-1]).sql} WHERE {WEIGHT} IN {CHANGED}",
            only_inserts=not self.went,
            small=self.came + self.went < FEW_ROWS,
            tiny=table.patch.stored_rows < FEW_ROWS if table.patch else self._has_few_rows,
        )
        return Read(rows, _rows(table, OLD, self._has_few_rows), changes, self.bytes, is_patched=bool(table.patch))

    @property
    def _has_few_rows(self) -> bool:
        return self.table.rows + self.went < FEW_ROWS


def stored_stages(context: Context, plan: ViewPlan) -> dict[TableName, Stage]:
    stored = context.state.view.stages if context.state else {}
    if any(name.name not in stored for name in plan.stages):
        raise Unreadable("it has not stored the stages that its plan needs")
    return {name: Stage(stored[name.name], stage.width) for name, stage in plan.stages.items()}


def patchable(stages: Mapping[TableName, Stage]) -> list[TableName]:
    return [name for name, stage in stages.items() if stage.is_patchable]


@contextmanager
def checking_stages(spark: Spark, stages: Mapping[TableName, Stage]) -> Iterator[None]:
    """Wrap the refresh of `stages`, and count their rows: Parquet has no log that would show a missing file."""
    before = {name: stage.table for name, stage in stages.items()}
    try:
        yield
        # One that was written whole has been counted on the way. But a base's rows can make up for those of a patch.
        uncounted = [old for name, old in before.items() if old.patch or old.name == stages[name].table.name]
        _require_intact(spark, uncounted)
    except SparkError as error:
        tables = (TableName(name) for old in before.values() for name in old.names)
        if missing := next((table for table in tables if misses_table(error, table)), None):
            raise _damaged(missing) from None
        raise


def build_stage(transaction: Transaction, rows: str, width: int) -> Stage:
    return _store(transaction, f"SELECT *, 0 AS {WEIGHT} FROM ({rows})", width, no_codegen=False)


def refresh_stage(transaction: Transaction, before: Stage, step: Step) -> Stage:
    if step.keys:
        return _patch(transaction, before, step)
    stage = _store(transaction, step.sql, before.width, no_codegen=before.table.rows < FEW_ROWS and step.changes.tiny)
    if stage.table.rows - stage.came + stage.went != before.table.rows:
        raise _damaged(TableName(before.table.name))
    return stage


def settled(transaction: Transaction, stage: StageTable) -> StageTable:
    """Write a stage anew with only its present rows, so that no file holds those which have left it."""
    table = transaction.store("stage", f"SELECT *, 0 AS {WEIGHT} FROM ({_rows(stage, NEW)})")
    return StageTable(table.parts, stage.rows, stage.rows)


def stage_tables(stages: Mapping[TableName, Stage]) -> dict[str, StageTable]:
    """Return the stages as a checkpoint keeps them."""
    return {name.name: stage.table for name, stage in stages.items()}


def _rows(stage: StageTable, weights: str, are_few: bool = False) -> str:
    base = TableName(stage.name).sql
    if stage.patch:
        return patched_rows(base, TableName(stage.patch.name).sql, stage.patch.keys, weights)
    return in_one_task(rows_of(base, weights)) if are_few else rows_of(base, weights)


def _patch(transaction: Transaction, before: Stage, step: Step) -> Stage:
    last = before.table.patch
    rows = next_patch(step.sql, TableName(last.name).sql, step.keys, before.width) if last else step.sql
    written = _store(transaction, rows, before.width, no_codegen=False)
    count = written.table.stored_rows
    assert count is not None
    patch = Patch(written.table.name, list(step.keys), count, count + (last.rows_written if last else 0))
    return replace(
        written, table=replace(before.table, rows=before.table.rows + written.came - written.went, patch=patch)
    )


def _store(transaction: Transaction, query: str, width: int, no_codegen: bool) -> Stage:
    named = f"SELECT * FROM ({query}) AS stage({', '.join(part_names(width))}, {WEIGHT})"
    table = transaction.store("stage", named, no_codegen)
    counts = ", ".join(f"count_if({WEIGHT} {test})" for test in (">= 0", "= 1", "= -1"))
    stored = f"SELECT * FROM {table.sql}"
    stored_rows, rows, came, went = transaction.context.spark.row(
        f"SELECT count(*), {counts} FROM ({in_one_task(stored) if no_codegen else stored})", no_codegen
    )
    return Stage(StageTable(table.parts, rows, stored_rows), width, came, went)


def _require_intact(spark: Spark, stages: list[StageTable]) -> None:
    """Raise unless each table has as many rows as were written to it. Spark finds that in the files' footers."""
    expected: list[tuple[TableName, str, int]] = []
    for stage in stages:
        if stage.stored_rows is None:
            expected.append((TableName(stage.name), f"{WEIGHT} >= 0", stage.rows))
        else:
            expected.append((TableName(stage.name), "true", stage.stored_rows))
        if stage.patch:
            expected.append((TableName(stage.patch.name), "true", stage.patch.stored_rows))
    if not expected:
        return
    rows = [f"SELECT {n} AS number FROM {table.sql} WHERE {test}" for n, (table, test, _) in enumerate(expected)]
    counts = ", ".join(f"count_if(number = {n})" for n in range(len(expected)))
    found = spark.row(f"SELECT {counts} FROM ({union_all(rows)})")
    for (table, _, count), counted in zip(expected, found, strict=True):
        if counted != count:
            raise _damaged(table)


def _damaged(table: TableName) -> Unreadable:
    return Unreadable(f"its stage {table} is missing or was changed")
