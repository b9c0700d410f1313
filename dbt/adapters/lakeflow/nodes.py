"""dbt's nodes, as Jinja sees them, turned into plain specs."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spec.model import Docs, ModelSpec, read_model_spec, refuse_enforcing
from dbt.adapters.lakeflow.spec.rules import Rule, read_rule
from dbt.adapters.lakeflow.spec.values import flag, unquoted
from dbt.adapters.lakeflow.sql.names import TableName

Node = Mapping[str, Any]
Render = Callable[[str], str]


class GraphIndex:
    """The generic tests and the readers of each model, found in one pass over the graph."""

    def __init__(self, graph: Mapping[str, Any]) -> None:
        self.graph = graph
        self._tests: defaultdict[str, list[Node]] = defaultdict(list)
        self._readers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in graph["nodes"].values():
            for read in node["depends_on"].get("nodes", ()) if node["resource_type"] == "model" else ():
                self._readers[read].append(node)
            if node.get("test_metadata"):
                # A test on a source is attached to nothing.
                for tested in [node["attached_node"]] if node.get("attached_node") else node["depends_on"]["nodes"]:
                    self._tests[tested].append(node)

    def check_unstored_inputs(self, model: Node, render: Render) -> None:
        """Sources and ephemeral models are never run, so a rule on one that would remove rows is refused here."""
        for name in model["depends_on"].get("nodes", ()):
            node = self.graph["nodes"].get(name)
            if node is None or node["config"]["materialized"] == "ephemeral":
                refuse_enforcing(self.rules({"unique_id": name}, render), "an ephemeral model" if node else "a source")
                if node is not None:
                    self.check_unstored_inputs(node, render)

    def views_downstream(self, model: Node) -> int:
        """Those that its changes reach as changes. A `table` between them is replaced on each run anyway."""
        kinds: dict[str, str] = {}
        waiting = [model]
        while waiting:
            for reader in self._readers.get(waiting.pop()["unique_id"], ()):
                kind = reader["config"]["materialized"]
                if kind in ("materialized_view", "view", "ephemeral") and reader["unique_id"] not in kinds:
                    kinds[reader["unique_id"]] = kind
                    waiting.append(reader)
        return list(kinds.values()).count("materialized_view")

    def rules(self, model: Node, render: Render) -> list[Rule]:
        found = filter(None, (rule_of(test, render) for test in self._tests.get(model["unique_id"], ())))
        rules = sorted(found, key=lambda rule: rule.name)
        for rule, following in itertools.pairwise(rules):
            if rule.name == following.name:
                raise ConfigError(f"Two rules are named {rule.name}.", "Give each a name of its own.")
        return rules


def rule_of(test: Node, render: Render) -> Rule | None:
    metadata = test.get("test_metadata") or {}
    condition = metadata.get("kwargs", {}).get("condition")
    kind = metadata.get("name", "singular")
    if metadata.get("namespace") not in (None, "dbt", "dbt_lakeflow"):
        kind = f"{metadata['namespace']}.{kind}"
    rendered = render(condition) if kind == "expect" and isinstance(condition, str) else condition
    return read_rule(test["name"], kind, rendered, test["config"])


def asks_to_fail(test: Node) -> bool:
    """dbt's default severity is error, so only what the user wrote can tell."""
    written = test.get("unrendered_config") or {}
    return "error_if" in written or "severity" in written


def table_of(node: Node) -> TableName:
    return TableName.of(unquoted(node["schema"]), unquoted(node["alias"]))


def docs_of(node: Node) -> Docs:
    persist = node["config"].get("persist_docs") or {}
    columns = {unquoted(name): column.get("description") or "" for name, column in node["columns"].items()}
    return Docs(
        table=node["description"] if persist.get("relation") else None,
        columns=columns if persist.get("columns") else {},
    )


def may_lose_data(node: Node, listed: object) -> bool:
    """`listed` is the var lakeflow_allow_data_loss: one model's name, or a list."""
    return node["name"] in (listed if isinstance(listed, list) else [listed]) or flag(node["config"], "allow_data_loss")


def model_spec(node: Node, sql: str, rules: list[Rule], full_refresh: bool, allow_data_loss: bool) -> ModelSpec:
    return read_model_spec(
        node["name"],
        table_of(node),
        sql,
        node["config"],
        rules=rules,
        docs=docs_of(node),
        declared_types={unquoted(name): column.get("data_type") for name, column in node["columns"].items()},
        full_refresh=full_refresh,
        allow_data_loss=allow_data_loss,
    )
