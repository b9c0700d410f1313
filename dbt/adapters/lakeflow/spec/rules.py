"""Expectations, as the user declared them."""

import re
from dataclasses import dataclass
from fractions import Fraction

from dbt.adapters.lakeflow.errors import ConfigError, NotBuilt
from dbt.adapters.lakeflow.spec import values
from dbt.adapters.lakeflow.spec.values import Config

# From the mildest to the strictest.
ACTIONS = ("warn", "drop", "quarantine", "fail")
_TEST_KEYS = (
    *("on_violation", "fail_above", "alert_above", "severity", "error_if", "warn_if", "where", "limit"),
    *("fail_calc", "store_failures", "store_failures_as", "enabled", "alias", "schema", "database"),
    *("tags", "meta", "group", "materialized", "sql_header", "static_analysis"),
)


@dataclass(frozen=True)
class Rule:
    name: str
    condition: str
    action: str = "warn"
    where: str | None = None
    fail_above: str | None = None

    @property
    def only_counts(self) -> bool:
        """Whether the rule has no say in what is written."""
        return self.action == "warn" and self.fail_above is None

    def fails_update(self, violations: int, rows: int) -> bool:
        if self.action == "fail":
            return violations > 0
        if self.fail_above is None:
            return False
        if self.fail_above.endswith("%"):
            return violations * 100 > Fraction(self.fail_above[:-1]) * rows
        return violations > int(self.fail_above)


def read_rule(name: str, kind: str, condition: object, config: Config) -> Rule | None:
    """The rule that a dbt test of this kind declares, or None for an ordinary test."""
    try:
        values.refuse_near_misses(config, _TEST_KEYS)
        if config.get("alert_above") is not None:
            raise NotBuilt("`alert_above`")
        if kind != "expect":
            if config.get("on_violation") is not None or config.get("fail_above") is not None:
                raise NotBuilt(f"Enforcing a `{kind}` test while writing", "Write it as an `expect` test.")
            return None
        if not isinstance(condition, str) or not condition.strip():
            raise ConfigError("`expect` needs a SQL condition.", 'Add arguments: {condition: "amount >= 0"}.')
        action = values.choice(config, "on_violation", ACTIONS, "warn")
        return Rule(name, condition, action, values.text(config, "where"), _threshold(config))
    except ConfigError as error:
        raise ConfigError(f"Test {name}: {error.cause}", error.remedy) from None


def _threshold(config: Config) -> str | None:
    if config.get("fail_above") is None:
        return None
    value = str(config["fail_above"]).replace(" ", "")
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%", value):
        raise ConfigError(f"`fail_above` cannot be '{value}'.", "Give a count, as 10, or a share, as 5%.")
    return value
