"""What dbt itself calls on the adapter, and what the calls of the macros share."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

import agate
from dbt.adapters.base import BaseRelation, available
from dbt.adapters.base.impl import FreshnessResponse
from dbt.adapters.capability import Capability, CapabilityDict, CapabilitySupport, Support
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.contracts.relation import RelationConfig, RelationType
from dbt.adapters.spark.column import SparkColumn
from dbt.adapters.spark.impl import SparkAdapter, SparkConfig
from dbt_common.clients.agate_helper import table_from_rows
from dbt_common.contracts.config.base import MergeBehavior

from dbt.adapters.lakeflow.bridge import nodes
from dbt.adapters.lakeflow.bridge.catalog import CATALOG_COLUMNS, catalog_rows, columns_of
from dbt.adapters.lakeflow.bridge.graph import Context, GraphIndex
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.bridge.observer import Observer
from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.incremental import STRATEGIES
from dbt.adapters.lakeflow.config.layout import Layout, read_layout, read_spark_conf
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.connections import (
    LakeflowConnectionManager,
    dbt_errors,
    logger,
    warn,
)
from dbt.adapters.lakeflow.delta.table import describe, table_names
from dbt.adapters.lakeflow.errors import ConfigError, LakeflowError, SparkError, StateError
from dbt.adapters.lakeflow.migration import platform_warning
from dbt.adapters.lakeflow.relation import LakeflowRelation
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.freshness import last_arrival, last_write
from dbt.adapters.lakeflow.spark.python_models import run_python_model
from dbt.adapters.lakeflow.sql import quoting
from dbt.adapters.lakeflow.sql.extensions.event_log import with_event_log
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.names import TableName

_COMMANDS_THAT_NEED_SPARK = ("run", "build", "test", "seed", "snapshot", "show", "clone", "generate", "freshness")
_SKIP_OPTIMIZE = ("databricks_skip_optimize", "DATABRICKS_SKIP_OPTIMIZE")


@dataclass
class LakeflowConfig(SparkConfig):
    """Only says how the levels of a config merge."""

    expectations: dict[str, Any] = field(default_factory=dict, metadata=MergeBehavior.Update.meta())
    spark_conf: dict[str, Any] = field(default_factory=dict, metadata=MergeBehavior.Update.meta())


class CoreAdapter(SparkAdapter):
    ConnectionManager = LakeflowConnectionManager  # type: ignore[assignment]
    Relation = LakeflowRelation
    AdapterSpecificConfigs = LakeflowConfig
    connections: LakeflowConnectionManager
    _capabilities = CapabilityDict({Capability.TableLastModifiedMetadata: CapabilitySupport(support=Support.Full)})

    def __init__(self, config: Any, mp_context: Any) -> None:
        super().__init__(config, mp_context)
        self._lock = threading.Lock()
        self._index: GraphIndex | None = None
        self._told_of: GraphIndex | None = None
        self._has_grants: bool | None = None
        self.observer = Observer(config, self.connections)
        if getattr(getattr(config, "args", None), "which", None) in _COMMANDS_THAT_NEED_SPARK:
            self.connections.start_early()

    # The catalog

    def quote(self, identifier: str) -> str:  # type: ignore[override]
        return quoting.identifier(str(identifier))

    def list_relations_without_caching(self, schema_relation: BaseRelation) -> list[BaseRelation]:
        assert isinstance(schema_relation, LakeflowRelation)
        spark, schema = self.connections.spark, schema_relation.table_name
        with dbt_errors():
            names = table_names(spark, schema)
            views = set(table_names(spark, schema, views_only=True)) if names else set()
        return [
            self.Relation.create(
                database=schema_relation.database,
                schema=schema_relation.schema,
                identifier=name,
                type=RelationType.View if name in views else RelationType.Table,
            )
            for name in names
        ]

    @available.parse_none
    def get_relation(self, database: str, schema: str, identifier: str) -> BaseRelation | None:
        """The listing has only names, so a table's format is looked up when someone asks for that table."""
        relation = super().get_relation(database, schema, identifier)
        if not isinstance(relation, LakeflowRelation) or relation.is_view:
            return relation
        with dbt_errors():
            found = describe(self.connections.spark, relation.table_name)
        if found is None:
            return None
        provider = found.provider
        return replace(relation, is_delta=found.is_delta, is_iceberg=provider == "iceberg", is_hudi=provider == "hudi")

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[SparkColumn]:
        with dbt_errors():
            handle = self.connections.handle
            columns = columns_of(handle, relation)
            if not columns and (files := self._files_named(relation)):
                columns = columns_of(handle, files)
        return [
            SparkColumn(
                column.name, column.type, table_schema=relation.schema, table_name=relation.name, column_index=index
            )
            for index, column in enumerate(columns)
        ]

    def get_filtered_catalog(
        self,
        relation_configs: Iterable[RelationConfig],
        used_schemas: frozenset[tuple[str, str]],
        relations: set[BaseRelation] | None = None,
    ) -> tuple[agate.Table, list[Exception]]:
        if relations is None:
            relations = {self.Relation.create_from(self.config, config) for config in relation_configs}
        with dbt_errors():
            ours = [relation for relation in relations if isinstance(relation, LakeflowRelation)]
            rows = list(catalog_rows(self.connections.handle, ours))
        texts = [name for name in CATALOG_COLUMNS if name != "column_index" and not name.endswith(("value", "include"))]
        return table_from_rows(rows, CATALOG_COLUMNS, texts), []

    def calculate_freshness_from_metadata(
        self, source: BaseRelation, macro_resolver: Any = None
    ) -> tuple[AdapterResponse | None, FreshnessResponse]:
        assert isinstance(source, LakeflowRelation)
        spark = self.connections.spark
        with dbt_errors():
            call = find_forms(f"SELECT * FROM {source.files}")[0].source if source.files else None
            if isinstance(call, FileCall):
                changed = last_arrival(spark, read_files_spec(call, self.connections.places))
            else:
                changed = last_write(spark, source.table_name)
        return AdapterResponse("OK"), self._create_freshness_response(changed, datetime.now(timezone.utc))

    def valid_incremental_strategies(self) -> list[str]:
        return [*STRATEGIES]

    # The end of a command

    def cancel_open_connections(self) -> list[str]:
        self.observer.cancel()
        return self.connections.cancel_open()

    def cleanup_connections(self) -> None:
        try:
            with self.connection_named("event_log"):
                self.observer.finish()
        finally:
            super().cleanup_connections()

    # For the macros

    @available
    def lakeflow_literal(self, text: object) -> str:
        return quoting.literal(str(text))

    @available
    def lakeflow_query(self, model: Node, context: Context) -> str:
        """A Python model is run here, and is a query from then on."""
        code: str = context["compiled_code"]
        if model.get("language") != "python":
            return code
        handle = self.connections.handle

        def query_of(relation: str) -> str:
            return handle.plain_sql(f"SELECT * FROM {relation}")

        with dbt_errors(), handle.spark.python_session() as session:
            return run_python_model(session, code, model["original_file_path"], query_of)

    @available
    def lakeflow_has_grants(self, relation: LakeflowRelation) -> bool:
        """An extension may give Spark the statements."""
        if self._has_grants is None:
            with dbt_errors():
                try:
                    self._has_grants = bool(self.connections.spark.execute(f"SHOW GRANT ON {relation.render()}"))
                except SparkError as error:
                    if not error.is_any("PARSE_SYNTAX_ERROR", "INVALID_STATEMENT_OR_CLAUSE"):
                        raise
                    self._has_grants = False
                    warn("This Spark has no GRANT, so no model's `grants` apply. Set access in its catalog or storage.")
        return self._has_grants

    # Called by the dbt-lakeflow command too

    def model_spec(self, model: Node, context: Context) -> ModelSpec:
        graph, sql = self._graph(context), with_event_log(context["compiled_code"], self.connections.event_log)
        spec = nodes.model_spec(model, sql, graph.rules(model, context), context)
        inputs, readers = graph.inputs(model), graph.followers(model)
        layout = self._layout(model, context)
        if spec.renamed_from and (other := graph.builder_of(spec.renamed_from)):
            raise ConfigError(
                f"`renamed_from` names the table of {other['name']}.",
                "Give that name to another model only after the rename has run, and `renamed_from` is removed.",
            )
        tables = (node for node in graph.suppliers(model, ("view",)) if node["config"]["materialized"] == "table")
        spec = replace(spec, replaced_inputs=tuple(map(nodes.table_of, tables)))
        spec = replace(spec, layout=layout, description=model["description"])
        return replace(spec, inputs=inputs, parents=self._parents(model, context), followers=readers)

    def _parents(self, model: Node, context: Context) -> tuple[TableName, ...]:
        """A view or an `incremental` model lacks rows for as long as one that it reads does."""
        return tuple(map(nodes.table_of, self._graph(context).suppliers(model, ("view", "incremental"))))

    def _set_up(self, model: Node, context: Context) -> None:
        """Give the connection the model's settings and its `sql_header`."""
        graph = self._graph(context)
        with self._lock:
            is_first, self._told_of = self._told_of is not graph, graph
        if is_first and (warning := platform_warning(graph.graph["nodes"].values())):
            logger.warning(warning)
        self.connections.spark.configure(read_spark_conf(model["config"]))
        if header := values.optional_text(model["config"], "sql_header"):
            self.connections.handle.cursor().execute(header)

    def _warn_of_unenforced_constraints(self, model: Node) -> None:
        if (contract := nodes.contract_of(model)) and contract.unenforced:
            warn(f"Delta does not enforce {' or '.join(contract.unenforced)}. `warn_unenforced: false` silences this.")

    def _files_named(self, relation: BaseRelation) -> BaseRelation | None:
        """A unit test asks for the columns of a source by its name alone."""
        for source in getattr(self.get_macro_resolver(), "sources", {}).values():
            if source.external and (source.schema, source.identifier) == (relation.schema, relation.identifier):
                return self.Relation.create_from(self.config, source)
        return None

    def _layout(self, model: Node, context: Context) -> Layout:
        layout = read_layout(model["config"], nodes.table_of(model))
        if any(str(context["var"](name, "")).lower() == "true" for name in _SKIP_OPTIMIZE):
            layout = replace(layout, auto_optimize=False)
        return replace(layout, uses=self._graph(context).column_uses(model)) if layout.clusters_itself else layout

    def _is_listed(self, model: Node) -> bool:
        return super().get_relation(model.get("database"), model["schema"], model["alias"]) is not None  # type: ignore[arg-type]

    def _graph(self, context: Context) -> GraphIndex:
        with self._lock:
            if self._index is None or self._index.graph is not context["graph"]:
                self._index = GraphIndex(context["graph"])
            return self._index


@contextmanager
def workable_advice(model: Node) -> Iterator[None]:
    try:
        yield
    except LakeflowError as error:
        if model["config"].get("full_refresh") is False and "--full-refresh" in error.remedy:
            raise StateError(str(error), "That flag has no effect until you remove `full_refresh: false`.") from None
        raise
