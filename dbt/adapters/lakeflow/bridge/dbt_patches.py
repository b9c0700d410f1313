"""Four things that dbt gives an adapter no way to decide. Each changes only what happens on a lakeflow target."""

import re
from functools import cache
from typing import Any

from dbt.config.profile import Profile
from dbt.context.providers import BaseDatabaseWrapper

from dbt import compilation
from dbt.adapters.lakeflow.sql.tokens import first_word

_READS_INFORMATION_SCHEMA = "macro.dbt_utils.default__get_tables_by_pattern_sql"


class TargetType(str):
    """`target.type`. Packages choose their SQL by comparing it with `spark`, and projects may ask for `lakeflow`."""

    def __eq__(self, other: object) -> bool:
        return other == "spark" or other == "lakeflow" if type(other) is str else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


@cache
def install() -> None:
    target_of, prefixes_of = Profile.to_target_dict, BaseDatabaseWrapper._get_adapter_macro_prefixes
    inject_ctes, dispatch = compilation.inject_ctes_into_sql, BaseDatabaseWrapper.dispatch

    def target(profile: Profile) -> dict[str, Any]:
        found = target_of(profile)
        if found["type"] != "lakeflow":
            return found
        catalog = found.get("database") or "spark_catalog"
        names = {"database": catalog, "catalog": catalog, "lakeflow_named_catalog": found.get("database")}
        return found | {"type": TargetType("spark"), **names}

    def prefixes(wrapper: BaseDatabaseWrapper) -> list[str]:
        """Packages often have a version for Databricks and none for Spark, whose SQL is the same."""
        found = prefixes_of(wrapper)
        return [*found[:-1], "databricks", found[-1]] if found[0] == "lakeflow" else found

    def dispatched(
        wrapper: BaseDatabaseWrapper, macro_name: str, macro_namespace: str | None = None, packages: Any = None
    ) -> Any:
        """Stand in for a package's default that reads information_schema. dbt never searches the adapter for it."""
        found = dispatch(wrapper, macro_name, macro_namespace, packages)
        is_default = getattr(getattr(found, "macro", None), "unique_id", None) == _READS_INFORMATION_SCHEMA
        return dispatch(wrapper, macro_name) if is_default and prefixes_of(wrapper)[0] == "lakeflow" else found

    def with_ctes(sql: str, ctes: list[Any]) -> str:
        """Add the CTEs of ephemeral models. dbt would put them after a WITH that begins a stream's options."""
        if ctes and first_word(sql) != "with" and _has_stream_options(sql):
            return f"with {', '.join(cte.sql for cte in ctes)} {sql}"
        return inject_ctes(sql, ctes)

    Profile.to_target_dict = target  # type: ignore[method-assign, assignment]
    BaseDatabaseWrapper._get_adapter_macro_prefixes = prefixes  # type: ignore[method-assign, assignment]
    BaseDatabaseWrapper.dispatch = dispatched  # type: ignore[method-assign, assignment]
    compilation.inject_ctes_into_sql = with_ctes


def _has_stream_options(sql: str) -> bool:
    return re.search(r"\bstream\b.*\bwith\s*\(", sql, re.IGNORECASE | re.DOTALL) is not None
