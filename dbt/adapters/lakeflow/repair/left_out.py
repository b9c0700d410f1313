"""Find the rows to erase that a model has read and never stored, as it took them for duplicates."""

from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.materializations.corrections.erasures import FOR_NEW_INPUT, Erasures
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.materializations.corrections.rereading import reading_again
from dbt.adapters.lakeflow.repair.conditions import Condition
from dbt.adapters.lakeflow.repair.targets import built_state, plan_over_input
from dbt.adapters.lakeflow.sql.row_hashes import hashed, row_hash
from dbt.adapters.lakeflow.update.context import Messages


@dataclass(frozen=True)
class LeftOut:
    # In the held columns.
    query: str
    count: int


def left_out_rows(holdings: Holdings, condition: Condition) -> LeftOut | None:
    """Return those that meet the condition, or None if the input cannot be read again."""
    context, steady = holdings.context, holdings.steady_columns or holdings.columns
    own = row_hash(hashed(steady), holdings.columns)
    held = f"SELECT 1 FROM (SELECT {own} AS __lakeflow_held FROM ({holdings.held})) WHERE __lakeflow_held = {own}"
    is_known = f"EXISTS ({held}) OR {Erasures.of(context).covers(holdings.columns, FOR_NEW_INPUT)}"
    try:
        again = reading_again(replace(context, messages=Messages()), built_state(context).positions)
        read = plan_over_input(again).holdings
        matching = condition.matching(holdings.shaped(read.incoming, read.incoming_columns))
        rows = f"SELECT * FROM ({matching}) WHERE NOT ({is_known})"
        return LeftOut(rows, context.spark.count(rows))
    except (ConfigError, DataError, SparkError, StateError):
        # What is wrong with the input must not keep the stored rows from being erased.
        return None
