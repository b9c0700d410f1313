"""The generic tests that can be rules. Each treats NULL as its test does."""

import re
from collections.abc import Callable

from dbt.adapters.lakeflow.config import options, values
from dbt.adapters.lakeflow.config.rules import Cast, Key, Rule, read_rule
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError, nearest
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, subquery

_OURS = ("expect", "expect_type")
_TEST_KEYS = (
    *options.RULE.names,
    *("severity", "error_if", "warn_if", "where", "limit", "fail_calc", "store_failures", "store_failures_as"),
    *("enabled", "alias", "schema", "database", "tags", "meta", "group", "materialized", "sql_header"),
    "static_analysis",
)


def is_rule(kind: str, argument_names: list[str], config: Config) -> bool:
    """Return whether a generic test declares a rule. Raise ConfigError if it asks to be one and cannot."""
    values.refuse_near_misses(config, _TEST_KEYS)
    for name in argument_names:
        if meant := nearest(name, options.RULE.names, cutoff=0.9):
            raise ConfigError(f"`{name}` is not an argument.", f"Put `{meant}` under the test's `config`.")
    given = [key for key in options.RULE.names if config.get(key) is not None]
    if kind in _OURS or not given:
        return kind in _OURS
    if kind not in (*_CONDITIONS, *_KEYS):
        raise ConfigError(
            f"A `{kind}` test cannot have `{given[0]}`, as the adapter cannot check it while it writes.",
            f"These can: {', '.join(dict.fromkeys((*_OURS, *_CONDITIONS, *_KEYS)))}.",
        )
    if "on_violation" not in given:
        raise ConfigError(f"`{given[0]}` needs `on_violation` on a `{kind}` test.", "Add `on_violation: warn`.")
    return True


def rule_of_test(name: str, kind: str, arguments: Config, config: Config) -> Rule:
    if kind == "expect_type":
        cast = Cast(values.unquoted(_needed(arguments, "column_name")), _needed(arguments, "type"))
        return Rule.casting(name, cast, config)
    if kind in _KEYS:
        return Rule.unique(name, _KEYS[kind](arguments), config)
    return read_rule(name, _CONDITIONS[kind](arguments), config)


def _needed(arguments: Config, key: str) -> str:
    if (value := values.text(arguments, key)) is None:
        place = "Put the test under a column." if key == "column_name" else "Add it under `arguments`."
        raise ConfigError(f"It needs `{key}`.", place)
    return value


def _accepted_values(arguments: Config) -> str:
    accepted, column = arguments.get("values"), _needed(arguments, "column_name")
    if not isinstance(accepted, list | tuple) or not accepted:
        raise ConfigError(f"`values` must be a list, not {accepted!r}.")
    written = [literal(str(value)) if values.flag(arguments, "quote", True) else str(value) for value in accepted]
    return f"({column} IN ({', '.join(written)})) IS NOT FALSE"


def _relationships(arguments: Config) -> str:
    column, field, parent = (_needed(arguments, key) for key in ("column_name", "field", "to"))
    # Unqualified, a field that the parent lacks would be taken for the child's, and every row would pass.
    key = f"parent.{field}" if re.fullmatch(r"\w+|`.+`", field) else field
    return f"{column} IS NULL OR {column} IN (SELECT {key} FROM {parent} AS parent)"


def _expression_is_true(arguments: Config) -> str:
    expression = f"{arguments.get('column_name') or ''} {_needed(arguments, 'expression')}".strip()
    return f"{subquery(expression) if '--' in expression else f'({expression})'} IS NOT FALSE"


def _accepted_range(arguments: Config) -> str:
    column = _needed(arguments, "column_name")
    or_equal = "=" if values.flag(arguments, "inclusive", True) else ""
    bounds = ((">", arguments.get("min_value")), ("<", arguments.get("max_value")))
    tests = [f"{column} {sign}{or_equal} {bound}" for sign, bound in bounds if bound is not None]
    return f"({' AND '.join(tests) or 'true'}) IS NOT FALSE"


def _combination(arguments: Config) -> Key:
    columns = arguments.get("combination_of_columns")
    if not isinstance(columns, list | tuple) or not columns:
        raise ConfigError(f"`combination_of_columns` must be a list, not {columns!r}.")
    return Key(tuple(map(identifier if values.flag(arguments, "quote_columns", False) else str, map(str, columns))))


_KEYS: dict[str, Callable[[Config], Key]] = {
    "unique": lambda arguments: Key((_needed(arguments, "column_name"),), ignores_null=True),
    "dbt_utils.unique_combination_of_columns": _combination,
}
_CONDITIONS: dict[str, Callable[[Config], str]] = {
    "expect": lambda arguments: _needed(arguments, "condition"),
    "not_null": lambda arguments: f"{_needed(arguments, 'column_name')} IS NOT NULL",
    "accepted_values": _accepted_values,
    "relationships": _relationships,
    "dbt_utils.expression_is_true": _expression_is_true,
    "dbt_utils.accepted_range": _accepted_range,
}
