"""Stages: a view's inner aggregates, kept in hidden tables.

A stage's table is never altered. Each refresh writes a new one, which counts only once the view's commit names it,
so a view needs one commit however many stages it has. It holds the stage's rows and their last change together.
"""

from dataclasses import dataclass

from dbt.adapters.lakeflow.delta import outbox
from dbt.adapters.lakeflow.delta.record import StageTable
from dbt.adapters.lakeflow.delta.tables import NOT_FOUND
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.inputs.tables import Unreadable
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.views.groups import Groups, part_name
from dbt.adapters.lakeflow.views.plan import FEW_ROWS, WEIGHT, Read, Reads, in_one_task


@dataclass(frozen=True)
class Stage:
    table: StageTable
    came: int = 0
    went: int = 0

    @property
    def mostly_changed(self) -> bool:
        return self.table.rows < FEW_ROWS and self.table.rows <= self.went + self.came and self.went > 0

    @property
    def read(self) -> Read:
        rows = self._rows(">= 0")
        if not (self.came or self.went):
            return Read(rows, rows)
        changes = f"SELECT * FROM {TableName(self.table.name).sql} WHERE {WEIGHT} <> 0"
        few = self.table.rows + self.went < FEW_ROWS
        return Read(rows, self._rows("<= 0"), changes, only_inserts=not self.went, small=few, tiny=few)

    def _rows(self, weight: str) -> str:
        return f"SELECT * EXCEPT ({WEIGHT}) FROM {TableName(self.table.name).sql} WHERE {WEIGHT} {weight}"


def build_stage(attempt: Attempt, groups: Groups, reads: Reads) -> Stage:
    return _store(attempt, f"SELECT *, 0 AS {WEIGHT} FROM ({groups.rows(reads)})", light=False)


def refresh_stage(attempt: Attempt, groups: Groups, reads: Reads, before: StageTable | None) -> Stage:
    if before is None:
        raise Unreadable("it has not stored its running totals yet")
    if not any(reads[table].changes for table in groups.tables):
        return Stage(before)
    upsert = groups.upsert(reads, [part_name(index) for index in range(len(groups.parts))])
    light = before.rows < FEW_ROWS and groups.reads_little(reads)
    stored = Stage(before).read.new
    damaged = Unreadable(f"its stage {TableName(before.name)} is missing or was changed")
    try:
        stage = _store(attempt, upsert.applied_to(in_one_task(stored) if light else stored), light)
    except SparkError as error:
        if error.is_any(*NOT_FOUND):
            raise damaged from None
        raise
    if stage.table.rows - stage.came + stage.went != before.rows:
        raise damaged
    return stage


def _store(attempt: Attempt, query: str, light: bool) -> Stage:
    table = attempt.new_outbox(f"stage{len(attempt.outboxes)}")
    outbox.store(attempt.spark, table, query, light)
    counts = ", ".join(f"count_if({WEIGHT} {test})" for test in (">= 0", "> 0", "< 0"))
    stored = f"SELECT * FROM {table.sql}"
    ((rows, came, went),) = attempt.spark.execute(
        f"SELECT {counts} FROM ({in_one_task(stored) if light else stored})", light
    ).rows
    return Stage(StageTable(table.parts, rows), came, went)
