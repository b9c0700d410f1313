"""Models, checkpoints and stored tables as plain values, for tests of decisions."""

import json
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.model import Docs, read_model_spec
from dbt.adapters.lakeflow.delta.description import Description
from dbt.adapters.lakeflow.delta.history import Commit
from dbt.adapters.lakeflow.sql.names import Column, TableName

TABLE = TableName.of("shop", "orders")
LEDGER_NAME = ("shop__lakeflow", "orders__ledger_1_0a1b2c3d")


def model_spec_of(kind="streaming_table", config=(), sql="select 1", rules=(), **facts):
    """`config` is validated as a model's is. `facts` are fields of the spec."""
    config = {
        "materialized": kind,
        **({"keys": "id", "sequence_by": "at"} if kind == "apply_changes" else {}),
        **dict(config),
    }
    given = {"contract": None, "docs": Docs(), "declared_types": {}, "full_refresh": False, "allow_data_loss": False}
    return replace(read_model_spec("orders", TABLE, sql, config, kind=kind, rules=rules, **given), **facts)


def checkpoint_of(kind="streaming_table", sequence=7, state=None, **facts):
    facts.setdefault("fixed_settings", model_spec_of(kind).fixed_settings)
    return Checkpoint(kind, "built", sequence, f"attempt {sequence}", "a run", 1000, state or ModelState(""), **facts)


def description_of(kind=None, provider="delta", columns=("id",), **details):
    """With a `kind`, the table has the properties of one of ours."""
    properties = f"[lakeflow.identity=built,lakeflow.kind={kind}]" if kind else "[]"
    details = {"Provider": provider, "Table Properties": properties, **details}
    return Description([Column(name, "int") for name in columns], {}, details)


def stored_as(kind="streaming_table", checkpoint=None, **facts):
    """A table whose last commit is ours, and valid."""
    checkpoint = checkpoint or checkpoint_of(kind)
    return replace(StoredTable(description_of(kind), 3, checkpoint, last_checkpoint=checkpoint), **facts)


def commit_of(version, operation="WRITE", **note):
    """`note` is what one of our writes carries."""
    return Commit(version, "", operation, json.dumps(note, separators=(",", ":")) if note else None, {})
