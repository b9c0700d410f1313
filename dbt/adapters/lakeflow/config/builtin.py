"""What dbt's own materializations cannot do, and must not ignore."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.config import options, values
from dbt.adapters.lakeflow.config.databricks import INERT_KEYS, PROTECTING_KEYS
from dbt.adapters.lakeflow.config.kinds import ENFORCING_KINDS, KINDS
from dbt.adapters.lakeflow.config.mistakes import Mistakes
from dbt.adapters.lakeflow.config.model import KEYS_OF_DBT, refuse_exclusions, refuse_frozen_region
from dbt.adapters.lakeflow.config.other_adapters import KEYS_OF_OTHER_ADAPTERS, without_foreign_layout
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.wording import a


def check_builtin_model(config: Config, sql: str, rules: Sequence[Rule]) -> None:
    """Raise one error for all the mistakes in the config of a model that dbt builds itself."""
    mistakes, kind = Mistakes(), config["materialized"]
    not_ours = (*KEYS_OF_DBT, *INERT_KEYS, *KEYS_OF_OTHER_ADAPTERS)
    own = {key: value for key, value in config.items() if key not in not_ours}
    known = (*options.RULES.names, *options.LAYOUT.names, *options.INCREMENTAL.names, *PROTECTING_KEYS)
    values.find_near_misses(
        own, (*known, *options.TABLE.names, *options.STREAM.names, *options.MONITORING.names), mistakes
    )
    options.TABLE.check(config, mistakes)
    options.LAYOUT.check(without_foreign_layout(config), mistakes)
    if kind == "incremental":
        options.INCREMENTAL.check(config, mistakes)
    if config.get("renamed_from"):
        mistakes.add(
            f"`renamed_from` works only on: {', '.join(KINDS)}.",
            "Remove it. To keep the rows, rename the table first with ALTER TABLE ... RENAME TO.",
        )
    if config.get("deduplicate_by"):
        mistakes.add(f"`deduplicate_by` has no meaning for {a(kind)}.", "Make the model a streaming_table.")
    with mistakes.collecting():
        refuse_exclusions(config)
    with mistakes.collecting():
        refuse_frozen_region(config)
    if any(form.streamed for form in find_forms(sql)):
        mistakes.add(
            f"{a(kind).capitalize()} keeps no checkpoint, so it cannot read a stream.",
            "Remove `stream`, or make the model a streaming_table.",
        )
    if kind != "table":
        with mistakes.collecting():
            refuse_enforcing(rules, kind)
    mistakes.raise_if_any()


def refuse_enforcing(rules: Sequence[Rule], kind: str) -> None:
    """Refuse the actions and limits that need a kind of node whose rows are evaluated while they are written."""
    subject = f"{a(kind)} model" if kind in ("ephemeral", "incremental") else a(kind)
    for rule in rules:
        allowed = ("warn", "drop") if kind == "view" and rule.key is None else ("warn",)
        limit = "fail_above" if rule.fail_above is not None else "alert_above" if rule.alert_above != "0" else None
        if asked := limit if rule.action in allowed else f"on_violation: {rule.action}":
            raise ConfigError(
                f"The rule {rule.name} has `{asked}`, but a rule on {subject} can only {' or '.join(allowed)}.",
                f"Every action and limit works on: {', '.join(ENFORCING_KINDS)}.",
            )
