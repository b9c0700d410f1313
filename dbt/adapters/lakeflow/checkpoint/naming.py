"""A model's hidden tables and its quarantine go by the name of its table, so that they can be renamed with it."""

import re
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Record, SideTable, StageTable
from dbt.adapters.lakeflow.expectations.quarantine import quarantine_of
from dbt.adapters.lakeflow.sql.names import TableName

# Its role, the sequence number and the attempt.
HIDDEN_SUFFIX = r"__[a-z]+\d*_(\d+)_[0-9a-f]{8}"
INPUT_SUFFIX = r"__input_[0-9a-f]{8}"


def input_name(model: TableName, key: str) -> TableName:
    return model.state_schema.child(f"{model.name}__input_{key[:8]}")


def hidden_name(model: TableName, role: str, sequence: int, attempt: str) -> TableName:
    return model.state_schema.child(f"{model.name}__{role}_{sequence}_{attempt[:8]}")


def named_after(record: Record, model: TableName) -> Record:
    def name(parts: tuple[str, ...]) -> tuple[str, ...]:
        suffix = re.search(f"{HIDDEN_SUFFIX}$", parts[-1])
        return (model.state_schema.child(model.name + suffix[0]) if suffix else quarantine_of(model)).parts

    def side(old: SideTable) -> SideTable:
        owed = replace(old.outbox, table=name(old.outbox.table)) if old.outbox and old.outbox.table else old.outbox
        return replace(old, name=name(old.name), outbox=owed)

    def stages(old: dict[str, StageTable]) -> dict[str, StageTable]:
        return {key: replace(stage, name=name(stage.name)) for key, stage in old.items()}

    return replace(
        record,
        sides={role: side(old) for role, old in record.sides.items()},
        stages=stages(record.stages),
        states=[replace(state, tables=stages(state.tables)) for state in record.states],
    )
