"""Load a dbt project as `dbt compile` does, and give its selected models with a connection."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

import click
from dbt.adapters.factory import get_adapter_by_type
from dbt.cli.main import dbtRunner
from dbt.context.providers import generate_runtime_model_context

from dbt.adapters.lakeflow.impl import LakeflowAdapter
from dbt.adapters.lakeflow.spec.model import ModelSpec
from dbt.adapters.lakeflow.transport.client import Spark
from dbt.adapters.lakeflow.updates.lifecycle import Run


class Unusable(click.ClickException):
    exit_code = 2


@dataclass(frozen=True)
class Model:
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
    def upstream(self) -> set[str]:
        """The names of the models that it reads, however indirectly."""
        seen, waiting = set(), list(self.node.depends_on.nodes)
        while waiting:
            if (node := self.manifest.nodes.get(waiting.pop())) and node.name not in seen:
                seen.add(node.name)
                waiting += node.depends_on_nodes
        return seen

    @contextmanager
    def opened(self) -> Iterator[tuple[Spark, ModelSpec, Run]]:
        adapter = self.adapter
        with adapter.connection_named(self.node.unique_id):
            context = generate_runtime_model_context(self.node, adapter.config, self.manifest)
            yield adapter.connections.spark, adapter.model_spec(context["model"], context), adapter.current_run()


def selected_models(project_options: Sequence[str], selection: Sequence[str], kinds: Collection[str]) -> list[Model]:
    """Each comes after those that it reads."""
    manifest = _dbt(None, "parse", *project_options)
    compiled = _dbt(manifest, "compile", "--no-populate-cache", *project_options, *selection)
    try:
        adapter = get_adapter_by_type("lakeflow")
    except KeyError:
        raise Unusable("The target's `type` is not lakeflow.") from None
    assert isinstance(adapter, LakeflowAdapter)
    nodes = (result.node for result in compiled.results if result.node.resource_type == "model")
    return [model for node in nodes if (model := Model(adapter, manifest, node)).kind in kinds]


def _dbt(manifest: Any, *arguments: str) -> Any:
    # dbt prints a single selected model's SQL even when it is told to be quiet.
    with redirect_stdout(io.StringIO()):
        outcome = dbtRunner(manifest).invoke([*arguments, "--quiet", "--no-write-json"])
    if not outcome.success:
        raise Unusable(str(outcome.exception or f"`dbt {arguments[0]}` fails."))
    return outcome.result
