"""Update a model: find the tables that it consists of, and run each one's planner."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.hidden_tables import drop_table
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta import maintenance
from dbt.adapters.lakeflow.delta.schemas import create_schema
from dbt.adapters.lakeflow.errors import LakeflowError
from dbt.adapters.lakeflow.materializations.accumulating import accumulating
from dbt.adapters.lakeflow.materializations.apply_changes.plan import plan_apply_changes
from dbt.adapters.lakeflow.materializations.builtin.table import plan_table
from dbt.adapters.lakeflow.materializations.copy_into.plan import plan_copy_into
from dbt.adapters.lakeflow.materializations.materialized_view.plan import plan_materialized_view
from dbt.adapters.lakeflow.materializations.parts import parts_of, superseded_inputs
from dbt.adapters.lakeflow.materializations.streaming_table import plan_streaming_table
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update import reporting
from dbt.adapters.lakeflow.update.idleness import is_idle, unless_idle
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.plan import Planner
from dbt.adapters.lakeflow.update.renames import awaits_rename, rename
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import Listener, update_table
from dbt.adapters.lakeflow.update.samples import is_real, only_check

HELD_BACK = "its configuration changed"
PLANNERS: Mapping[str, Planner] = {
    "streaming_table": accumulating(plan_streaming_table),
    "copy_into": accumulating(plan_copy_into),
    "apply_changes": accumulating(plan_apply_changes),
    "materialized_view": plan_materialized_view,
    "table": plan_table,
}


def update_model(
    spark: Spark, model: ModelSpec, run: Run, listener: Listener, planner: Planner | None = None
) -> Outcome:
    """Bring a model's table up to date. A repair gives a `planner` to take the place of the model's own."""
    try:
        if spark.has_own_settings:
            spark.require_usual_dialect()
        is_ordinary = not (planner or model.sample_run or model.renamed_from)
        stored = run.log.stored_table(spark, model.table) if is_ordinary else None
        is_whole = planner or (stored and is_idle(spark, model, stored))
        *inputs, own = [model] if is_whole else parts_of(spark, model, run)
        if model.sample_run and (awaits_rename(spark, model) or any(is_real(spark, p.table) for p in (*inputs, own))):
            return only_check(spark, own if model.python else model, run.resolver)
        rename(spark, model, listener.tell)
        if planner is None and is_held_back(spark, own, run, listener.warn):
            return Outcome.idle(HELD_BACK)
        superseded = superseded_inputs(spark, own, inputs, run)
    except LakeflowError as error:
        run.log.add(reporting.failure(model, None, error, 0))
        raise
    loaded = Counts()
    for part in inputs:
        create_schema(spark, part.table.schema)
        loaded = loaded.plus(update_table(spark, part, run, PLANNERS[part.kind], listener).counts)
    # Loading its inputs may have taken long.
    stored = None if inputs else stored
    outcome = update_table(spark, own, run, planner or unless_idle(PLANNERS[own.kind]), listener, stored)
    for warning in spark.python.warnings if model.python and spark.python else ():
        listener.warn(warning)
    for table in superseded:
        drop_table(spark, table)
    return replace(outcome, counts=loaded.plus(outcome.counts))


def is_held_back(spark: Spark, model: ModelSpec, run: Run, warn: Callable[[str], None]) -> bool:
    """Whether `on_configuration_change` leaves the model alone."""
    if model.layout.on_change == "apply" or model.full_refresh or model.kind == "table":
        return False
    stored = run.log.stored_table(spark, model.table)
    before = stored.checkpoint.fixed_settings if stored.checkpoint else model.fixed_settings
    others = [] if before.get("partition_by") == model.fixed_settings["partition_by"] else ["`partition_by`"]
    return maintenance.is_held_back(spark, model.table, model.layout, stored.description, warn, others)
