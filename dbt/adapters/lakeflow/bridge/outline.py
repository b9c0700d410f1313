"""What the report shows of the project itself."""

from collections.abc import Iterable
from typing import Any

from dbt.adapters.lakeflow.bridge.graph import GraphIndex
from dbt.adapters.lakeflow.bridge.nodes import Node, table_of
from dbt.adapters.lakeflow.impl import LakeflowAdapter
from dbt.adapters.lakeflow.report.outline import Dataset, DeclaredRule, Outline


def outline_of(adapter: LakeflowAdapter, graph: GraphIndex, selected: Iterable[str]) -> Outline:
    nodes = [graph.graph["nodes"][name] for name in selected]
    nodes = [node for node in nodes if node["config"]["materialized"] != "ephemeral"]
    sources = {
        p["unique_id"]: p for node in nodes for p in graph.stored_parents(node) if p["resource_type"] == "source"
    }
    config: Any = adapter.config
    datasets = [_dataset(graph, node) for node in (*sources.values(), *nodes)]
    return Outline(config.project_name, config.target_name, adapter.connections.event_log, datasets)


def _dataset(graph: GraphIndex, node: Node) -> Dataset:
    is_source = node["resource_type"] == "source"
    version = f".v{node['version']}" if node.get("version") else ""
    return Dataset(
        name=f"{node['source_name']}.{node['name']}" if is_source else node["name"] + version,
        table=table_of(node),
        kind="source" if is_source else node["config"]["materialized"],
        description=node.get("description") or "",
        inputs=graph.inputs(node),
        rules=[DeclaredRule(*rule) for rule in graph.declared_rules(node)],
    )
