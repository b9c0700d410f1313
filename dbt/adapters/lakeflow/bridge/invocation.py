"""What the nodes of one dbt command share."""

import threading
from typing import Any

from dbt.adapters.lakeflow.bridge.databricks import platform_warning
from dbt.adapters.lakeflow.bridge.graph import GraphIndex, JinjaContext
from dbt.adapters.lakeflow.bridge.messages import logger, warn
from dbt.adapters.lakeflow.bridge.observer import Observer
from dbt.adapters.lakeflow.connections import LakeflowConnectionManager
from dbt.adapters.lakeflow.sql.names import TableName


class Invocation:
    def __init__(self, config: Any, connections: LakeflowConnectionManager) -> None:
        self.connections = connections
        self.observer = Observer(config, connections)
        self._lock = threading.Lock()
        self._graph: GraphIndex | None = None
        self._warned_of: GraphIndex | None = None
        self._has_grants: bool | None = None

    def graph(self, context: JinjaContext) -> GraphIndex:
        with self._lock:
            if self._graph is None or self._graph.graph is not context["graph"]:
                self._graph = GraphIndex(context["graph"])
            return self._graph

    def warn_of_inert_configs(self, graph: GraphIndex) -> None:
        """Say once which of the project's configs need Databricks."""
        with self._lock:
            is_first, self._warned_of = self._warned_of is not graph, graph
        if is_first and (warning := platform_warning(graph.graph["nodes"].values())):
            logger.warning(warning)

    def has_grants(self, table: TableName) -> bool:
        """Whether Spark has GRANT. If it has not, the user is warned once."""
        with self._lock:
            if self._has_grants is None:
                self._has_grants = self.connections.spark.capabilities.has_grants(table)
                if not self._has_grants:
                    warn("This Spark has no GRANT, so no model's `grants` apply. Set access in its catalog or storage.")
            return self._has_grants
