"""Decide between the rows of a view in which several keys leave rows out.

Its own SQL applies one key after the other, which can be refreshed incrementally, and shows where that is wrong. While
it is, the view keeps no stages, and is recomputed in as many rounds as its rows need.
"""

from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION
from dbt.adapters.lakeflow.expectations.evaluation import UNDECIDED, with_actions
from dbt.adapters.lakeflow.expectations.held_keys import with_enough_rounds
from dbt.adapters.lakeflow.expectations.keys import Keys, order_of
from dbt.adapters.lakeflow.materializations.materialized_view.view import View
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.quoting import literal, subquery

NEEDS_ROUNDS = "a row that wins one key and loses another"


def was_decided_in_rounds(view: View) -> bool:
    last = view.context.state
    return view.context.model.removing_keys > 1 and last is not None and not last.view.stages


def require_decided(view: View, rows: str) -> None:
    """Raise NotUnderstood if one of these rows of the view's own SQL needs rounds."""
    undecided = f"SELECT 1 FROM {subquery(rows)} WHERE {ACTION} = {literal(UNDECIDED)}"
    if view.context.model.removing_keys > 1 and view.context.spark.has_rows(undecided):
        raise NotUnderstood(NEEDS_ROUNDS)


def decided_in_rounds(view: View) -> View:
    """Return the view with a query that is right for all the rows of its snapshot."""
    context, rows, snapshot = view.context, view.rows, view.snapshot
    if rows is None or context.model.removing_keys < 2:
        return view
    keys = Keys(order_of(rows.columns))
    keys = with_enough_rounds(context, rows.query, keys, lambda sql: snapshot.for_query(context.spark, sql).stopped_sql)
    decided = with_actions(rows.query, view.rules, {}, keys=keys)
    return replace(view, snapshot=snapshot.for_query(context.spark, decided))
