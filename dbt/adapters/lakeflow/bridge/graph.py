"""What dbt's graph says about a model: its rules, its inputs and its readers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from dbt.clients.jinja import get_rendered
from dbt_common.utils.dict import deep_map_render

from dbt.adapters.lakeflow.bridge.nodes import Node, table_of
from dbt.adapters.lakeflow.config import options
from dbt.adapters.lakeflow.config.builtin import refuse_enforcing
from dbt.adapters.lakeflow.config.column_uses import KEY, uses_in
from dbt.adapters.lakeflow.config.generic_tests import is_rule, rule_of_test
from dbt.adapters.lakeflow.config.kinds import ENFORCING_KINDS, KINDS
from dbt.adapters.lakeflow.config.layout import Use
from dbt.adapters.lakeflow.config.rules import Rule, as_one_set, read_configured_rules
from dbt.adapters.lakeflow.config.values import column_names
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint

# The Jinja context of the node that is being run.
JinjaContext = dict[str, Any]
# dbt renders such an argument though it has no braces.
_BARE_CALL = re.compile(r"\s*(env_var|var|doc)\s*\(.+\)\s*")
_BUILT = ("model", "seed", "snapshot")
_REPORTS_CONFIGURED_RULES = "expectations_met"


class GraphIndex:
    """Looks up a node's tests, parents and readers. It is built in one pass over the graph."""

    def __init__(self, graph: Mapping[str, Any]) -> None:
        self.graph = graph
        self._nodes: dict[str, Node] = {**graph["sources"], **graph["nodes"]}
        self._tests: defaultdict[str, list[Node]] = defaultdict(list)
        self._readers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in graph["nodes"].values():
            if node["resource_type"] == "model":
                for read in _parents(node):
                    self._readers[read].append(node)
            if node.get("test_metadata") and (tested := self.tested_by(node)):
                self._tests[tested["unique_id"]].append(node)

    def tested_by(self, test: Node) -> Node | None:
        """Return the node that a test is on."""
        if test.get("attached_node"):
            return self._nodes.get(test["attached_node"])
        # A test on a source is attached to nothing, and may depend on other nodes too.
        written = (test.get("test_metadata") or {}).get("kwargs", {}).get("model", "")
        sources = (node for name in _parents(test) if (node := self._nodes.get(name)) and "source_name" in node)
        return next((node for node in sources if f"source('{node['source_name']}', '{node['name']}')" in written), None)

    def inputs(self, model: Node) -> tuple[str, ...]:
        """Return the names of the tables that a model reads."""
        return tuple(sorted({str(table_of(node)) for node in self.stored_parents(model)}))

    def builder_of(self, table: TableName) -> Node | None:
        """Return the model, seed or snapshot that builds this table."""
        built = (node for node in self.graph["nodes"].values() if node["resource_type"] in _BUILT)
        return next((node for node in built if not _is_ephemeral(node) and table_of(node) == table), None)

    def stored_parents(self, model: Node) -> list[Node]:
        """Return a model's parents, with each ephemeral one replaced by its own."""
        return [node for node in self._reached(model) if not _is_ephemeral(node)]

    def suppliers(self, model: Node, through: Collection[str]) -> list[Node]:
        """Return the models that a model reads, also through models of the materializations `through`."""
        found: dict[str, Node] = {}
        waiting = [model]
        while waiting:
            for node in self.stored_parents(waiting.pop()):
                if node["resource_type"] == "model" and node["unique_id"] not in found:
                    found[node["unique_id"]] = node
                    if node["config"]["materialized"] in through:
                        waiting.append(node)
        return list(found.values())

    def declared_rules(self, model: Node) -> Iterator[tuple[str, str, str]]:
        """Yield each rule's name, action and demand as written, for when there is nothing to render them with."""
        for test in self._tests.get(model["unique_id"], ()):
            kind, written, action = _kind(test), test["test_metadata"]["kwargs"], _config(test).get("on_violation")
            if action or kind in ("expect", "expect_type"):
                arguments = ", ".join(str(value) for key, value in written.items() if key != "model")
                yield test["name"], str(_action(test, model)), str(written.get("condition") or f"{kind}: {arguments}")
        with suppress(ConfigError):
            yield from ((rule.name, rule.action, rule.demand) for rule in read_configured_rules(model["config"]))

    def rules_as_written(self, model: Node) -> list[str]:
        """Return a hash of each of a model's unrendered rules, for a comparison with another graph."""
        written = [[name, rule] for name, rule in (model["config"].get("expectations") or {}).items() if rule]
        for test in self._tests.get(model["unique_id"], ()):
            config = {key: _config(test).get(key) for key in (*options.RULE.names, "where")}
            if config["on_violation"] or _kind(test) in ("expect", "expect_type"):
                written.append([test["name"], _kind(test), test["test_metadata"]["kwargs"], config])
        return sorted(map(fingerprint, written))

    def downstream_models(self, model: Node) -> int:
        """Count the models that a model's changes reach as changes.

        A `table` between them is replaced on each run anyway.
        """
        kinds: dict[str, str] = {}
        waiting = [model]
        while waiting:
            for reader in self._readers.get(waiting.pop()["unique_id"], ()):
                kind = reader["config"]["materialized"]
                if kind in (*KINDS, "view", "ephemeral") and reader["unique_id"] not in kinds:
                    kinds[reader["unique_id"]] = kind
                    waiting.append(reader)
        return sum(kind in KINDS for kind in kinds.values())

    def column_uses(self, model: Node) -> tuple[Use, ...]:
        """Return a model's keys, and the columns that its readers filter and join it by."""
        config = model["config"]
        keys = (*column_names(config, "keys"), *column_names(config, "unique_key"))
        uses = {Use(name.lower(), KEY, "a key") for name in keys}
        for reader in self._readers.get(model["unique_id"], ()):
            uses |= uses_in(reader["raw_code"], model["name"], reader["name"])
        return tuple(sorted(uses, key=str))

    def rules(self, model: Node, context: JinjaContext) -> tuple[Rule, ...]:
        """Return a model's rules, rendered.

        Sources and ephemeral models are never run, so the rules on those that it reads are checked here.
        """
        for node in self._reached(model):
            if (kind := node["config"].get("materialized", "source")) in ("source", "ephemeral"):
                refuse_enforcing(self._own_rules(node, context), kind)
        return self._own_rules(model, context)

    def rule_of(self, test: Node, context: JinjaContext) -> Rule | None:
        """Return the rule that a test declares, or None for an ordinary test."""
        with _naming(test):
            if not _declares_rule(test):
                return None
            tested = self.tested_by(test)
            assert tested is not None
            if tested["resource_type"] == "source" and _config(test).get("on_violation") is not None:
                raise ConfigError("A source is not written, so it takes no `on_violation`.", "Move it to a model.")
            kind, written = _kind(test), test["test_metadata"]["kwargs"]
            arguments = {key: _rendered(value, context) for key, value in written.items() if key not in ("model", "to")}
            if kind == "relationships":
                arguments["to"] = self._parent(test, tested, context)
            return rule_of_test(test["name"], kind, arguments, {**_config(test), "on_violation": _action(test, tested)})

    def _own_rules(self, node: Node, context: JinjaContext) -> tuple[Rule, ...]:
        of_tests = (self.rule_of(test, context) for test in self._tests.get(node["unique_id"], ()))
        return as_one_set([*filter(None, of_tests), *configured_rules(node, context)])

    def _reached(self, model: Node, through_all: bool = False) -> list[Node]:
        """Return a model's parents, and those of its ephemeral ones. With `through_all`, return all its ancestors."""
        found: dict[str, Node] = {}
        waiting = list(_parents(model))
        while waiting:
            if (name := waiting.pop()) not in found and (node := self._nodes.get(name)):
                found[name] = node
                if through_all or _is_ephemeral(node):
                    waiting += _parents(node)
        return list(found.values())

    def _parent(self, test: Node, child: Node, context: JinjaContext) -> str:
        """Return the parent table of a `relationships` rule, which must be an ancestor of the child.

        A test adds no edge to the graph, so nothing else makes sure that the parent is built first.
        """
        written = str(test["test_metadata"]["kwargs"].get("to")).strip("{} ")
        if not re.match(r"(ref|source)\s*\(", written):
            return str(_rendered(test["test_metadata"]["kwargs"].get("to"), context) or "")
        parent = next((self._nodes[name] for name in _parents(test) if name != child["unique_id"]), None)
        if parent is None:
            raise ConfigError("A model cannot be its own parent while it is written.", "Remove `on_violation`.")
        if parent["unique_id"] not in (node["unique_id"] for node in self._reached(child, through_all=True)):
            raise ConfigError(
                f"Its parent {parent['name']} is not an ancestor of {child['name']}, so it may not be built in time.",
                f"Add this line to the model's SQL: -- depends_on: {{{{ {written} }}}}",
            )
        if _is_ephemeral(parent) or find_forms(f"SELECT * FROM {parent['relation_name']}"):
            raise ConfigError(f"Its parent {parent['name']} is not a table or a view.", "Build it as one.")
        # Under --defer it may lie in another schema. `ref` itself would refuse a parent that is not the model's own.
        resolver = context["builtins"]["ref"]
        node = resolver.manifest.nodes.get(parent["unique_id"])
        return str(resolver.create_relation(node).render() if node else parent["relation_name"])


