"""Load a dbt project as `dbt compile` does, and give its selected models with a connection."""

import io
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import click
from dbt.adapters.factory import get_adapter_by_type
from dbt.cli.main import dbtRunner
from dbt.context.providers import generate_runtime_model_context
from dbt_common.exceptions import DbtRuntimeError

from dbt.adapters.lakeflow.bridge.graph import GraphIndex
from dbt.adapters.lakeflow.bridge.model import DbtModel
from dbt.adapters.lakeflow.bridge.nodes import table_of
from dbt.adapters.lakeflow.bridge.outline import outline_of
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.options import FROZEN_WHERE, MAX_LAG
from dbt.adapters.lakeflow.errors import ConfigError, LakeflowError
from dbt.adapters.lakeflow.impl import LakeflowAdapter
from dbt.adapters.lakeflow.report.outline import Outline
from dbt.adapters.lakeflow.report.status import Builtin
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.run import Run


class Unusable(click.ClickException):
    """The command cannot work on this project at all."""

    exit_code = 2


@dataclass(frozen=True)
class SelectedModel:
    adapter: LakeflowAdapter
    manifest: Any
    node: Any

    @property
    def name(self) -> str:
        return str(self.node.name)

    @property
    def kind(self) -> str:
        return str(self.node.config.materialized)

    @property
    def table(self) -> TableName:
        return table_of(vars(self.node))

    @property
    def sql(self) -> str:
        return str(self.node.compiled_code or "")

    @property
    def has_frozen_rows(self) -> bool:
        return FROZEN_WHERE.read(self.node.config.to_dict()) is not None

    @property
    def max_lag(self) -> timedelta | None:
        """It is known even if the model's other configs are wrong."""
        with suppress(ConfigError):
            return MAX_LAG.read(self.node.config.to_dict())
        return None

    @property
    def selector(self) -> str:
        """What selects this model and no other."""
        return f"fqn:{'.'.join(self.node.fqn)}"

    @contextmanager
    def connected(self) -> Iterator[Spark]:
        """Open a plain connection, which a model of any materialization can have."""
        with Project(self.adapter, self.manifest).connected() as spark:
            yield spark

    @property
    def upstream(self) -> set[str]:
        """The names of the models that it reads, however indirectly."""
        seen, waiting = set(), list(self.node.depends_on.nodes)
        while waiting:
            if (node := self.manifest.nodes.get(waiting.pop())) and node.name not in seen:
                seen.add(node.name)
                waiting += node.depends_on_nodes
        return seen

    @property
    def builtin_upstream(self) -> set[Builtin]:
        """Those of dbt's own tables that it reads, however indirectly."""
        upstream, manifest = self.upstream, self.manifest

        def inputs(node: Any) -> Iterator[TableName]:
            for parent in map(manifest.expect, node.depends_on_nodes):
                if parent.config.get("materialized") in ("view", "ephemeral"):
                    yield from inputs(parent)
                elif parent.resource_type != "function":
                    yield table_of(vars(parent))

        nodes = (node for node in manifest.nodes.values() if node.name in upstream)
        tables = (node for node in nodes if node.config.materialized in ("table", "incremental", "snapshot"))
        return {Builtin(node.name, table_of(vars(node)), tuple(inputs(node))) for node in tables}

    def in_context(self) -> DbtModel:
        """Return the model as a materialization would get it. It needs a connection."""
        context = generate_runtime_model_context(self.node, self.adapter.config, self.manifest)
        return DbtModel(self.adapter.invocation, context["model"], context)

    @contextmanager
    def opened(self) -> Iterator[tuple[Spark, ModelSpec, Run]]:
        """Open a connection of its own, which is set up as in a run."""
        with self.adapter.connection_named(self.node.unique_id):
            model = self.in_context()
            spec = model.spec()
            model.session.set_up(model.config)
            yield model.spark, spec, self.adapter.invocation.observer.run()


