"""A dbt node that is being run, with what every materialization needs to know of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.bridge import nodes
from dbt.adapters.lakeflow.bridge.graph import GraphIndex, JinjaContext
from dbt.adapters.lakeflow.bridge.invocation import Invocation
from dbt.adapters.lakeflow.bridge.messages import dbt_errors, warn
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.bridge.session import Session
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.config.layout import Layout, read_layout
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.options import PURE_PACKAGES
from dbt.adapters.lakeflow.config.python import PythonCode
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError, LakeflowError, StateError
from dbt.adapters.lakeflow.materializations.python import start_python
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.dialect.paths import with_mapped_paths
from dbt.adapters.lakeflow.sql.extensions.event_log import with_event_log
from dbt.adapters.lakeflow.sql.extensions.python_steps import WHOLE, Step, whole_query
from dbt.adapters.lakeflow.sql.names import TableName

_SKIP_OPTIMIZE = ("databricks_skip_optimize", "DATABRICKS_SKIP_OPTIMIZE")


@dataclass(frozen=True)
class DbtModel:
    invocation: Invocation
    node: Node
    context: JinjaContext

    @property
    def config(self) -> Config:
        config: Config = self.node["config"]
        return config

    @property
    def table(self) -> TableName:
        return nodes.table_of(self.node)

    @property
    def session(self) -> Session:
        return self.invocation.connections.session

    @property
    def spark(self) -> Spark:
        return self.session.spark

    @property
    def graph(self) -> GraphIndex:
        return self.invocation.graph(self.context)

    def rules(self) -> tuple[Rule, ...]:
        return self.graph.rules(self.node, self.context)

    def parents(self) -> tuple[TableName, ...]:
        """Return the models whose rows it gets. A view or an `incremental` model passes on those of its own."""
        return tuple(map(nodes.table_of, self.graph.suppliers(self.node, ("view", "incremental"))))

    def layout(self) -> Layout:
        layout = read_layout(self.config, self.table)
        if any(str(self.context["var"](name, "")).lower() == "true" for name in _SKIP_OPTIMIZE):
            layout = replace(layout, auto_optimize=False)
        return replace(layout, uses=self.graph.column_uses(self.node)) if layout.clusters_itself else layout

    def spec(self) -> ModelSpec:
        """Validate the model, and return all that its update needs to know of dbt's side."""
        node, graph = self.node, self.graph
        connections = self.invocation.connections
        python = self._python() if self.config["materialized"] in KINDS else None
        if python:
            sql = whole_query(python.hash_with_imports, python.relations, python.volatile_part is not None)
        else:
            sql = with_event_log(self.context["compiled_code"], connections.event_log)
        sql = with_mapped_paths(sql, connections.resolver.mapped)
        spec = nodes.model_spec(node, sql, self.rules(), self.context)
        if spec.renamed_from and (other := graph.builder_of(spec.renamed_from)):
            raise ConfigError(
                f"`renamed_from` names the table of {other['name']}.",
                "Give that name to another model only after the rename has run, and `renamed_from` is removed.",
            )
        tables = [each for each in graph.suppliers(node, ("view",)) if each["config"]["materialized"] == "table"]
        return replace(
            spec,
            layout=self.layout(),
            description=node["description"],
            python=python,
            inputs=graph.inputs(node),
            parents=self.parents(),
            replaced_inputs=tuple(map(nodes.table_of, tables)),
            downstream_models=graph.downstream_models(node),
        )

    @dbt_errors()
    def query(self) -> str:
        """Return the model's SQL. A Python `table` or `incremental` is run here, and is a query from then on."""
        python = None if self.config["materialized"] in KINDS else self._python()
        if python is None:
            return str(self.context["compiled_code"])
        model = start_python(self.spark, python, self.session.resolver)
        try:
            view = model.view_of(Step(WHOLE, "", ()))
            for warning in model.warnings:
                warn(warning)
            return f"SELECT * FROM {view}"
        finally:
            # Its function may have written to any table.
            self.spark.invalidate()

    def _python(self) -> PythonCode | None:
        node, context = self.node, self.context
        if node.get("language") != "python":
            return None
        read = [context["ref"](*filter(None, (r.get("package"), r["name"])), v=r.get("version")) for r in node["refs"]]
        read += [context["source"](*names) for names in node["sources"]]
        # As dbt writes them into the code. A project's own `ref` may return text.
        relations = (each if isinstance(each, str) else each.render() for each in read)
        pure = tuple(PURE_PACKAGES.read(self.config))
        return PythonCode(context["compiled_code"], node["original_file_path"], tuple(dict.fromkeys(relations)), pure)

    def hooks(self, key: str) -> list[str]:
        """Render its `pre_hooks` or `post_hooks`, for a command that runs no macro."""
        rendered = (self.context["render"](hook["sql"]).strip() for hook in self.context[key])
        return [sql for sql in rendered if sql]

    def set_up_session(self) -> None:
        self.invocation.warn_of_inert_configs(self.graph)
        self.session.set_up(self.config)

    def warn_of_unenforced_constraints(self) -> None:
        if (contract := nodes.contract_of(self.node)) and contract.unenforced:
            warn(f"Delta does not enforce {' or '.join(contract.unenforced)}. `warn_unenforced: false` silences this.")

    @contextmanager
    def workable_advice(self) -> Iterator[None]:
        """Amend an error that advises --full-refresh, where the model's config has turned that flag off."""
        try:
            yield
        except LakeflowError as error:
            if self.config.get("full_refresh") is False and "--full-refresh" in error.remedy:
                raise StateError(
                    str(error), "That flag has no effect until you remove `full_refresh: false`."
                ) from None
            raise