def configured_rules(node: Node, context: JinjaContext) -> list[Rule]:
    return read_configured_rules({"expectations": _rendered(node["config"].get("expectations"), context)})


def reports_configured_rules(test: Node) -> bool:
    return _kind(test) == _REPORTS_CONFIGURED_RULES


def asks_to_fail(test: Node) -> bool:
    """Return whether the user set a test's `severity` or `error_if`.

    dbt's default severity is error, so only what the user wrote can tell.
    """
    written = test.get("unrendered_config") or {}
    return "error_if" in written or "severity" in written


def _action(test: Node, tested: Node) -> object:
    """Return a test's `on_violation`, or its default.

    That is `quarantine` for expect_type where there can be one: under `warn`, the text of a value that it cannot cast
    would be kept nowhere.
    """
    has_quarantine = tested["config"].get("materialized") in ENFORCING_KINDS
    is_delta = str(tested["config"].get("file_format") or "delta").lower() == "delta"
    default = "quarantine" if _kind(test) == "expect_type" and has_quarantine and is_delta else "warn"
    given = _config(test).get("on_violation")
    return default if given is None else given


def _declares_rule(test: Node) -> bool:
    return is_rule(_kind(test), list((test.get("test_metadata") or {}).get("kwargs", ())), _config(test))


def _config(test: Node) -> dict[str, Any]:
    """Return a test's config, with the rule's keys from `meta`.

    Other adapters want custom keys there, so a project may have them there.
    """
    meta = test["config"].get("meta") or {}
    return {**{key: meta[key] for key in options.RULE.names if key in meta}, **test["config"]}


def _kind(test: Node) -> str:
    metadata = test.get("test_metadata") or {}
    kind, package = metadata.get("name", "singular"), metadata.get("namespace")
    return str(kind) if package in (None, "dbt", "dbt_lakeflow") else f"{package}.{kind}"


def _rendered(argument: Any, context: JinjaContext) -> Any:
    def rendered(value: Any, _: object) -> Any:
        if not isinstance(value, str):
            return value
        return get_rendered(f"{{{{ {value} }}}}" if _BARE_CALL.fullmatch(value) else value, context, native=True)

    return deep_map_render(rendered, argument)


def _parents(node: Node) -> list[str]:
    return list((node.get("depends_on") or {}).get("nodes", ()))


def _is_ephemeral(node: Node) -> bool:
    return bool(node["config"].get("materialized") == "ephemeral")


@contextmanager
def _naming(test: Node) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"Test {test['name']}: {error.cause}", error.remedy) from None
