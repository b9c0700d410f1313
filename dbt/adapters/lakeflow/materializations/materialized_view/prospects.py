"""Say whether a `table` or a `view` model would be refreshed incrementally, if it were a materialized view."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.stored_table import StoredTable
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.materializations.materialized_view.choice import as_reason
from dbt.adapters.lakeflow.materializations.materialized_view.plan import how_it_is_maintained
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.run import Run


@dataclass(frozen=True)
class Prospect:
    # What stands in the way, if anything does.
    obstacle: str | None
    notes: tuple[str, ...] = ()


def prospect_of(spark: Spark, model: ModelSpec, run: Run) -> Prospect:
    """Compile the model's query as a view's first build would. Nothing is written."""
    view = View.inspect(Context(spark, model, run, StoredTable(), "first build"))
    if view.snapshot.volatile_because:
        return Prospect(view.snapshot.volatile_because)
    try:
        return Prospect(None, tuple(how_it_is_maintained(view)))
    except NotUnderstood as construct:
        return Prospect(as_reason(construct))
