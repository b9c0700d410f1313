"""The adapter: what dbt and the macros call. It leaves the work to `bridge/`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import partial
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
from dbt_common.events.functions import fire_event
from dbt_common.events.types import Note
from dbt_common.exceptions import DbtRuntimeError

from dbt.adapters.lakeflow.bridge.builtin_model import BuiltinModel
from dbt.adapters.lakeflow.bridge.catalog import CATALOG_COLUMNS, catalog_rows, columns_of, last_change, tables_query
from dbt.adapters.lakeflow.bridge.graph import JinjaContext
from dbt.adapters.lakeflow.bridge.invocation import Invocation
from dbt.adapters.lakeflow.bridge.messages import dbt_errors
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.bridge.pipeline_model import PipelineModel, run_copy_operation
from dbt.adapters.lakeflow.bridge.rule_tests import DbtTest
from dbt.adapters.lakeflow.bridge.server_checks import check_server
from dbt.adapters.lakeflow.bridge.unit_tests import UnitTest
from dbt.adapters.lakeflow.config.incremental import STRATEGIES
from dbt.adapters.lakeflow.config.rules import is_aggregating
from dbt.adapters.lakeflow.connections import LakeflowConnectionManager
from dbt.adapters.lakeflow.delta.schemas import table_names
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.relation import LakeflowRelation
from dbt.adapters.lakeflow.sql import quoting

_COMMANDS_THAT_NEED_SPARK = ("run", "build", "test", "seed", "snapshot", "show", "clone", "generate", "freshness")


@dataclass
class LakeflowConfig(SparkConfig):
    """Only says how the levels of a config merge."""

    expectations: dict[str, Any] = field(default_factory=dict, metadata=MergeBehavior.Update.meta())
    spark_conf: dict[str, Any] = field(default_factory=dict, metadata=MergeBehavior.Update.meta())


class LakeflowAdapter(SparkAdapter):
    ConnectionManager = LakeflowConnectionManager  # type: ignore[assignment]
    Relation = LakeflowRelation
    AdapterSpecificConfigs = LakeflowConfig
    connections: LakeflowConnectionManager
    _capabilities = CapabilityDict({Capability.TableLastModifiedMetadata: CapabilitySupport(support=Support.Full)})

    def __init__(self, config: Any, mp_context: Any) -> None:
        super().__init__(config, mp_context)
        self.invocation = Invocation(config, self.connections)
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
        """Return a relation with its format, which is looked up only now, as the listing has only names."""
        relation = super().get_relation(database, schema, identifier)
        if not isinstance(relation, LakeflowRelation) or relation.is_view:
            return relation
        with dbt_errors():
            found = Table(self.connections.spark, relation.table_name).describe()
        if found is None:
            return None
        provider = found.provider
        return replace(relation, is_delta=found.is_delta, is_iceberg=provider == "iceberg", is_hudi=provider == "hudi")

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[SparkColumn]:
        with dbt_errors():
            session = self.connections.session
            columns = columns_of(session, relation)
            if not columns and (files := self._files_named(relation)):
                columns = columns_of(session, files)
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
            rows = list(catalog_rows(self.connections.session, ours))
        texts = [name for name in CATALOG_COLUMNS if name != "column_index" and not name.endswith(("value", "include"))]
        return table_from_rows(rows, CATALOG_COLUMNS, texts), []

    def calculate_freshness_from_metadata(
        self, source: BaseRelation, macro_resolver: Any = None
    ) -> tuple[AdapterResponse | None, FreshnessResponse]:
        assert isinstance(source, LakeflowRelation)
        with dbt_errors():
            changed = last_change(self.connections.session, source)
        return AdapterResponse("OK"), self._create_freshness_response(changed, datetime.now(timezone.utc))

    def valid_incremental_strategies(self) -> list[str]:
        return [*STRATEGIES]

    def debug_query(self) -> None:
        """Check the server for `dbt debug`, which fails if anything is raised."""
        connections = self.connections
        schemas, is_own = (
            [connections.schema, connections.event_log.schema],
            connections.credentials.method == "session",
        )
        findings = list(check_server(connections.spark, schemas, connections.resolver, is_own))
        for finding in findings:
            fire_event(Note(msg=f"  {finding.subject}: {'ERROR' if finding.is_fault else finding.text}"))
        if faults := [f"{finding.subject}: {finding.text}" for finding in findings if finding.is_fault]:
            raise DbtRuntimeError("\n".join(faults))

    # The end of a command

    def cancel_open_connections(self) -> list[str]:
        self.invocation.observer.cancel()
        return self.connections.cancel_open()

    def cleanup_connections(self) -> None:
        try:
            with self.connection_named("event_log"):
                self.invocation.observer.finish()
        finally:
            super().cleanup_connections()

    # For the macros

    @available
    def lakeflow_pipeline(self, model: Node, context: JinjaContext) -> PipelineModel:
        return PipelineModel(self.invocation, model, context)

    @available
    def lakeflow_builtin(self, model: Node, context: JinjaContext) -> BuiltinModel:
        return BuiltinModel(self.invocation, model, context, partial(self._is_listed, model))

    @available
    def lakeflow_test(self, test: Node, context: JinjaContext) -> DbtTest:
        return DbtTest(self.invocation, test, context)

    @available
    def lakeflow_unit_test(self, test: Node, context: JinjaContext) -> UnitTest:
        return UnitTest(self.invocation, test, context, self.get_macro_resolver(), self.config)

    @available
    def lakeflow_copy_into(self, arguments: dict[str, Any]) -> None:
        with dbt_errors():
            run_copy_operation(self.invocation, arguments)

    @available
    def lakeflow_has_grants(self, relation: LakeflowRelation) -> bool:
        with dbt_errors():
            return self.invocation.has_grants(relation.table_name)

    @available.parse(lambda *_, **__: "")
    def lakeflow_tables_query(self, catalog: str | None, schema_pattern: str) -> str:
        with dbt_errors():
            return tables_query(self.connections.spark, catalog, schema_pattern)

    @available.parse(lambda *_: False)
    def lakeflow_aggregates(self, condition: object) -> bool:
        return is_aggregating(str(condition))

    @available
    def lakeflow_literal(self, text: object) -> str:
        return quoting.literal(str(text))

    def _files_named(self, relation: BaseRelation) -> BaseRelation | None:
        """Return the source of files with this name, by which alone a unit test asks for its columns."""
        for source in getattr(self.get_macro_resolver(), "sources", {}).values():
            if source.external and (source.schema, source.identifier) == (relation.schema, relation.identifier):
                return self.Relation.create_from(self.config, source)
        return None

    def _is_listed(self, model: Node) -> bool:
        return super().get_relation(model.get("database"), model["schema"], model["alias"]) is not None  # type: ignore[arg-type]
