"""`dbt-lakeflow replay`."""

import sys
from dataclasses import replace
from typing import Any

import click

from dbt.adapters.lakeflow.checkpoint.side_status import QUARANTINE
from dbt.adapters.lakeflow.cli.each_model import for_each, selected_models, show_model
from dbt.adapters.lakeflow.cli.options import dbt_options
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS, ENFORCING_KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.materializations.models import update_model
from dbt.adapters.lakeflow.repair.replay import needs_no_replay, plan_replay
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import Listener


@click.command()
@dbt_options
def replay(**options: Any) -> None:
    """Evaluate quarantined rows again, and move those that now pass into their model.

    Run it after you have repaired rows with UPDATE, or corrected a rule. Exits with 2 if a model fails.
    """
    models, failed = selected_models(options, ENFORCING_KINDS), False
    models[0].adapter.invocation.observer.run("dbt-lakeflow replay")
    try:
        for model, result in for_each(models, _replay):
            failed |= isinstance(result, Exception)
            if result is not None:
                show_model(model, *(("error", str(result)) if isinstance(result, Exception) else result))
    finally:
        models[0].adapter.cleanup_connections()
    sys.exit(2 if failed else 0)


def _replay(spark: Spark, model: ModelSpec, run: Run) -> tuple[str, str, list[str]] | None:
    checkpoint = run.log.stored_table(spark, model.table).last_checkpoint
    if checkpoint is None or QUARANTINE not in checkpoint.side_tables:
        return ("skipped", "it has no quarantine", []) if model.kind in ACCUMULATING_KINDS else None
    if reason := needs_no_replay(replace(model, kind=checkpoint.kind)):
        return "skipped", reason, []
    notes: list[str] = []
    outcome = update_model(
        spark, replace(model, full_refresh=False), run, Listener(notes.append, notes.append), plan_replay
    )
    return "replayed" if outcome.counts.replayed else "no_op", outcome.reason, notes
