"""Find the rows to erase that a model has read and never stored, as it took them for duplicates."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.materializations.corrections.erasures import Erasures, Scope
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.materializations.corrections.rereading import reading_again
from dbt.adapters.lakeflow.repair.conditions import Condition
from dbt.adapters.lakeflow.repair.targets import built_state, plan_over_input
from dbt.adapters.lakeflow.sql.row_hashes import has_values_among
from dbt.adapters.lakeflow.streaming.deduplication import Sameness, with_duplicates
from dbt.adapters.lakeflow.update.context import Messages


@dataclass(frozen=True)
class LeftOut:
    count: int = 0
    # In the held columns.
    query: str = ""
    # Whether the input could not be read again.
    is_unknown: bool = False


def left_out_rows(holdings: Holdings, condition: Condition) -> LeftOut:
    """Return those that meet the condition."""
    context, columns = holdings.context, holdings.columns
    if not (context.model.keeps_first_rows or Sameness.of(context.model)):
        return LeftOut()
    is_held = has_values_among(holdings.held, holdings.steady_columns or columns, columns)
    is_erased = Erasures.of(context).covers(columns, [Scope.ROW])
    try:
        again = reading_again(replace(context, messages=Messages()), built_state(context).positions)
        batch = with_duplicates(plan_over_input(again).batch)
        read = Holdings.of(again, batch.query_over({stream: new.query for stream, new in batch.inputs.items()}))
        matching = condition.matching(holdings.shaped(read.incoming, read.incoming_columns))
        rows = f"SELECT * FROM ({matching}) WHERE NOT ({is_held} OR {is_erased})"
        return LeftOut(context.spark.count(rows), rows)
    except (ConfigError, DataError, SparkError, StateError):
        # What is wrong with the input must not keep the stored rows from being erased.
        return LeftOut(is_unknown=True)