@dataclass(frozen=True)
class Project:
    adapter: LakeflowAdapter
    manifest: Any
    selected: Sequence[str] = ()

    @cached_property
    def outline(self) -> Outline:
        self.manifest.build_flat_graph()
        return outline_of(self.adapter, GraphIndex(self.manifest.flat_graph), self.selected)

    @cached_property
    def tables(self) -> dict[TableName, str]:
        """With their materializations, and whether or not they are selected or enabled."""
        disabled = chain.from_iterable(self.manifest.disabled.values())
        nodes = [node for node in (*disabled, *self.manifest.nodes.values()) if getattr(node, "is_refable", False)]
        # A table keeps its old name until its model has run.
        names = ((name, node) for node in nodes for name in (node.config.get("renamed_from"), node.alias) if name)
        return {
            table_of({**vars(node), "alias": name}): node.config.materialized
            for name, node in names
            if isinstance(name, str)
        }

    @property
    def target_folder(self) -> Path:
        return Path(self.adapter.config.project_target_path)

    @contextmanager
    def connected(self) -> Iterator[Spark]:
        try:
            with self.adapter.connection_named("dbt-lakeflow"):
                yield self.adapter.connections.spark
        except (LakeflowError, DbtRuntimeError) as error:
            raise Unusable(str(error)) from None


@dataclass(frozen=True)
class Selection:
    project_options: Sequence[str]
    selectors: Sequence[str]

    def compiled(self, kinds: Collection[str] | None, full_refresh: bool = False) -> list[SelectedModel]:
        """Return the selected models of these materializations, or of any, each after those that it reads."""
        flags = ["--no-populate-cache", *(["--full-refresh"] if full_refresh else [])]
        manifest = _dbt(None, "parse", *self.project_options)
        compiled = _dbt(manifest, "compile", *flags, *self.project_options, *self.selectors)
        nodes = (result.node for result in compiled.results if result.node.resource_type in ("model", "snapshot"))
        models = (SelectedModel(_adapter(), manifest, node) for node in nodes)
        return [model for model in models if kinds is None or model.kind in kinds]

    def compiled_with_upstream(self, kinds: Collection[str]) -> tuple[list[SelectedModel], set[str]]:
        """Return the selected models of these materializations and those upstream, and the names of the first."""
        models = self.compiled(kinds)
        names = {model.name for model in models}
        nodes = models[0].manifest.nodes.values() if models else ()
        lacking = set().union(*(model.upstream for model in models)) - names
        more = [node for node in nodes if node.name in lacking and node.config.materialized in kinds]
        if more:
            selectors = [f"fqn:{'.'.join(node.fqn)}" for node in (*more, *(model.node for model in models))]
            models = Selection(self.project_options, ["--select", *selectors]).compiled(kinds)
        return models, names

    def run(self, excluded: Sequence[str]) -> dict[str, str]:
        """Run the selected models, and return the message of each that fails."""
        arguments = ["run", *self.project_options, *self.selectors, "--exclude", *excluded, "--quiet"]
        with redirect_stdout(io.StringIO()):
            outcome: Any = dbtRunner().invoke(arguments)
        if outcome.exception:
            raise Unusable(str(outcome.exception))
        return {each.node.name: str(each.message) for each in outcome.result.results if each.status == "error"}

    def listed(self) -> Project:
        """Return the project with its selected nodes, without compiling, which may need tables that are not built."""
        manifest = _dbt(None, "parse", *self.project_options)
        listing = ("--output", "json", "--output-keys", "unique_id", "--resource-type", "model", "seed", "snapshot")
        selected = [json.loads(line) for line in _dbt(manifest, "ls", *listing, *self.project_options, *self.selectors)]
        if not selected:
            raise Unusable("No model is selected.")
        return Project(_adapter(), manifest, [each["unique_id"] for each in selected])

    def parsed(self) -> Project:
        manifest = _dbt(None, "parse", *self.project_options)
        return Project(_adapter(), manifest)


def _adapter() -> LakeflowAdapter:
    try:
        adapter = get_adapter_by_type("lakeflow")
    except KeyError:
        raise Unusable("The target's `type` is not lakeflow.") from None
    assert isinstance(adapter, LakeflowAdapter)
    return adapter


def _dbt(manifest: Any, *arguments: str) -> Any:
    # dbt prints a single selected model's SQL even when it is told to be quiet.
    with redirect_stdout(io.StringIO()):
        outcome = dbtRunner(manifest).invoke([*arguments, "--quiet", "--no-write-json"])
    if not outcome.success:
        raise Unusable(str(outcome.exception or f"`dbt {arguments[0]}` fails."))
    return outcome.result
