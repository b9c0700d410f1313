"""What dbt's own materializations cannot do, and must not ignore."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.databricks import INERT_KEYS, PROTECTING_KEYS
from dbt.adapters.lakeflow.config.incremental import INCREMENTAL_KEYS
from dbt.adapters.lakeflow.config.layout import LAYOUT_KEYS
from dbt.adapters.lakeflow.config.model import ENFORCING_KINDS, KEYS_OF_DBT, KINDS, refuse_exclusions
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.wording import a


def check_ordinary_model(config: Config, sql: str, rules: Sequence[Rule]) -> None:
    values.refuse_near_misses(
        {k: v for k, v in config.items() if k not in (*KEYS_OF_DBT, *INERT_KEYS)},
        ("expectations", "file_format", *LAYOUT_KEYS, *PROTECTING_KEYS, *INCREMENTAL_KEYS),
    )
    if config.get("renamed_from"):
        raise ConfigError(
            f"`renamed_from` works only on: {', '.join(KINDS)}.",
            "Remove it. To keep the rows, rename the table first with ALTER TABLE ... RENAME TO.",
        )
    refuse_exclusions(config)
    for form in find_forms(sql):
        if form.streamed:
            raise ConfigError(
                f"{a(config['materialized']).capitalize()} keeps no progress, so it cannot read a stream.",
                "Remove `stream`, or make the model a streaming_table.",
            )
    if config["materialized"] != "table":
        refuse_enforcing(rules, config["materialized"])


def refuse_enforcing(rules: Sequence[Rule], kind: str) -> None:
    """For a kind of node that cannot judge its rows while they are written."""
    allowed = ("warn", "drop") if kind == "view" else ("warn",)
    subject = a(kind) + " model" * (kind in ("ephemeral", "incremental"))
    for rule in rules:
        limit = "fail_above" if rule.fail_above is not None else "alert_above" if rule.alert_above != "0" else None
        if asked := limit if rule.action in allowed else f"on_violation: {rule.action}":
            raise ConfigError(
                f"The rule {rule.name} has `{asked}`, but a rule on {subject} can only {' or '.join(allowed)}.",
                f"Every action and limit works on: {', '.join(ENFORCING_KINDS)}.",
            )
