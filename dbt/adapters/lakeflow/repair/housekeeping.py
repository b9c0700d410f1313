"""The tables that a project stores: who still reads them, and which belong to no model any more."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.hidden_tables import hidden_tables_in, is_input_of
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.config.model import OPERATION
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.delta.vacuum import Reader
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True)
class Orphan:
    model: TableName
    hidden: list[TableName]
    # Its table and its quarantine, if they exist. They hold users' rows, so they are the users' to drop.
    kept: list[TableName]


def readers_of(spark: Spark, models: Iterable[TableName], log: EventLog) -> dict[str, list[Reader]]:
    """Return how far these models have read each table, by the table's id."""
    models, readers = list(models), defaultdict(list)
    hidden = hidden_tables_in(spark, (model.schema for model in models))
    for model in models:
        for checkpoint in _checkpoints(spark, log, model, hidden.get(model, ())):
            removed = {stream.key for stream in checkpoint.state.flows.streams if stream.removed}
            for key, position in checkpoint.state.table_positions.items():
                if key not in removed:
                    readers[position.table_id].append(Reader(model.name, position.version))
    return readers


def orphans(spark: Spark, models: Collection[TableName], log: EventLog) -> list[Orphan]:
    """Find the hidden tables of models that this project no longer has.

    Other projects may share a schema or take a model over, so the log must show that it was this project's last.
    """
    own = {table for table, is_own in log.last_builders(spark).items() if is_own}
    found = []
    for model, hidden in sorted(hidden_tables_in(spark, (table.schema for table in own)).items(), key=str):
        if model in models or model not in own:
            continue
        checkpoints = _checkpoints(spark, log, model, hidden)
        # A table that databricks_copy_into loads never had a model.
        if all(each.state.definition != OPERATION and log.has_run(spark, each.invocation) for each in checkpoints):
            kept = [table for table in (model, quarantine_of(model)) if Table(spark, table).describe()]
            found.append(Orphan(model, hidden, kept))
    return found


def _checkpoints(spark: Spark, log: EventLog, model: TableName, hidden: Iterable[TableName]) -> Iterator[Checkpoint]:
    """Yield the last checkpoint of a model, and those of the hidden streaming tables that keep its inputs."""
    for table in (model, *(table for table in hidden if is_input_of(model, table))):
        if checkpoint := log.stored_table(spark, table).last_checkpoint:
            yield checkpoint
