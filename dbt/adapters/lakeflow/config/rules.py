"""Expectations, as the user declared them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

from dbt.adapters.lakeflow.config import options, values
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.sql.functions import aggregate_calls, is_aggregate_name
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse
from dbt.adapters.lakeflow.sql.quoting import identifier, subquery
from dbt.adapters.lakeflow.sql.tokens import names_in


@dataclass(frozen=True)
class Cast:
    """The column and the type of an `expect_type` rule."""

    column: str
    type: str

    @property
    def is_nested(self) -> bool:
        return "<" in self.type

    @property
    def sql(self) -> str:
        return f"try_cast({identifier(self.column)} AS {self.type})"


@dataclass(frozen=True)
class Key:
    """What no two rows may share."""

    # SQL for each of its parts.
    parts: tuple[str, ...]
    # As in dbt's `unique`. Otherwise NULL is a value like any other.
    ignores_null: bool = False


@dataclass(frozen=True)
class Rule:
    name: str
    condition: str
    action: str = "warn"
    where: str | None = None
    fail_above: str | None = None
    alert_above: str = "0"
    # For `expect_type`, whose `condition` is for rows that have not been cast.
    cast: Cast | None = None
    # For `unique`, which every row but the first of a key breaks. Its `condition` holds for all.
    key: Key | None = None

    @classmethod
    def unique(cls, name: str, key: Key, config: Config) -> "Rule":
        condition = f"typeof(struct({', '.join(key.parts)})) IS NOT NULL"
        return replace(read_rule(name, condition, config), key=key)

    @classmethod
    def casting(cls, name: str, cast: Cast, config: Config) -> "Rule":
        """Return the `expect_type` rule for a cast."""
        return read_rule(name, f"{identifier(cast.column)} IS NULL OR {cast.sql} IS NOT NULL", config, cast)

    @cached_property
    def aggregates(self) -> bool:
        """Whether its condition is one on the whole table, and not on each row."""
        return is_aggregating(self.condition)

    @property
    def removes_rows(self) -> bool:
        return self.action in ("drop", "quarantine")

    @property
    def only_counts(self) -> bool:
        """Whether the rule has no say in what is written."""
        return self.action == "warn" and self.fail_above is None and self.cast is None

    @property
    def demand(self) -> str:
        """What the rule asks of a row, as messages show it."""
        if self.key:
            return f"{', '.join(self.key.parts)} is unique"
        return f"{self.cast.column} is a {self.cast.type}" if self.cast else self.condition

    def fails_update(self, violations: int, rows: int) -> bool:
        limit = "0" if self.action == "fail" else self.fail_above
        return limit is not None and _exceeds(limit, violations, rows)

    def alerts(self, violations: int, rows: int) -> bool:
        return _exceeds(self.alert_above, violations, rows)

    def __str__(self) -> str:
        return f"{self.name} ({self.demand})"


def read_rule(name: str, condition: str, config: Config, cast: Cast | None = None) -> Rule:
    action, where = options.ON_VIOLATION.read(config), values.text(config, "where")
    fail_above, alert_above = options.FAIL_ABOVE.read(config), options.ALERT_ABOVE.read(config)
    rule = Rule(name, condition, action, where, fail_above, alert_above or "0", cast)
    if rule.aggregates and (rule.removes_rows or fail_above or alert_above):
        raise ConfigError(
            "Its condition aggregates, so the whole table breaks it, and no single row does.",
            "Set `on_violation` to warn or fail, with no `fail_above` or `alert_above`.",
        )
    return rule


def is_aggregating(condition: str) -> bool:
    """Whether a condition has an aggregate outside its subqueries."""
    if not any(map(is_aggregate_name, names_in(condition))):
        return False
    try:
        return bool(aggregate_calls(parse(f"SELECT {subquery(condition)}").tree.selects[0]))
    except NotUnderstood:
        return False


def read_configured_rules(config: Config) -> list[Rule]:
    """Return the rules of the config `expectations`, which dbt has merged across its levels."""
    declared = options.EXPECTATIONS.read(config)
    return [_configured(str(name), entry) for name, entry in declared.items() if entry is not None]


def as_one_set(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """Sort the rules by name. Refuse two with one name, and two casts of one column."""
    ordered = sorted(rules, key=lambda rule: rule.name)
    for rule, following in pairwise(ordered):
        if rule.name == following.name:
            raise ConfigError(f"Two rules are named {rule.name}.", "Give each a name of its own.")
    for column, next_column in pairwise(sorted(rule.cast.column.lower() for rule in ordered if rule.cast)):
        if column == next_column:
            raise ConfigError(f"The column `{column}` has two expect_type tests.", "Keep one.")
    return tuple(ordered)


def casts_of(rules: Iterable[Rule]) -> dict[str, Cast]:
    """Return the casts of the `expect_type` rules, by the column's name in lower case."""
    return {rule.cast.column.lower(): rule.cast for rule in rules if rule.cast}


def _configured(name: str, entry: object) -> Rule:
    given, known = (
        entry if isinstance(entry, Mapping) else {"condition": entry},
        ("condition", "where", *options.RULE.names),
    )
    try:
        for key in given.keys() - set(known):
            raise ConfigError(f"`{key}` is not an option.", choose_from(str(key), known))
        if (condition := values.text(given, "condition")) is None:
            raise ConfigError("It has no `condition`.", "Add one. It is not inherited from a rule of the same name.")
        return read_rule(name, condition, given)
    except ConfigError as error:
        raise ConfigError(f"The rule {name} in `expectations`: {error.cause}", error.remedy) from None


def _exceeds(limit: str, violations: int, rows: int) -> bool:
    return violations * 100 > Fraction(limit[:-1]) * rows if limit.endswith("%") else violations > int(limit)
