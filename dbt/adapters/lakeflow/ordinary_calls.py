"""What the macros of dbt's own materializations call."""

from dataclasses import replace
from typing import Any

import agate
from dbt.adapters.base import BaseRelation, available
from dbt.adapters.contracts.connection import AdapterResponse

from dbt.adapters.lakeflow.bridge import nodes
from dbt.adapters.lakeflow.bridge.graph import Context
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.bridge.seeds import load_seed
from dbt.adapters.lakeflow.checkpoint import outbox
from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.builtin import check_ordinary_model
from dbt.adapters.lakeflow.config.databricks import refuse_protections
from dbt.adapters.lakeflow.config.incremental import read_incremental_spec
from dbt.adapters.lakeflow.config.layout import read_file_format, read_layout
from dbt.adapters.lakeflow.connections import dbt_errors, tell, warn
from dbt.adapters.lakeflow.core import CoreAdapter, workable_advice
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.ddl import properties_for_names, store_docs
from dbt.adapters.lakeflow.delta.layout import clustering_columns, declaration
from dbt.adapters.lakeflow.delta.partitions import text_partitions, without_empty_partitions
from dbt.adapters.lakeflow.delta.samples import trial_behind
from dbt.adapters.lakeflow.delta.table import KIND, TRIAL, describe
from dbt.adapters.lakeflow.event_log.flows import flow_definition
from dbt.adapters.lakeflow.materializations.builtin.column_sync import sync_columns
from dbt.adapters.lakeflow.materializations.builtin.incremental import Increment
from dbt.adapters.lakeflow.materializations.builtin.plain_tables import make_way, next_rows_of
from dbt.adapters.lakeflow.materializations.builtin.view import filtered_view, keep_constraints
from dbt.adapters.lakeflow.relation import LakeflowRelation
from dbt.adapters.lakeflow.sql import quoting
from dbt.adapters.lakeflow.sql.extensions.event_log import with_event_log
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.tokens import without_terminator
from dbt.adapters.lakeflow.update import upkeep
from dbt.adapters.lakeflow.update.recovery import protect_stored_rows


