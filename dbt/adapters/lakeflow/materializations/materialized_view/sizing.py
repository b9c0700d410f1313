"""Fit Spark's settings to what a refresh reads and writes."""

from collections.abc import Mapping

from dbt.adapters.lakeflow.ivm.plan import FEW_ROWS
from dbt.adapters.lakeflow.ivm.statistics import PlanStatistics
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.spark.sizing import BYTES_OF_FEW_FILES, ONE_TASK, SMALL_MERGE

_BYTES_FOR_ONE_TASK = 512 * 1024


def sizing_of_refresh(view: View, work: PlanStatistics) -> Mapping[str, str]:
    context, source_bytes = view.context, sum(view.sizes.values())
    assert context.state is not None
    few_files = context.sizing_of_own_tables if source_bytes < BYTES_OF_FEW_FILES else {}
    # Each of these may run the whole query, or read a whole source.
    reads_all = view.needs_change or work.compared_bytes
    read_bytes = work.change_bytes + work.searched_bytes + (source_bytes if reads_all else 0)
    stage_rows = sum(stage.rows for stage in context.state.view.stages.values())
    if read_bytes >= _BYTES_FOR_ONE_TASK or stage_rows >= FEW_ROWS:
        return few_files
    if work.only_appends:
        return {**few_files, **ONE_TASK}
    return {**few_files, **SMALL_MERGE} if context.has_few_rows else few_files
