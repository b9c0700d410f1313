"""What a dbt test counts when it stands for a rule."""

from dbt.adapters.lakeflow.bridge.graph import Context, GraphIndex, configured_rules, reports_configured_rules
from dbt.adapters.lakeflow.bridge.nodes import Node
from dbt.adapters.lakeflow.config.builtin import refuse_enforcing
from dbt.adapters.lakeflow.config.model import ENFORCING_KINDS
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.expectations.reported_rows import Tested, rows_of_several
from dbt.adapters.lakeflow.spark.client import Spark


def reported_rows(spark: Spark, log: EventLog, graph: GraphIndex, test: Node, context: Context) -> str | None:
    """None where the test's own SQL is right."""
    rule, model = graph.rule_of(test, context), graph.tested_by(test)
    if model is None or not (rule or reports_configured_rules(test)):
        return None
    rules = [rule] if rule else configured_rules(model, context)
    if not rule and test["config"].get("where"):
        raise ConfigError("`expectations_met` takes no `where`.", "Give it to the rules in `expectations`.")
    if not rules:
        raise ConfigError(f"{model['name']} has no `expectations` to report.", "Add that config, or remove the test.")
    kind = model["config"].get("materialized", "source")
    if kind not in ENFORCING_KINDS:
        refuse_enforcing(rules, kind)
    if rule and kind not in (*ENFORCING_KINDS, "view"):
        return None
    if kind == "ephemeral":
        raise ConfigError("An ephemeral model has no rows of its own to report.", "Test a model that reads it.")
    # Under --defer, the relation may lie in another schema than the model's node says.
    relation = context["ref"](model["package_name"], model["name"], version=model.get("version"))
    tested = Tested(spark, log, relation.table_name)
    return tested.rows(rule, kind) if rule else rows_of_several([(each, tested.rows(each, kind)) for each in rules])