class OrdinaryCalls(CoreAdapter):
    @available
    def lakeflow_prepare_ordinary(self, model: Node, context: Context) -> None:
        """Check a model of one of dbt's own materializations, and give it our defaults."""
        config = model["config"]
        with dbt_errors(), workable_advice(model):
            graph, table, kind = self._graph(context), nodes.table_of(model), config["materialized"]
            self.observer.run().log.define(flow_definition(table, kind, graph.inputs(model), model["description"]))
            sql = model.get("compiled_code") if model.get("language") == "sql" else None
            refuse_protections(config, model["columns"].values())
            check_ordinary_model(
                config, with_event_log(sql or "", self.connections.event_log), graph.rules(model, context)
            )
            if kind == "incremental":
                strategy = context["config"].model.config["incremental_strategy"] = read_incremental_spec(
                    config
                ).strategy
                self.get_incremental_strategy_macro(context, strategy)
            self._layout(model, context)
            self.connections.handle.rebuilt = table if kind in ("table", "view") else None
            self._set_up(model, context)
            # The inherited macros read it from the node, and have a default of their own.
            context["config"].model.config["file_format"] = read_file_format(config)
        self.lakeflow_protect(model, context)

    @available
    def lakeflow_protect(self, model: Node, context: Context) -> None:
        """Before its table is replaced."""
        spark, table, kind = self.connections.spark, nodes.table_of(model), model["config"]["materialized"]
        with dbt_errors(), workable_advice(model):
            if self._is_listed(model):
                full_refresh, may_lose_data = nodes.rebuild_permissions(model, context)
                # Whatever else is asked, a trial must not take the place of real rows.
                is_asked = full_refresh and nodes.trial_flag() is None
                protect_stored_rows(spark, model["name"], table, kind, is_asked, may_lose_data, self.observer.run())

    @available
    def lakeflow_increment(self, model: Node, source: BaseRelation, strategy: str) -> str:
        spark, table, batch = self.connections.spark, nodes.table_of(model), model.get("batch")
        with dbt_errors():
            spec, stored = replace(read_incremental_spec(model["config"]), strategy=strategy), describe(spark, table)
            assert stored is not None
            columns, layout = spark.columns_of(f"SELECT * FROM {source}"), read_layout(model["config"], table)
            bounds = (str(batch["event_time_start"]), str(batch["event_time_end"])) if batch else None
            return Increment(spark, spec, layout, table, stored, str(source), columns, bounds).statement()

    @available
    def lakeflow_sync_columns(
        self,
        relation: LakeflowRelation,
        add: list[Any] | None,
        remove: list[Any] | None,
        retype: list[Any] | None,
        tblproperties: dict[str, Any] | None = None,
    ) -> None:
        added = [Column(column.name, column.data_type) for column in add or ()]
        removed = [column.name for column in remove or ()]
        retyped = {each["column_name"]: each["new_type"] for each in retype or ()}
        with dbt_errors():
            declared = values.mapping({"tblproperties": tblproperties}, "tblproperties")
            sync_columns(self.connections.spark, relation.table_name, added, removed, retyped, declared)

    @available
    def lakeflow_location(self, model: Node) -> str | None:
        with dbt_errors():
            return read_layout(model["config"], nodes.table_of(model)).location

    @available
    def lakeflow_mark_trial(self, view: LakeflowRelation) -> None:
        if flag := nodes.trial_flag():
            self.execute(f"ALTER VIEW {view.table_name.sql} SET TBLPROPERTIES {quoting.assignments({TRIAL: flag})}")

    @available
    def lakeflow_trial_marks(self, model: Node, context: Context) -> dict[str, str]:
        """The properties for a table that is built now, if it may lack rows."""
        with dbt_errors():
            flag = nodes.trial_flag() or trial_behind(self.connections.spark, self._parents(model, context))
        return {TRIAL: flag} if flag else {}

    @available.parse(lambda *_: False)
    def lakeflow_outgrows_trial(self, model: Node, context: Context) -> bool:
        """Whether an `incremental` model was built from part of its input, and can now be built from all of it."""
        with dbt_errors():
            is_trial = trial_behind(self.connections.spark, [nodes.table_of(model)]) is not None
        return is_trial and not self.lakeflow_trial_marks(model, context)

    @available
    def lakeflow_replace_plain_table(self, model: Node, query: str) -> str:
        """Drop a table that cannot be replaced in one commit, once its new rows are safe. Gives a query for those."""
        table, handle = nodes.table_of(model), self.connections.handle
        with dbt_errors():
            rows = without_terminator(handle.plain_sql(query))
            location = read_layout(model["config"], table).location
            return make_way(handle.spark, table, rows, read_file_format(model["config"]), location)

    @available
    def lakeflow_drop_next_rows(self, model: Node) -> None:
        with dbt_errors():
            outbox.drop(self.connections.spark, next_rows_of(nodes.table_of(model)))

    @available
    def lakeflow_is_held_back(self, model: Node, context: Context) -> bool:
        spark, table = self.connections.spark, nodes.table_of(model)
        with dbt_errors():
            layout = self._layout(model, context)
            return layout.on_change != "apply" and upkeep.is_held_back(
                spark, table, layout, describe(spark, table), warn
            )

    @available
    def lakeflow_look_after(self, model: Node, context: Context) -> None:
        with dbt_errors():
            layout = self._layout(model, context)
            # One that each run replaces has just got its properties, and has no small files yet.
            is_replaced = model["config"]["materialized"] in ("table", "view")
            if not is_replaced or layout.cluster_by or layout.clusters_itself or layout.zorder:
                upkeep.look_after_ordinary(self.connections.spark, nodes.table_of(model), layout, warn, tell)

    @available
    def lakeflow_has_rules(self, model: Node, context: Context) -> bool:
        """Whether a `table` is ours to build. One that had rules may have a quarantine to empty."""
        config = model["config"]
        with dbt_errors():
            rules = self._graph(context).rules(model, context)
            if read_file_format(config) != "delta":
                return not all(rule.only_counts for rule in rules)
            exists = not rules and self._is_listed(model)
            found = describe(self.connections.spark, nodes.table_of(model)) if exists else None
        return bool(rules) or (found is not None and found.plain_properties.get(KIND) == "table")

    @available
    def lakeflow_view_sql(self, model: Node, context: Context) -> str:
        sql: str = context["compiled_code"]
        with dbt_errors():
            rules = self._graph(context).rules(model, context)
            if all(rule.only_counts for rule in rules):
                return sql
            plain = without_terminator(self.connections.handle.plain_sql(sql))
            return filtered_view(self.connections.spark, nodes.table_of(model), plain, rules)

    @available
    def lakeflow_keep_constraints(self, model: Node, columns_may_follow: bool) -> None:
        with dbt_errors():
            contract = nodes.contract_of(model)
            if contract or columns_may_follow:
                wanted = contract.constraints if contract else ()
                keep_constraints(self.connections.spark, nodes.table_of(model), wanted, columns_may_follow)

    @available
    def lakeflow_reads_files(self, sql: str) -> bool:
        with dbt_errors():
            return any(not isinstance(form.source, TableName) for form in find_forms(sql))

    @available
    def lakeflow_without_empty_partitions(self, sql: str, config: Any) -> str:
        handle = self.connections.handle
        with dbt_errors():
            if not (names := values.column_names(config.model.config.to_dict(), "partition_by")):
                return sql
            plain = without_terminator(handle.plain_sql(sql))
            return without_empty_partitions(plain, text_partitions(names, handle.spark.columns_of(plain)))

    @available
    def lakeflow_prepare_table(self, relation: LakeflowRelation, sql: str, config: Any) -> str:
        """Plain SQL for one of dbt's own Delta tables, which gets the properties that its columns and contract need."""
        spark, model = self.connections.spark, config.model.to_dict(omit_none=True)
        with dbt_errors():
            plain = self.connections.handle.plain_sql(sql)
            needed = properties_for_names(spark, relation.table_name, without_terminator(plain))
            if (layout := read_layout(model["config"], relation.table_name)).cluster_by:
                clustering_columns(layout, spark.columns_of(without_terminator(plain)))
            needed = needed | (declaration(layout) if model["config"]["materialized"] != "table" else {})
            if contract := nodes.contract_of(model):
                self._warn_of_unenforced_constraints(model)
                # dbt reports a missing column better, which it does next.
                if by_name(spark.columns_of(without_terminator(plain))).keys() >= set(map(str.lower, contract.types)):
                    constraints.require_valid(spark, without_terminator(plain), contract.constraints)
                needed = needed | constraints.as_properties(contract.constraints)
        config.model.config["tblproperties"] = {**needed, **(config.get("tblproperties") or {})}
        return plain

    @available
    def lakeflow_load_seed(self, model: Node, seed: agate.Table, force: bool) -> AdapterResponse:
        table, config = nodes.table_of(model), model["config"]
        with dbt_errors():
            written = load_seed(
                self.connections.spark, table, seed, config["column_types"], read_layout(config, table), force
            )
        rows = len(seed.rows) if written else 0
        return AdapterResponse(f"INSERT {rows}" if written else "OK unchanged", "INSERT", rows)

    @available
    def lakeflow_store_docs(self, model: Node, columns: Node) -> None:
        with dbt_errors():
            store_docs(self.connections.spark, nodes.table_of(model), nodes.docs_of({**model, "columns": columns}))
