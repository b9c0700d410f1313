"""The profile's `event_hooks`. A webhook's URL is a secret, so no message repeats a value from here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.errors import ConfigError, nearest

FAILURE = "failure"
QUALITY = "quality"
LAG, LAG_EVENT = "lag", "flow_lag"
HOOKED_EVENT_TYPES = ("create_update", "update_progress", "flow_definition", "flow_progress", "planning_information")
_KEYS = ("webhook", "python", "name", "when", "timeout", "format", "routing_key")
# What each format gets with no `when`. Nobody wants a message, or a call at night, for every event.
_FORMATS = {
    "json": (*HOOKED_EVENT_TYPES, LAG),
    "slack": (FAILURE, QUALITY, LAG),
    "teams": (FAILURE, QUALITY, LAG),
    "pagerduty": (FAILURE, LAG),
}
_DEFAULT_TIMEOUT = 10


@dataclass(frozen=True)
class Hook:
    name: str
    when: frozenset[str]
    timeout: float
    url: str | None = field(default=None, repr=False)
    # As module:function.
    function: str | None = None
    format: str = "json"
    routing_key: str | None = field(default=None, repr=False)


def read_hooks(declared: object) -> list[Hook]:
    if not isinstance(declared, list | None):
        raise ConfigError("`event_hooks` must be a list.", "Begin each hook with a dash.")
    hooks = []
    for number, entry in enumerate(declared or (), 1):
        try:
            hooks.append(_hook(entry, number))
        except ConfigError as error:
            raise ConfigError(f"Event hook {number}: {error.cause}", error.remedy) from None
    return hooks


def _hook(entry: object, number: int) -> Hook:
    if not isinstance(entry, Mapping):
        raise ConfigError("It must be a mapping with `webhook` or `python`.")
    for key in entry.keys() - set(_KEYS):
        meant = nearest(str(key), _KEYS)
        raise ConfigError("It has an unknown key.", f"Did you mean `{meant}`?" if meant else f"Use {', '.join(_KEYS)}.")
    url, function = entry.get("webhook"), entry.get("python")
    if (url is None) == (function is None):
        raise ConfigError("It needs either `webhook` or `python`.")
    if url is not None and not _is_url(url):
        raise ConfigError("`webhook` must be a URL that begins with https:// or http://.")
    if function is not None and not re.fullmatch(r"[\w.]+:[\w.]+", str(function)):
        raise ConfigError("`python` must name a module and a function.", "For example: hooks.alerts:notify.")
    timeout = str(entry.get("timeout", _DEFAULT_TIMEOUT))
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", timeout) or not float(timeout):
        raise ConfigError("`timeout` must be a number of seconds above zero.")
    choices = (FAILURE, QUALITY, LAG, *HOOKED_EVENT_TYPES)
    when = [values.choice({"when": each}, "when", choices, "") for each in values.texts(entry, "when")]
    name = values.text(entry, "name") or function or f"webhook {number}"
    format_, key = values.choice(entry, "format", tuple(_FORMATS), "json"), entry.get("routing_key")
    if function and "format" in entry:
        raise ConfigError("`format` is for a webhook. A function gets each event as a dict.")
    if (format_ == "pagerduty") != bool(key):
        raise ConfigError(
            "`format: pagerduty` and `routing_key` go together.", "That is the service's integration key."
        )
    occasions = frozenset(when or _FORMATS[format_])
    return Hook(name, occasions, float(timeout), url and url.strip(), function, format_, key and str(key).strip())


def _is_url(url: object) -> bool:
    try:
        parts = urlsplit(str(url).strip())
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
