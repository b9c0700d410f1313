"""An enforced contract: the columns that a table must have, and the constraints that Delta holds its rows to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.values import Config, flag, unquoted
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.dialect.databricks import in_spark_dialect
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens


@dataclass(frozen=True)
class Constraint:
    # In lower case, as Delta stores it.
    name: str
    condition: str

    def __str__(self) -> str:
        return f"{self.name} ({self.condition})"


@dataclass(frozen=True)
class Contract:
    # Empty under `persist_constraints`, which leaves the columns free.
    types: Mapping[str, str]
    constraints: tuple[Constraint, ...]
    # The types of constraint that Delta does not check, and for which the user has not turned the warning off.
    unenforced: tuple[str, ...]


def read_contract(config: Config, columns: Mapping[str, Config], of_model: Sequence[Config]) -> Contract | None:
    """Return a model's contract, or None if it neither enforces one nor sets `persist_constraints`."""
    is_enforced, is_persisted = (config.get("contract") or {}).get("enforced"), flag(config, "persist_constraints")
    if not (is_enforced or is_persisted):
        return None
    types = {unquoted(name): column.get("data_type") or "" for name, column in columns.items() if is_enforced}
    untyped = next((f"`{name}`" for name, type_ in types.items() if not type_), None)
    if is_enforced and (untyped or not types):
        raise ConfigError(f"Its contract lacks the `data_type` of {untyped or 'each column'}.", "Add it in schema.yml.")
    declared = [*of_model, *(_under_meta(config, columns) if is_persisted else ())]
    for name, column in columns.items():
        declared += ({**each, "columns": [name]} for each in column.get("constraints") or ())
    constraints: dict[str, Constraint] = {}
    for constraint in (constraint for each in declared for constraint in _constraints(each)):
        if constraints.setdefault(constraint.name, constraint) != constraint:
            raise ConfigError(f"Two constraints are named {constraint.name}.", "Give each a `name` of its own.")
    warned = {each["type"] for each in declared if each.get("warn_unenforced", True)}
    return Contract(types, tuple(constraints.values()), tuple(sorted(warned - {"not_null", "check"})))


def _under_meta(config: Config, columns: Mapping[str, Config]) -> Iterator[Config]:
    """Yield the constraints under `meta`, where dbt-databricks had them before dbt had contracts."""
    for each in (config.get("meta") or {}).get("constraints") or ():
        if not isinstance(each, Mapping):
            raise ConfigError("`meta.constraints` must be a list of entries with `name` and `condition`.")
        yield {"type": "check", "expression": each.get("condition"), **each}
    for name, column in columns.items():
        if type_ := (column.get("meta") or {}).get("constraint"):
            yield {"type": type_, "columns": [name]}


def _constraints(declared: Config) -> Iterator[Constraint]:
    def named(default: str, condition: str) -> Constraint:
        name = str(declared.get("name") or default).lower()
        plain = re.sub(r"\W", "_", name, flags=re.ASCII)
        return Constraint(name if plain == name else f"{plain}_{fingerprint(name)[:4]}", condition)

    if declared["type"] == "check":
        if not (condition := in_spark_dialect(str(declared.get("expression") or "").strip())):
            raise ConfigError("A `check` constraint needs an `expression`.")
        yield named(f"check_{fingerprint(normalized_tokens(condition))[:8]}", condition)
    elif declared["type"] == "not_null":
        # Delta cannot make a column NOT NULL in the commit that fills the table, nor afterwards.
        if not (columns := [unquoted(name) for name in declared.get("columns") or ()]):
            raise ConfigError("A `not_null` constraint of a model needs `columns`.")
        yield named(f"{'_'.join(columns)}_not_null", " AND ".join(f"{identifier(c)} IS NOT NULL" for c in columns))
