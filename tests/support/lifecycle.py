"""Run a project's models through the update lifecycle without dbt, which saves its parsing and the event log's write.

The models are rendered to the nodes that dbt would give the adapter, and from there the real code takes over.
"""

import re
import uuid
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from types import SimpleNamespace

import jinja2
import yaml
from dbt.flags import set_flags
from dbt_common.events.contextvars import log_contextvars

from dbt.adapters.lakeflow.bridge.graph import GraphIndex
from dbt.adapters.lakeflow.bridge.model import DbtModel
from dbt.adapters.lakeflow.bridge.response import LakeflowResponse
from dbt.adapters.lakeflow.bridge.session import Session
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import LakeflowError
from dbt.adapters.lakeflow.event_log.hooks import Hooks
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.materializations.models import update_model
from dbt.adapters.lakeflow.spark.cache import MetadataCache
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.event_log import event_log_of
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import Listener
from tests.support.project import Outcome, Project

_FLAGS = ArgumentParser(allow_abbrev=False)
_FLAGS.add_argument("--full-refresh", action="store_true")
_FLAGS.add_argument("--select", "-s", nargs="+", default=[])
_FLAGS.add_argument("--exclude", nargs="+", default=[])
_FLAGS.add_argument("--vars", type=yaml.safe_load, default={})
# The macros, and not the lifecycle, deal with these.
_CONFIGS_FOR_DBT = {"pre_hook", "post_hook", "validate_rows", "alias", "schema", "database", "persist_docs", "enabled"}
_RETRIES = 2


class _NeedsDbt(Exception):
    """The project has something that only dbt can render or build."""


@dataclass
class Result:
    """As much of dbt's result for a model as the tests read."""

    status: str
    message: str = ""
    adapter_response: dict = field(default_factory=dict)


class LifecycleProject(Project):
    """Its `run` calls dbt only for a project with more than the four materializations and their rules."""

    def run(self, *arguments, ok=True):
        try:
            flags, nodes = _parsed(arguments), self._nodes()
        except (_NeedsDbt, jinja2.UndefinedError):
            return super().run(*arguments, ok=ok)
        # It creates the schema.
        self.sql()
        run, results = _Run(self, nodes, flags), {}
        models = {name: node for name, node in nodes.items() if node["resource_type"] == "model"}
        for name in TopologicalSorter(
            {name: node["depends_on"]["nodes"] for name, node in models.items()}
        ).static_order():
            if name in flags.exclude or name not in (flags.select or models):
                continue
            parents = (results.get(parent) for parent in models[name]["depends_on"]["nodes"])
            is_blocked = any(parent and parent.status != "success" for parent in parents)
            results[name] = Result("skipped") if is_blocked else run.update(models[name])
        outcome = Outcome(all(each.status == "success" for each in results.values()), results, "\n".join(run.output))
        assert ok is None or outcome.success == ok, outcome.output
        return outcome

    def _nodes(self):
        has_project_config = yaml.safe_load((self.folder / "dbt_project.yml").read_text()).keys() - {"name", "profile"}
        files = [path for path in (self.folder / "models").iterdir() if path.name != "schema.yml"]
        if has_project_config or self.has_own_profile or any(path.suffix != ".sql" for path in files):
            raise _NeedsDbt
        schema = self.folder / "models/schema.yml"
        described = (
            {each["name"]: each for each in yaml.safe_load(schema.read_text())["models"]} if schema.exists() else {}
        )
        nodes = {}
        for path in sorted(files):
            entry = described.get(path.stem, {})
            nodes[path.stem] = self._model(path.stem, path.read_text(), entry)
            nodes |= {test["unique_id"]: test for test in _tests_of(path.stem, entry)}
        return nodes

    def _model(self, name, code, entry):
        config, parents = dict(entry.get("config", {})), []

        def ref(parent):
            parents.append(parent)
            return f"{self.schema}.{parent}"

        template = jinja2.Template(code, undefined=jinja2.StrictUndefined)
        sql = template.render(config=lambda **given: config.update(given) or "", ref=ref)
        if config.get("materialized") not in KINDS or config.keys() & _CONFIGS_FOR_DBT or "event_log" in sql:
            raise _NeedsDbt
        return {
            **{"resource_type": "model", "unique_id": name, "name": name, "schema": self.schema, "alias": name},
            "description": entry.get("description", ""),
            "config": config,
            "unrendered_config": config,
            "columns": {column["name"]: column for column in entry.get("columns", ())},
            "constraints": entry.get("constraints"),
            "depends_on": {"nodes": parents},
            "raw_code": code,
            "compiled_code": sql,
        }


def _parsed(arguments):
    flags, others = _FLAGS.parse_known_args(arguments)
    has_selectors = not all(re.fullmatch(r"\w+", name) for name in (*flags.select, *flags.exclude))
    if others or has_selectors or "lakeflow_validate" in flags.vars:
        raise _NeedsDbt
    return flags


def _tests_of(model, entry):
    declared = [(test, {}) for test in entry.get("data_tests", ())]
    for column in entry.get("columns", ()):
        declared += [(test, {"column_name": column["name"]}) for test in column.get("data_tests", ())]
    for test, of_column in declared:
        ((kind, given),) = test.items() if isinstance(test, dict) else [(test, {})]
        # dbt makes up the names of tests that have none.
        if "name" not in given or kind == "relationships":
            raise _NeedsDbt
        yield {
            **{"resource_type": "test", "unique_id": f"{model}.{given['name']}", "name": given["name"]},
            "attached_node": model,
            "config": given.get("config", {}),
            "test_metadata": {"name": kind, "kwargs": {**of_column, **given.get("arguments", {})}},
        }


class _Run:
    def __init__(self, project, nodes, flags):
        # Or the --empty of this process's last dbt command would still hold.
        set_flags(Namespace())
        self._project, self._flags, self._cache, self.output = project, flags, MetadataCache(), []
        graph, log = GraphIndex({"nodes": nodes, "sources": {}}), event_log_of(TableName.of(project.schema))
        events = EventLog(log, "shop", str(uuid.uuid4()), "dbt run", Hooks((), str(project.folder)))
        self._run = Run(events, PathResolver(str(project.folder.resolve())))
        connections = SimpleNamespace(event_log=log, resolver=self._run.resolver)
        self._invocation = SimpleNamespace(graph=lambda _: graph, connections=connections)

    def update(self, node):
        name, flags, forced = node["name"], self._flags, node["config"].get("full_refresh")
        context = {
            "compiled_code": node["compiled_code"],
            "var": flags.vars.get,
            "should_full_refresh": lambda: flags.full_refresh if forced is None else forced,
        }
        model = DbtModel(self._invocation, node, context)

        def say(message):
            self.output.append(f"{name}: {message}")

        spark = Spark(self._project.connect, lambda sql: None, _RETRIES, self._cache)
        try:
            with closing(spark), log_contextvars(node_info={"node_name": name}), model.workable_advice():
                spec = model.spec()
                Session(spark, self._run.resolver, self._run.log.table).set_up(model.config)
                outcome = update_model(spark, spec, self._run, Listener(say, say))
        except LakeflowError as error:
            say(error)
            return Result("error", str(error))
        say(outcome)
        response = LakeflowResponse.of(spec, outcome, spark.statements)
        return Result("success", str(response), response.to_dict(omit_none=True))
