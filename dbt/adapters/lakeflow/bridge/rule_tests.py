"""What a dbt test counts when it stands for a rule."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.bridge.graph import JinjaContext, asks_to_fail, configured_rules, reports_configured_rules
from dbt.adapters.lakeflow.bridge.invocation import Invocation
from dbt.adapters.lakeflow.bridge.messages import dbt_errors
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.config.builtin import refuse_enforcing
from dbt.adapters.lakeflow.config.kinds import ENFORCING_KINDS
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.expectations.reported_rows import Tested, rows_of_several


@dataclass(frozen=True)
class DbtTest:
    invocation: Invocation
    node: Node
    context: JinjaContext

    @dbt_errors()
    def may_fail(self) -> bool:
        """Whether it can fail `dbt test`. A broken rule only warns there, unless the user asked for more."""
        graph = self.invocation.graph(self.context)
        reports = reports_configured_rules(self.node) or graph.rule_of(self.node, self.context) is not None
        return not reports or asks_to_fail(self.node)

    @dbt_errors()
    def reported_rows(self) -> str | None:
        """Return a query for the rows that break its rules, or None where the test's own SQL is right."""
        test, context, graph = self.node, self.context, self.invocation.graph(self.context)
        rule, model = graph.rule_of(test, context), graph.tested_by(test)
        if model is None or not (rule or reports_configured_rules(test)):
            return None
        rules = [rule] if rule else configured_rules(model, context)
        if not rule and test["config"].get("where"):
            raise ConfigError("`expectations_met` takes no `where`.", "Give it to the rules in `expectations`.")
        if not rules:
            raise ConfigError(
                f"{model['name']} has no `expectations` to report.", "Add that config, or remove the test."
            )
        kind = model["config"].get("materialized", "source")
        if kind not in ENFORCING_KINDS:
            refuse_enforcing(rules, kind)
        if rule and kind not in (*ENFORCING_KINDS, "view"):
            return None
        if kind == "ephemeral":
            raise ConfigError("An ephemeral model has no rows of its own to report.", "Test a model that reads it.")
        # Under --defer, the relation may lie in another schema than the model's node says.
        relation = context["ref"](model["package_name"], model["name"], version=model.get("version"))
        tested = Tested(self.invocation.connections.spark, self.invocation.observer.run().log, relation.table_name)
        return tested.rows(rule, kind) if rule else rows_of_several([(each, tested.rows(each, kind)) for each in rules])
