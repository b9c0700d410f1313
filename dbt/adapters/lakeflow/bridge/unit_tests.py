"""A unit test that asks for what its model would store, and not only for the result of its SELECT."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dbt.context.providers import generate_runtime_model_context

from dbt.adapters.lakeflow.bridge.graph import JinjaContext
from dbt.adapters.lakeflow.bridge.invocation import Invocation
from dbt.adapters.lakeflow.bridge.messages import dbt_errors
from dbt.adapters.lakeflow.bridge.model import DbtModel
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.kinds import ENFORCING_KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.materializations.unit_tests import resulting_table, rows_kept_out
from dbt.adapters.lakeflow.sql.extensions.flows import split_flows
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.streaming.compile.plan import plan_flow

_KEY = "lakeflow_result"


@dataclass(frozen=True)
class UnitTest:
    invocation: Invocation
    node: Node
    context: JinjaContext
    # The whole project's. The test's own context knows only its fixtures.
    manifest: Any
    config: Any

    @dbt_errors()
    def query(self) -> str:
        """Return the query whose rows are compared with the expected ones."""
        meta = self.manifest.unit_tests[self.node["unique_id"]].config.meta
        values.refuse_near_misses(meta, [_KEY])
        asked = values.choice(meta, _KEY, ("select", "table", "kept_out"), "select")
        if asked == "select":
            return str(self.context["sql"])
        result = resulting_table if asked == "table" else rows_kept_out
        return result(self.invocation.connections.spark, self._spec(), self.invocation.observer.run())

    def _spec(self) -> ModelSpec:
        """Return the tested model over the fixtures, under a name that no table has."""
        tested = self.manifest.nodes[self.node["tested_node_unique_id"]]
        if tested.config.materialized not in ENFORCING_KINDS:
            raise ConfigError(f"`{_KEY}` works only for: {', '.join(ENFORCING_KINDS)}.", "Remove it.")
        context = generate_runtime_model_context(tested, self.config, self.manifest)
        context["compiled_code"] = self.invocation.connections.session.plain_sql(self.context["sql"], is_stored=False)
        spec = DbtModel(self.invocation, context["model"], context).spec()
        rules = tuple(replace(rule, condition=self._over_fixtures(rule.condition)) for rule in spec.rules)
        spec = replace(spec, first_by=_event_time(self.context["sql"])) if spec.deduplicate_by else spec
        return replace(spec, table=spec.table.suffixed("__unit_test"), rules=rules, sample_flag=None)

    def _over_fixtures(self, condition: str) -> str:
        """Have a `relationships` rule read its parent's fixture, if the test has one."""
        fixtures: list[Mapping[str, str]] = self.node["extra_ctes"]
        for node in (*self.manifest.nodes.values(), *self.manifest.sources.values()):
            name = f"__dbt__cte__{getattr(node, 'identifier', node.name)}"
            own = [each["sql"] for each in fixtures if each["sql"].split()[0] == name]
            if own and node.relation_name:
                condition = condition.replace(node.relation_name, subquery(f"WITH {own[0]} SELECT * FROM {name}"))
        return condition


def _event_time(sql: str) -> str | None:
    """Return the column with the event time, if each flow has one."""
    flows = split_flows(with_watermark_aliases(sql))
    times = [plan_flow(flow.sql).event_time if find_forms(flow.sql) else None for flow in flows]
    return times[0] if all(times) else None
