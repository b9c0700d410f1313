"""Read single values out of a config, with errors that name the key and the valid choices."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dbt.adapters.lakeflow.config.mistakes import Mistakes
from dbt.adapters.lakeflow.errors import ConfigError, choose_from, nearest
from dbt.adapters.lakeflow.wording import a

Config = Mapping[str, Any]


def text(config: Config, key: str) -> str | None:
    value = config.get(key)
    if value is not None and not (isinstance(value, str) and value.strip()):
        raise ConfigError(f"`{key}` must be text, not {value!r}.")
    return value


def optional_text(config: Config, key: str) -> str | None:
    """Read a text that Jinja may leave blank, which gives None."""
    return text(config, key) if str(config.get(key) or "").strip() else None


def flag(config: Config, key: str, default: bool = False) -> bool:
    return choice(config, key, ("true", "false"), str(default).lower()) == "true"


def choice(config: Config, key: str, choices: Sequence[str], default: str) -> str:
    value = config.get(key)
    if value is None:
        return default
    for option in choices:
        if str(value).lower() == option.lower():
            return option
    raise ConfigError(f"`{key}` cannot be '{value}'.", choose_from(str(value), choices))


def count(config: Config, key: str, least: int = 1) -> int | None:
    value = config.get(key)
    if value is not None and not (str(value).isdecimal() and int(value) >= least):
        raise ConfigError(f"`{key}` must be a whole number from {least} up, not '{value}'.")
    return value if value is None else int(value)


def byte_count(config: Config, key: str) -> int | None:
    value = config.get(key)
    size = re.fullmatch(r"([1-9]\d*) ?([kmgt]?)b?", str(value).lower())
    if value is not None and size is None:
        raise ConfigError(f"`{key}` cannot be '{value}'.", "Give a number of bytes, or a size such as '10g'.")
    return size and int(size[1]) << 10 * " kmgt".index(size[2] or " ")


def texts(config: Config, key: str) -> tuple[str, ...]:
    """Read one text, or a list of them."""
    value = config.get(key)
    items = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) and item.strip() for item in items):
        raise ConfigError(f"`{key}` must be text or a list of texts, not {value!r}.")
    return tuple(item.strip() for item in items)


def column_names(config: Config, key: str) -> tuple[str, ...]:
    """Read column names from a list, or from one string with commas."""
    names = texts(config, key)
    if isinstance(config.get(key), str):
        names = tuple(name.strip() for name in names[0].split(","))
    return tuple(unquoted(name) for name in names)


def unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if len(name) > 1 and name[0] == name[-1] == "`" else name


def mapping(config: Config, key: str) -> dict[str, str]:
    value = config.get(key) or {}
    if not isinstance(value, Mapping):
        raise ConfigError(f"`{key}` must be a mapping from names to values, not {a(type(value).__name__)}.")
    return {str(name): setting(item) for name, item in value.items() if item is not None}


def setting(value: object) -> str:
    """Return a YAML scalar as Spark's settings write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def find_near_misses(config: Config, known: Collection[str], mistakes: Mistakes) -> None:
    """Find the keys that look like typos, which dbt would ignore. A key unlike ours may be a package's, and passes."""
    for key in config:
        if key not in known and (meant := nearest(key, known, cutoff=0.8)):
            mistakes.add(
                f"`{key}` is not a config.", f"Did you mean `{meant}`? A key of your own belongs under `meta`."
            )


def refuse_near_misses(config: Config, known: Collection[str]) -> None:
    mistakes = Mistakes()
    find_near_misses(config, known, mistakes)
    mistakes.raise_if_any()
