"""The types of configs. Each knows how to read a value, how to name itself, and its JSON Schema."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Generic, TypeVar

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.intervals import microseconds

_Value = TypeVar("_Value")

JINJA_SCHEMA = {"type": "string", "pattern": r"\{\{|\{%"}
TEXT_SCHEMA = {"type": "string", "minLength": 1}
_FLAG_SCHEMA = {"anyOf": [{"enum": [True, False, "true", "false"]}, JINJA_SCHEMA]}
_LIST_SCHEMA = {"anyOf": [TEXT_SCHEMA, {"type": "array", "items": TEXT_SCHEMA}]}
_MAPPING_SCHEMA = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}

_LONGEST_RETENTION = timedelta(days=100_000)


@dataclass(frozen=True)
class OptionType(Generic[_Value]):
    # As the reference shows it.
    label: str
    read: Callable[[Config, str], _Value]
    schema: Mapping[str, Any]
    # What `read` gives for a config that is not set, as YAML.
    default: str | None = None


@dataclass(frozen=True)
class Validation:
    """How many rows a `copy_into` checks in place of loading them."""

    # None for all.
    rows: int | None


def read_validation(config: Config, key: str) -> Validation | None:
    value = values.setting(config.get(key)).lower()
    if value in ("none", "false", ""):
        return None
    if value in ("all", "true"):
        return Validation(None)
    if value.isdecimal() and int(value):
        return Validation(int(value))
    raise ConfigError(f"`{key}` cannot be '{config[key]}'.", "Use all, or a number of rows.")


def flag(default: bool = False) -> OptionType[bool]:
    return OptionType("true or false", partial(values.flag, default=default), _FLAG_SCHEMA, values.setting(default))


def choice(*choices: str) -> OptionType[str]:
    """Return the type of a config that is one of these words. The first is the default."""
    allowed = [*choices, *(int(each) for each in choices if each.isdecimal())]
    read = partial(values.choice, choices=choices, default=choices[0])
    label = f"{', '.join(choices[:-1])} or {choices[-1]}"
    return OptionType(label, read, {"anyOf": [{"enum": allowed}, JINJA_SCHEMA]}, choices[0])


def _read_rules(config: Config, key: str) -> Config:
    declared = config.get(key) or {}
    if not isinstance(declared, Mapping):
        raise ConfigError(f"`{key}` must map names to conditions.", 'For example: {has_id: "id is not null"}.')
    return declared


def _read_limit(config: Config, key: str) -> str | None:
    if config.get(key) is None:
        return None
    value = str(config[key]).replace(" ", "")
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%", value):
        raise ConfigError(f"`{key}` cannot be '{value}'.", "Give a count, as 10, or a share, as 5%.")
    return value


def _read_retention(config: Config, key: str) -> timedelta | int | None:
    value = config.get(key)
    if value is None or str(value).isdecimal():
        return values.count(config, key, least=0)
    length = microseconds(str(value))
    # The horizon is worked out in whole seconds.
    if length is not None and length % 10**6 == 0 and 0 <= length / 1e6 <= _LONGEST_RETENTION.total_seconds():
        return timedelta(microseconds=length)
    raise ConfigError(
        f"`{key}` cannot be '{value}'.",
        "Give a time in seconds, minutes, hours, days or weeks, such as '30 days', or a number of sequence steps.",
    )


def _read_duration(config: Config, key: str) -> timedelta | None:
    if (value := values.optional_text(config, key)) is None:
        return None
    length = microseconds(value)
    if length is None or not 0 < length / 1e6 <= _LONGEST_RETENTION.total_seconds():
        raise ConfigError(f"`{key}` cannot be '{value}'.", "Give a time in weeks or less, such as '2 hours'.")
    return timedelta(microseconds=length)


DURATION = OptionType("time", _read_duration, {"type": "string"})
TEXT = OptionType("text", values.text, TEXT_SCHEMA)
# Jinja may leave it blank.
OPTIONAL_TEXT = OptionType("text", values.optional_text, {"type": "string"})
TEXTS = OptionType("text, or a list", values.texts, _LIST_SCHEMA)
COLUMNS = OptionType("columns", values.column_names, _LIST_SCHEMA)
MAPPING_OF_VALUES = OptionType("mapping", values.mapping, _MAPPING_SCHEMA)
# Its schema is completed with the configs of a rule.
RULES_BY_NAME = OptionType("mapping", _read_rules, {"type": "object"})
RETENTION_TIME = OptionType("time or number", _read_retention, {"type": ["string", "integer"]})
ROWS_TO_VALIDATE = OptionType(
    "all, or a count",
    read_validation,
    {"anyOf": [{"enum": ["all", True, False]}, {"type": "integer", "minimum": 1}, JINJA_SCHEMA]},
)
COUNT_OR_SHARE = OptionType(
    "count or percentage",
    _read_limit,
    {
        "anyOf": [
            {"type": "integer", "minimum": 0},
            {"type": "string", "pattern": r"^[0-9]+(\.[0-9]+)? ?%?$"},
            JINJA_SCHEMA,
        ]
    },
)
