"""What a model that reads streams is run as: itself, or a materialized view over tables that keep its inputs."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.hidden_tables import input_name, is_input_of
from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.config.model import Docs, ModelSpec
from dbt.adapters.lakeflow.delta.schemas import table_names
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.materializations.python import with_python_running
from dbt.adapters.lakeflow.sources.query.catalog import query_of_view
from dbt.adapters.lakeflow.sources.streams import find_streams
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication, first_rows_query
from dbt.adapters.lakeflow.sql.extensions.flows import union_of
from dbt.adapters.lakeflow.sql.extensions.forms import FILE_METADATA, FileCall, replace_forms, uses_file_metadata
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases, without_watermark_aliases
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.streaming.compile.plan import FlowPlan, plan_flow
from dbt.adapters.lakeflow.streaming.compile.pushdown import with_streams_of_tables
from dbt.adapters.lakeflow.streaming.user_aggregates import with_aggregates_marked
from dbt.adapters.lakeflow.update.guard import data_loss_error, losses_of_rebuild
from dbt.adapters.lakeflow.update.rebuild import reason_to_rebuild
from dbt.adapters.lakeflow.update.run import Run


def parts_of(spark: Spark, model: ModelSpec, run: Run) -> list[ModelSpec]:
    """Return the tables to update in turn. The last is the model's own, and most models have no other."""
    if model.python:
        model = with_python_running(spark, model, run)
    if model.kind not in ("streaming_table", "apply_changes"):
        return [model]
    model = replace(
        model, sql=with_streams_of_tables(with_watermark_aliases(model.sql), lambda name: query_of_view(spark, name))
    )
    model = replace(model, sql=with_aggregates_marked(spark, model.sql))
    if model.changes and model.changes.from_snapshot:
        return [model]
    flows = find_streams(model, run.resolver, []).flows
    plans = [plan_flow(flow.sql) for flow, readers in flows if readers]
    if not any(plan.is_open_ended for plan in plans):
        return [_deduplicated_within_watermark(model, plans if len(plans) == len(flows) else [])]
    if model.deduplicate_by:
        raise ConfigError(
            "An aggregate with no watermark is kept equal to its query, so no row of it is the first to arrive.",
            "Move `deduplicate_by` to a streaming_table that this model reads.",
        )
    if model.python:
        raise ConfigError(
            "A groupBy() with no window of a watermark's event time needs all rows at once.",
            "Call withWatermark() and group by a window, or do that part in a materialized_view.",
        )
    if model.changes or any(plan.watermark_sources and plan.operators for plan in plans):
        raise ConfigError(
            "An aggregate that is not grouped by a watermark's event time, or a window of it, keeps changing, so it "
            f"cannot {'feed apply_changes' if model.changes else 'share a model with a query under a watermark'}.",
            "Group it by a window, or move it to a materialized_view.",
        )

    if len(plans) < len(flows) or not all(plan.is_open_ended for plan in plans):
        raise ConfigError(
            "An aggregate with no watermark is kept equal to its query, so it cannot share a model with a backfill or "
            "with a flow that is appended.",
            "Put those in a streaming_table of their own.",
        )

    names = [stream.input for _, readers in flows for stream in set(readers.values())]
    inputs, queries = dict[TableName, ModelSpec](), []
    for flow, readers in flows:
        replacements = {}
        for form, stream in readers.items():
            table = form.source
            # Files and records may be gone by the next update, and options leave some of a table's rows out.
            if not isinstance(table, TableName) or form.options:
                key = fingerprint(stream.input, stream.flow if names.count(stream.input) > 1 else None)
                table = input_name(model.table, key)
                keeps_metadata = isinstance(form.source, FileCall) and uses_file_metadata(flow.sql)
                metadata = f", {FILE_METADATA}" if keeps_metadata else ""
                keeping = _keeping(model, table, f"SELECT *{metadata} FROM {flow.sql[form.start : form.stop]}")
                reader = replace_forms(flow.sql, {form: f"SELECT * FROM {table.sql}"})
                inputs[table] = replace(keeping, reader_sql=reader)
            replacements[form] = f"SELECT * FROM {table.sql}"
        queries.append(without_watermark_aliases(replace_forms(flow.sql, replacements)))
    return [*inputs.values(), replace(model, kind="materialized_view", sql=union_of(queries), stands_for_stream=True)]


def _deduplicated_within_watermark(model: ModelSpec, plans: Sequence[FlowPlan]) -> ModelSpec:
    """Move `deduplicate_by` into the query, if its flows all give an event time, so that keys can be forgotten."""
    if not (model.deduplicate_by and plans and all(plan.event_time for plan in plans)):
        return model
    sql = first_rows_query(model.sql, model.deduplicate_by, Deduplication.OF_THE_MODEL)
    return replace(model, sql=sql, deduplicate_by=())


def superseded_inputs(spark: Spark, own: ModelSpec, inputs: Sequence[ModelSpec], run: Run) -> list[TableName]:
    """Return the hidden tables whose rows this update loads anew under another name. Stop if it cannot."""
    if not (inputs or own.full_refresh):
        return []
    schema, wanted = own.table.state_schema, {part.table for part in inputs}
    tables = [schema.child(name) for name in table_names(spark, schema)]
    if not own.full_refresh and wanted.issubset(tables):
        return []
    # Before any input is loaded for a model that cannot take it.
    reason_to_rebuild(own, run.log.stored_table(spark, own.table), has_rows=lambda: True)
    old = [table for table in tables if is_input_of(own.table, table) and table not in wanted]
    unguarded = [] if own.allow_data_loss else old
    for table in unguarded:
        cause = "A full refresh" if own.full_refresh else "Reading its input again, as this edit needs,"
        stored = run.log.stored_table(spark, table)
        if losses := losses_of_rebuild(spark, run, table, stored, own if own.full_refresh else None):
            raise data_loss_error(spark, own.name, table, losses, cause)
    return [table for table in tables if table.name.startswith(tuple(each.name for each in old))]


def _keeping(model: ModelSpec, table: TableName, sql: str) -> ModelSpec:
    return replace(
        model,
        table=table,
        sql=sql,
        rules=(),
        checks=(),
        contract=None,
        layout=Layout(auto_optimize=model.layout.auto_optimize),
        docs=Docs(),
        declared_types={},
        description="",
        renamed_from=None,
        former_columns={},
    )
