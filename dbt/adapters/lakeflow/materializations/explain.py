"""Say what a model's next update would do: make its plan, and execute that in a dry run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import DataError, StateError
from dbt.adapters.lakeflow.materializations.models import HELD_BACK, PLANNERS, is_held_back
from dbt.adapters.lakeflow.materializations.parts import parts_of, superseded_inputs
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update.outcome import Refresh
from dbt.adapters.lakeflow.update.recovery import is_unfinished, recover
from dbt.adapters.lakeflow.update.renames import awaits_rename
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import begin, prepare
from dbt.adapters.lakeflow.wording import TextEnum


class Interruption(TextEnum):
    """What happens in place of an update, or before one can be planned."""

    STOP = "stop"
    RENAME = "rename"
    RECOVER = "recover"


@dataclass(frozen=True)
class Explanation:
    status: Refresh | Interruption
    reason: str
    technique: str | None = None
    notes: Sequence[str] = ()
    # Every write of the update's first step, up to and with those of its side tables.
    statements: Sequence[str] = ()


def explain(spark: Spark, model: ModelSpec, run: Run, with_sql: bool = False) -> Explanation:
    """Explain the first of the model's tables that has something to do. Nothing is written."""
    with spark.dry_run() as statements:
        try:
            explanation = _explain_model(spark, model, run, with_sql)
        except (StateError, DataError) as error:
            return Explanation(Interruption.STOP, str(error))
    # A side table is created after its schema, which nearly always exists.
    return replace(explanation, statements=[sql for sql in statements if not sql.startswith("CREATE SCHEMA")])


def _explain_model(spark: Spark, model: ModelSpec, run: Run, with_sql: bool) -> Explanation:
    if awaits_rename(spark, model):
        return Explanation(Interruption.RENAME, f"its table is still {model.renamed_from}, and is renamed first")
    *inputs, own = parts_of(spark, model, run)
    warnings: list[str] = []
    if is_held_back(spark, own, run, warnings.append):
        return Explanation(Refresh.NO_OP, HELD_BACK, notes=warnings)
    superseded_inputs(spark, own, inputs, run)
    for part in inputs:
        if (explanation := _explain_table(spark, part, run, with_sql)).status is not Refresh.NO_OP:
            return explanation
    return _explain_table(spark, own, run, with_sql)


def _explain_table(spark: Spark, model: ModelSpec, run: Run, with_sql: bool) -> Explanation:
    stored = run.log.stored_table(spark, model.table)
    if is_unfinished(spark, stored):
        recover(spark, model, stored)
        return Explanation(
            Interruption.RECOVER, "its last update was cut short after the commit, and is finished first"
        )
    context = prepare(spark, model, run, stored)
    plan = PLANNERS[model.kind](context)
    notes = [*(f"It {loss}" for loss in context.losses or ()), *plan.notes()]
    status, reason, technique = plan.refresh, plan.reason, plan.technique
    # Rules and events can stop an update by their rows. To execute any other view would only compute its stages.
    if with_sql or model.enforced_rules or model.kind != "materialized_view":
        transaction = begin(context, plan)
        outcome = plan.execute(transaction)
        transaction.apply_side_writes()
        only_prepares = transaction.checkpoint is not None and transaction.checkpoint.cause.only_prepares
        if outcome.refresh is not plan.refresh and not only_prepares:
            status, reason = outcome.refresh, outcome.reason
            technique = None if outcome.refresh is Refresh.NO_OP else outcome.technique
    return Explanation(status, reason, technique, [*notes, *context.messages.warnings])
