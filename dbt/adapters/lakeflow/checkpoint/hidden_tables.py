"""A model's hidden tables: how they are named, written, found and dropped.

Their names begin with that of the model's table, so that they can be renamed with it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint, SideTable
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.checkpoint.state import StageTable
from dbt.adapters.lakeflow.delta.schemas import create_schema, table_names
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import STATE_SCHEMA_SUFFIX, TableName
from dbt.adapters.lakeflow.sql.quoting import subquery

# The role, the sequence number and the attempt.
_SUFFIX = r"__[a-z]+\d*_(\d+)_[0-9a-f]{8}"
_INPUT_SUFFIX = r"__input_[0-9a-f]{8}"
_OWNER = re.compile(rf"(.+?)(?:{_INPUT_SUFFIX}|(?:{_INPUT_SUFFIX})?{_SUFFIX}|__unfiltered|__next)")


def hidden_name(model: TableName, role: str, sequence: int, attempt: str) -> TableName:
    return model.state_schema.child(f"{model.name}__{role}_{sequence}_{attempt[:8]}")


def input_name(model: TableName, key: str) -> TableName:
    """Name the streaming table that keeps the input of an aggregate with no watermark."""
    return model.state_schema.child(f"{model.name}__input_{key[:8]}")


def is_input_of(model: TableName, table: TableName) -> bool:
    return re.fullmatch(re.escape(model.name) + _INPUT_SUFFIX, table.name) is not None


def named_after(checkpoint: Checkpoint, model: TableName) -> Checkpoint:
    """Return the checkpoint with the names that its tables have beside this table, which may have been renamed."""

    def name(parts: tuple[str, ...]) -> tuple[str, ...]:
        suffix = re.search(f"{_SUFFIX}$", parts[-1])
        return (model.state_schema.child(model.name + suffix[0]) if suffix else quarantine_of(model)).parts

    def side(old: SideTable) -> SideTable:
        rows = replace(old.outbox, table=name(old.outbox.table)) if old.outbox and old.outbox.table else old.outbox
        if rows and rows.hashes:
            rows = replace(rows, hashes=replace(rows.hashes, table=name(rows.hashes.table)))
        return replace(old, name=name(old.name), outbox=rows)

    def renamed(old: StageTable) -> StageTable:
        return replace(old, name=name(old.name), patch=old.patch and replace(old.patch, name=name(old.patch.name)))

    def stages(old: dict[str, StageTable]) -> dict[str, StageTable]:
        return {key: renamed(stage) for key, stage in old.items()}

    state = checkpoint.state
    stateful = [replace(flow, tables=stages(flow.tables)) for flow in state.flows.stateful]
    view = replace(state.view, stages=stages(state.view.stages))
    return replace(
        checkpoint,
        side_tables={role: side(old) for role, old in checkpoint.side_tables.items()},
        state=replace(state, flows=replace(state.flows, stateful=stateful), view=view),
    )


def hidden_tables_in(spark: Spark, schemas: Iterable[TableName]) -> dict[TableName, list[TableName]]:
    """List the hidden tables of the models in these schemas, by the table of their model."""
    found = defaultdict(list)
    for schema in set(schemas):
        state = schema.suffixed(STATE_SCHEMA_SUFFIX)
        for name in table_names(spark, state):
            if owner := _OWNER.fullmatch(name):
                found[schema.child(owner[1])].append(state.child(name))
    return found


def store_rows(spark: Spark, table: TableName, query: str, no_codegen: bool = False) -> None:
    """Store a query's rows as plain Parquet, which costs a fraction of Delta. Nothing reads it until it is whole."""
    statement = f"CREATE TABLE {table.sql} USING parquet AS SELECT * FROM {subquery(query)}"
    try:
        spark.execute(statement, no_codegen)
    except SparkError as error:
        if not error.is_any("SCHEMA_NOT_FOUND"):
            raise
        create_schema(spark, table.schema)
        spark.execute(statement, no_codegen)
    spark.stand_in(table, query)


def drop_table(spark: Spark, table: TableName) -> None:
    spark.execute(f"DROP TABLE IF EXISTS {table.sql}")


def obsolete_tables(names: Iterable[str], model: TableName, checkpoint: Checkpoint) -> list[TableName]:
    """Pick the hidden tables that no update can need once this checkpoint's side writes are applied.

    Those with a higher sequence number may belong to a run that is still at work.
    """
    live = {side.name[-1] for side in checkpoint.side_tables.values()}
    live |= {name[-1] for stage in checkpoint.state.stage_tables for name in stage.names}
    ours = re.compile(re.escape(model.name) + _SUFFIX)
    return [
        model.state_schema.child(name)
        for name in names
        if (match := ours.fullmatch(name)) and name not in live and int(match[1]) <= checkpoint.sequence
    ]


def unfiltered_of(view: TableName) -> TableName:
    """Name the hidden view of all the rows of a `view`, from which `dbt test` counts those that the rules hide."""
    return view.state_schema.child(f"{view.name}__unfiltered")
