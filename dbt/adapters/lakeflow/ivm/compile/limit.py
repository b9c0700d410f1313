"""ORDER BY with LIMIT or OFFSET: all the candidates are maintained, and the first are picked from them again."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import ORDERING, is_star, working_copy
from dbt.adapters.lakeflow.ivm.compile.planner import Planner, types_of
from dbt.adapters.lakeflow.ivm.operators.select import Select, Star
from dbt.adapters.lakeflow.ivm.operators.window import Partitions
from dbt.adapters.lakeflow.ivm.plan import Node
from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS
from dbt.adapters.lakeflow.sql.functions import aggregate_calls
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, render


def is_limited(query: exp.Expr) -> bool:
    limit = query.args.get("limit")
    return bool(query.args.get("offset") or (limit and limit.text("expression").lower() != "all"))


def limited(query: exp.Expr, compile_query: Callable[[exp.Expr], Node], planner: Planner) -> Node:
    """Compile a query with LIMIT or OFFSET to a stage of all its rows, and a stage of the first ones."""
    query = working_copy(query)
    order, limit, offset = (query.args.pop(clause, None) for clause in ("order", "limit", "offset"))
    if any(query.args.get(clause) for clause in ORDERING):
        raise NotUnderstood("LIMIT after SORT BY, CLUSTER BY or DISTRIBUTE BY")
    hidden = select_sort_keys(query, order) if order and isinstance(query, exp.Select) else ()
    candidates = planner.maintained(compile_query(query))
    ending = " ".join(render(clause).strip() for clause in (order, limit, offset) if clause)
    first = replace(Select.over(candidates, Star(excluded=hidden)), ending=ending)
    columns = planner.columns(first)
    description = "picks the first rows again from the stage before it"
    return planner.named_stage(Partitions(first, types_of(columns), (), "top_n", description), columns)


def select_sort_keys(select: exp.Select, order: exp.Order) -> tuple[str, ...]:
    """Add to the SELECT those sort keys that cannot be computed from its columns, and return their names."""
    items = [item for item in select.expressions if not is_star(item)]
    outputs = [item.output_name.lower() for item in items]
    outputs += [name.name.lower() for item in items if isinstance(item, exp.Aliases) for name in item.aliases]
    aliased = {item.alias.lower(): item.this for item in items if isinstance(item, exp.Alias)}

    def is_output(column: exp.Column) -> bool:
        first = column.parts[0].name.lower()
        return first not in TIME_FUNCTIONS and (first in aliased if column.table else first in outputs)

    hidden: list[str] = []
    for ordered in order.expressions:
        key, calls = ordered.this, aggregate_calls(ordered.this)
        needs_input = calls or key.find(exp.Window, exp.Query) or "grouping" in render(key).lower()
        if not needs_input and all(map(is_output, key.find_all(exp.Column))):
            continue
        # Outside an aggregate, ORDER BY takes a name for a selected column before it takes it for an input.
        outside = key.walk(prune=lambda node, calls=calls: isinstance(node, exp.Query) or any(node is c for c in calls))
        for column in [node for node in outside if isinstance(node, exp.Column) and not node.table]:
            if column.name.lower() in aliased:
                column.replace(exp.paren(aliased[column.name.lower()]))
        hidden.append(f"__lakeflow_sort_{len(hidden)}")
        select.append("expressions", exp.Alias(this=ordered.this.copy(), alias=exp.to_identifier(hidden[-1])))
        ordered.set("this", exp.column(hidden[-1]))
    return tuple(hidden)
