"""Which of a model's tables a repair is for, and what every repair asks of it."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError
from dbt.adapters.lakeflow.materializations.append import Append
from dbt.adapters.lakeflow.materializations.apply_changes.from_events import ApplyEvents
from dbt.adapters.lakeflow.materializations.corrections.plan import Correct
from dbt.adapters.lakeflow.materializations.models import PLANNERS
from dbt.adapters.lakeflow.materializations.parts import parts_of
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.run import Run


def accumulating_parts(spark: Spark, model: ModelSpec, run: Run) -> Sequence[ModelSpec]:
    """Return the tables in which a model keeps its input. Beneath a running total, these are hidden ones."""
    parts = [part for part in parts_of(spark, model, run) if part.kind in ACCUMULATING_KINDS]
    if not parts:
        raise ConfigError("It is kept equal to its query, so `dbt run` puts it right.", "Repair what it reads.")
    return parts


def built_state(context: Context) -> ModelState:
    if context.state is None:
        raise ConfigError("It has not been built, so there is nothing to repair.", "Run it with `dbt run`.")
    return context.state


def plan_over_input(context: Context) -> Correct:
    """Plan the model's own update over the input that the context's reader gives."""
    built_state(context)
    if context.model.changes and context.model.changes.from_snapshot:
        raise ConfigError(
            "It compares each snapshot with those before it, so one cannot be taken back.",
            f"Deliver a newer snapshot with the right rows. To pass over a file, name it in `exclude_files`. "
            f"Or: {FULL_REFRESH}",
        )
    update = PLANNERS[context.model.kind](context)
    if not isinstance(update, Correct | Append | ApplyEvents):
        raise ConfigError("It has read no rows yet, so there is nothing to repair.", "Run it with `dbt run`.")
    if update.batch.due:
        raise ConfigError(f"The backfill {update.batch.due[0].label} has yet to run.", "First run it with `dbt run`.")
    return update if isinstance(update, Correct) else Correct.of(update)
