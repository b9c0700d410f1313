"""Stages: a view's inner results, kept in hidden tables.

A stage's table is never altered. Each refresh writes a new one, which counts only once the view's commit names it,
so a view needs one commit however many stages it has. It holds the stage's rows and their last change together.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.state import StageTable
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.ivm.plan import FEW_ROWS, WEIGHT, Changes, Read, Step, in_one_task, part_names
from dbt.adapters.lakeflow.ivm.view import ViewPlan
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import misses_table
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.transaction import Transaction

BYTES_PER_VALUE = 6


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
    def read(self) -> Read:
        few = self.table.rows + self.went < FEW_ROWS
        rows = self._rows(">= 0", few)
        if not (self.came or self.went):
            return Read(rows, rows)
        changes = Changes(
            f"SELECT * FROM {TableName(self.table.name).sql} WHERE {WEIGHT} <> 0",
            only_inserts=not self.went,
            small=self.came + self.went < FEW_ROWS,
            tiny=few,
        )
        return Read(rows, self._rows("<= 0", few), changes)

    def _rows(self, weight: str, few: bool) -> str:
        rows = f"SELECT * EXCEPT ({WEIGHT}) FROM {TableName(self.table.name).sql} WHERE {WEIGHT} {weight}"
        return in_one_task(rows) if few else rows


def stored_stages(context: Context, plan: ViewPlan) -> dict[TableName, Stage]:
    stored = context.state.view.stages if context.state else {}
    if any(name.name not in stored for name in plan.stages):
        raise Unreadable("it has not stored the stages that its plan needs")
    return {name: Stage(stored[name.name], stage.width) for name, stage in plan.stages.items()}


@contextmanager
def checking_stages(spark: Spark, stages: Mapping[TableName, Stage]) -> Iterator[None]:
    """Wrap the refresh of `stages`, and count their rows: Parquet has no log that would show a missing file."""
    before = {TableName(stage.table.name): stage.table.rows for stage in stages.values()}
    try:
        yield
        # Those that were refreshed have been counted on the way.
        quiet = [table for stage in stages.values() if (table := TableName(stage.table.name)) in before]
        counts = ", ".join(f"(SELECT count(*) FROM {table.sql} WHERE {WEIGHT} >= 0)" for table in quiet)
        for table, count in zip(quiet, spark.row(f"SELECT {counts}") if quiet else (), strict=True):
            if count != before[table]:
                raise _damaged(table)
    except SparkError as error:
        if missing := [table for table in before if misses_table(error, table)]:
            raise _damaged(missing[0]) from None
        raise


def build_stage(transaction: Transaction, rows: str, width: int) -> Stage:
    return _store(transaction, f"SELECT *, 0 AS {WEIGHT} FROM ({rows})", width, no_codegen=False)


def refresh_stage(transaction: Transaction, before: Stage, step: Step) -> Stage:
    stage = _store(transaction, step.sql, before.width, no_codegen=before.table.rows < FEW_ROWS and step.changes.tiny)
    if stage.table.rows - stage.came + stage.went != before.table.rows:
        raise _damaged(TableName(before.table.name))
    return stage


def _damaged(table: TableName) -> Unreadable:
    return Unreadable(f"its stage {table} is missing or was changed")


def _store(transaction: Transaction, query: str, width: int, no_codegen: bool) -> Stage:
    named = f"SELECT * FROM ({query}) AS stage({', '.join(part_names(width))}, {WEIGHT})"
    table = transaction.store("stage", named, no_codegen)
    counts = ", ".join(f"count_if({WEIGHT} {test})" for test in (">= 0", "> 0", "< 0"))
    stored = f"SELECT * FROM {table.sql}"
    ((rows, came, went),) = transaction.context.spark.execute(
        f"SELECT {counts} FROM ({in_one_task(stored) if no_codegen else stored})", no_codegen
    ).rows
    return Stage(StageTable(table.parts, rows), width, came, went)


def stage_tables(stages: Mapping[TableName, Stage]) -> dict[str, StageTable]:
    """Return the stages as a checkpoint keeps them."""
    return {name.name: stage.table for name, stage in stages.items()}
