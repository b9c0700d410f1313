"""Inspect a view that is written in Python. Its function is called only if there is work, as that may take long."""

from contextlib import suppress
from dataclasses import replace

from dbt.adapters.lakeflow.materializations.materialized_view.view import View, definition_of
from dbt.adapters.lakeflow.sources.delta.changes import Unreadable
from dbt.adapters.lakeflow.sources.query.snapshot import snapshot_of_query
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms
from dbt.adapters.lakeflow.update.context import Context


def python_view_with_work(context: Context) -> View | None:
    """Return the view, or None if its code and all that it reads are as its last update found them."""
    model, last = context.model, context.state
    if find_forms(model.sql):
        return View.inspect(context)
    snapshot = snapshot_of_query(context.spark, model.sql, last.table_positions if last else {})
    # Without the SQL of its rules, which rests on the function's columns.
    bare = View(context, model.sql, snapshot, context.stored_columns, definition_of(model, snapshot))
    if last and last.view.python == bare.definition and _is_unchanged(bare):
        return None
    return replace(View.inspect(context), python=bare.definition)


def _is_unchanged(view: View) -> bool:
    context, snapshot = view.context, view.snapshot
    assert context.state is not None
    # A rule may read other tables, or the clock.
    reads_more = context.state.table_positions.keys() != set(map(str, snapshot.snapshots))
    if reads_more or context.state.view.evaluation_time or snapshot.volatile_because or context.model.frozen_where:
        return False
    before = context.state.table_positions
    if any(before[str(name)].columns_hash != now.position.columns_hash for name, now in snapshot.snapshots.items()):
        return False
    with suppress(Unreadable):
        return not (view.changed_inputs or any(change.overdue(context.clock) for change in view.commits))
    return False
