"""The one warning for what a project has that needs Databricks."""

from collections.abc import Iterable

from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.config.databricks import inert_keys


def platform_warning(nodes: Iterable[Node]) -> str | None:
    keys = {key for node in nodes for key in inert_keys(node["config"], (node.get("columns") or {}).values())}
    if not keys:
        return None
    advice = " Every run refreshes its models, so schedule dbt itself." if "schedule" in keys else ""
    return f"These configs need Databricks, and have no effect here: {', '.join(sorted(keys))}.{advice}"
