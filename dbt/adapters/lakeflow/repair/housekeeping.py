"""The tables that a project stores: who still reads them, and which belong to no model any more."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.naming import HIDDEN_SUFFIX, INPUT_SUFFIX
from dbt.adapters.lakeflow.config.model import OPERATION
from dbt.adapters.lakeflow.delta.table import describe, table_names
from dbt.adapters.lakeflow.delta.vacuum import Reader
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.expectations.quarantine import quarantine_of
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import STATE_SCHEMA_SUFFIX, TableName

_HIDDEN = re.compile(rf"(.+?)(?:{INPUT_SUFFIX}|(?:{INPUT_SUFFIX})?{HIDDEN_SUFFIX}|__unfiltered|__next)")


@dataclass(frozen=True)
class Orphan:
    model: TableName
    hidden: list[TableName]
    # Its table and its quarantine, if they exist. They hold users' rows, so they are the users' to drop.
    kept: list[TableName]


def hidden_tables(spark: Spark, schemas: Iterable[TableName]) -> dict[TableName, list[TableName]]:
    """By the table of their model, for the models of these schemas."""
    found = defaultdict(list)
    for schema in set(schemas):
        state = schema.suffixed(STATE_SCHEMA_SUFFIX)
        for name in table_names(spark, state):
            if owner := _HIDDEN.fullmatch(name):
                found[schema.child(owner[1])].append(state.child(name))
    return found


def readers_of(spark: Spark, models: Iterable[TableName], log: EventLog) -> dict[str, list[Reader]]:
    """By the id of the table that they read."""
    models, readers = list(models), defaultdict(list)
    hidden = hidden_tables(spark, (model.schema for model in models))
    for model in models:
        for table in (model, *filter(_is_input, hidden.get(model, ()))):
            record = log.progress_of(spark, table).last_seen
            removed = {stream.key for stream in record.streams if stream.removed} if record else set()
            for key, position in record.tables.items() if record else ():
                if key not in removed:
                    readers[position.table_id].append(Reader(model.name, position.version))
    return readers


def orphans(spark: Spark, models: Collection[TableName], log: EventLog) -> list[Orphan]:
    """Other projects may share a schema or take a model over, so the log must show that it was this project's last."""
    own = {table for table, is_own in log.last_builders(spark).items() if is_own}
    found = []
    for model, hidden in sorted(hidden_tables(spark, (table.schema for table in own)).items(), key=str):
        if model in models or model not in own:
            continue
        records = (log.progress_of(spark, table).last_seen for table in (model, *filter(_is_input, hidden)))
        # A table that databricks_copy_into loads never had a model.
        if all(each.definition != OPERATION and log.has_run(spark, each.invocation) for each in records if each):
            kept = [table for table in (model, quarantine_of(model)) if describe(spark, table)]
            found.append(Orphan(model, hidden, kept))
    return found


def _is_input(table: TableName) -> bool:
    return re.search(f"{INPUT_SUFFIX}$", table.name) is not None
