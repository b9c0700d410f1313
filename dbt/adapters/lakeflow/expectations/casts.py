"""`expect_type`: store a column as another type, and keep each raw value within reach of the rules."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.config.rules import Cast, Rule, casts_of
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.sql.casts import cast_text
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, subquery


def raw_name(column: str) -> str:
    return f"__lakeflow_raw_{column.lower()}"


def raw_names(rules: Sequence[Rule]) -> list[str]:
    return list(map(raw_name, casts_of(rules)))


def typed(query: str, columns: Sequence[Column], rules: Sequence[Rule]) -> str:
    """Return the query with its columns cast where a rule says so, and after them their raw values as text."""
    casts, known = casts_of(rules), by_name(columns)
    for rule in rules:
        if rule.cast and rule.cast.column.lower() not in known:
            cause = f"The rule {rule.name} is on `{rule.cast.column}`, which the query does not select."
            raise ConfigError(cause, choose_from(rule.cast.column, [column.name for column in columns]))
    if not casts:
        return query
    items = [f"{_cast(c, casts[name])} AS {c.sql}" if name in casts else c.sql for name, c in known.items()]
    items += [f"{_raw(known[name], casts[name])} AS {identifier(raw_name(name))}" for name in casts]
    return f"SELECT {', '.join(items)} FROM {subquery(query)} AS uncast({identifiers(c.name for c in columns)})"


def without_raw(typed_query: str, rules: Sequence[Rule]) -> str:
    raw = raw_names(rules)
    return f"SELECT * EXCEPT ({identifiers(raw)}) FROM {subquery(typed_query)}" if raw else typed_query


def _cast(column: Column, cast: Cast) -> str:
    """Return SQL for a column in its rule's type. As text, a nested value is JSON, as it is in a quarantine."""
    if column.type == "string" and cast.is_nested:
        return f"try_cast(try_parse_json({column.sql}) AS {cast.type})"
    return cast_text(column.sql, cast.type) if column.type == "string" else cast.sql


def _raw(column: Column, cast: Cast) -> str:
    """Return SQL for the text that a quarantine keeps of a value.

    A replay casts this text. Where that would give another value, as '12.0' does for an int, it is the cast one.
    """
    text = as_text(column)
    if column.type == "string" or cast.is_nested or cast.type.lower() == "variant":
        return text
    is_true = f"{cast.sql} IS NULL OR {cast_text(text, cast.type)} <=> {cast.sql}"
    return f"if({is_true}, {text}, CAST({cast.sql} AS string))"


def as_text(column: Column) -> str:
    if not isinstance(column.tree, str):
        return f"to_json({column.sql})"
    text = f"CAST({column.sql} AS string)"
    # A JSON null is no value, though it is not NULL either.
    return text if column.type != "variant" else f"if(is_variant_null({column.sql}), NULL, {text})"
