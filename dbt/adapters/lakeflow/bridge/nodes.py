"""dbt's nodes, as Jinja sees them, turned into plain specs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dbt.flags import get_flags

from dbt.adapters.lakeflow.config import options
from dbt.adapters.lakeflow.config.contracts import Contract, read_contract
from dbt.adapters.lakeflow.config.databricks import refuse_protections
from dbt.adapters.lakeflow.config.model import Docs, ModelSpec, read_model_spec
from dbt.adapters.lakeflow.config.option_types import Validation, read_validation
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.config.values import unquoted
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint

Node = Mapping[str, Any]


def table_of(node: Node) -> TableName:
    parts = node.get("database") or "", node["schema"], node.get("alias") or node["identifier"]
    return TableName.in_catalog(*map(unquoted, parts))


def docs_of(node: Node) -> Docs:
    persist = node["config"].get("persist_docs") or {}
    columns = {unquoted(name): column.get("description") or "" for name, column in node["columns"].items()}
    return Docs(
        table=node["description"] if persist.get("relation") else None,
        columns=columns if persist.get("columns") else {},
    )


def contract_of(node: Node) -> Contract | None:
    return read_contract(node["config"], node.get("columns") or {}, node.get("constraints") or ())


def declaration_of(node: Node) -> str:
    """Return a hash of all that the project says of a model besides its SQL."""
    # `meta` may have keys that JSON cannot sort.
    return fingerprint(*(repr(node.get(key)) for key in ("config", "description", "columns", "constraints")))


def rebuild_permissions(node: Node, context: Mapping[str, Any]) -> tuple[bool, bool]:
    """Return whether the user asked for a full refresh, and whether it may lose rows."""
    is_listed = _is_listed_in("lakeflow_allow_data_loss", node, context)
    return bool(context["should_full_refresh"]()), is_listed or options.ALLOW_DATA_LOSS.read(node["config"])


def _is_listed_in(variable: str, node: Node, context: Mapping[str, Any]) -> bool:
    listed = context["var"](variable, [])
    return node["name"] in (listed if isinstance(listed, list) else [listed])


def sample_flag() -> str | None:
    """Return --empty or --sample if this is a sample run, or else None."""
    return next((f"--{name}" for name in ("empty", "sample") if getattr(get_flags(), name.upper(), None)), None)


def model_spec(node: Node, sql: str, rules: Sequence[Rule], context: Mapping[str, Any]) -> ModelSpec:
    full_refresh, allow_data_loss = rebuild_permissions(node, context)
    kind = node["config"]["materialized"]
    refuse_protections(node["config"], node["columns"].values())
    spec = read_model_spec(
        node["name"],
        table_of(node),
        sql,
        node["config"],
        # Only a view of files gets here, which is built as a table.
        kind="table" if kind == "view" else kind,
        rules=rules,
        contract=contract_of(node),
        docs=docs_of(node),
        declared_types={unquoted(name): column.get("data_type") for name, column in node["columns"].items()},
        full_refresh=full_refresh,
        allow_data_loss=allow_data_loss,
        sample_flag=sample_flag(),
        written=node.get("unrendered_config") or (),
    )
    trusts_input = _is_listed_in("lakeflow_input_is_erased", node, context)
    return replace(
        spec, former_columns=_former_columns(node), has_erased_input=trusts_input, declaration=declaration_of(node)
    )


def _former_columns(node: Node) -> dict[str, str]:
    """Return each column's `renamed_from`, which may stand beside its name, or in its `meta`."""
    found = {}
    for name, column in node["columns"].items():
        places = (column, column.get("meta"), (column.get("config") or {}).get("meta"))
        for old in (place["renamed_from"] for place in places if place and "renamed_from" in place):
            if not isinstance(old, str):
                raise ConfigError(f"The `renamed_from` of the column `{name}` is not a name.", "Give its old name.")
            found[unquoted(name)] = unquoted(old)
    return found


def validation_of(model: ModelSpec, context: Mapping[str, Any]) -> Validation | None:
    """Return how many rows a `copy_into` is to validate, by the var `lakeflow_validate` or its config, or None."""
    if model.copy is None:
        return None
    asked = {"lakeflow_validate": context["var"]("lakeflow_validate", False)}
    return read_validation(asked, "lakeflow_validate") or model.copy.validation
