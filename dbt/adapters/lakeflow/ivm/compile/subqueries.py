"""Cut the subqueries and the clock out of a SELECT's expressions."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.ivm.compile.block import Block
from dbt.adapters.lakeflow.ivm.compile.from_clause import relations_of, stands_as_text
from dbt.adapters.lakeflow.ivm.compile.limit import is_limited
from dbt.adapters.lakeflow.ivm.compile.links import equated_with_outside
from dbt.adapters.lakeflow.ivm.compile.planner import Planner
from dbt.adapters.lakeflow.ivm.operators.clock import Clock
from dbt.adapters.lakeflow.ivm.operators.parameters import Parameter, uses_in
from dbt.adapters.lakeflow.ivm.operators.subquery import Correlated, Subquery
from dbt.adapters.lakeflow.ivm.plan import Node
from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS
from dbt.adapters.lakeflow.sql.functions import aggregate_calls, is_arbitrary
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, function_name, render
from dbt.adapters.lakeflow.sql.tokens import fingerprint

_AFTER_WHERE = ("group", "having", "qualify", "order", "limit", "offset")
_NEVER_ROUND = ("count", "count_if", "min", "max", "bool_and", "bool_or")


def cut_parameters(
    select: exp.Select,
    compile_query: Callable[[exp.Expr], Node],
    block_of: Callable[[exp.Select], Block],
    planner: Planner,
) -> dict[str, Parameter]:
    """Replace each subquery and time function in the SELECT with a token, and return the parameters by token."""
    clauses = [
        *select.expressions,
        *(select.args.get(clause) for clause in ("where", *_AFTER_WHERE)),
        *(select.args.get("laterals") or ()),
        *(join.args.get("on") for join in select.args.get("joins") or ()),
        *filter(stands_as_text, relations_of(select)),
    ]
    nodes = [node for clause in clauses if clause for node in clause.walk(prune=lambda n: isinstance(n, exp.Query))]
    parameters: dict[str, Parameter] = {}
    for node in nodes:
        if isinstance(node, exp.Column) and node.name in TIME_FUNCTIONS:
            parameters[node.name] = Clock(node.name)
            node.replace(exp.var(node.name))
        elif isinstance(node, exp.Query):
            token = f"__lakeflow_subquery_{fingerprint(render(node), type(node.parent).__name__ == 'Lateral')}"
            if token not in parameters:
                parameters[token] = _parameter(node, compile_query, block_of, planner)
            node.replace(exp.var(token) if isinstance(node.parent, exp.Exists) else exp.Paren(this=exp.var(token)))
    return parameters


def _parameter(
    query: exp.Query,
    compile_query: Callable[[exp.Expr], Node],
    block_of: Callable[[exp.Select], Block],
    planner: Planner,
) -> Parameter:
    is_lateral = isinstance(query.parent, exp.Lateral)
    if not is_lateral:
        try:
            node = compile_query(query)
            planner.columns(node)
            return Subquery(node)
        except SparkError:
            pass  # It names columns that it does not have, so they are those of the block around it.
    select = query.unnest()
    if not isinstance(select, exp.Select) or (select is not query and is_limited(query)):
        raise NotUnderstood("a correlated subquery that is not one SELECT")
    return _correlated(block_of(select), planner, only_existence=isinstance(query.parent, exp.Exists))


def _correlated(block: Block, planner: Planner, only_existence: bool) -> Correlated:
    tree = block.tree
    rest = [tree.args[clause] for clause in _AFTER_WHERE if tree.args.get(clause)]
    query = block.select()
    query = replace(
        query,
        distinct=bool(tree.args.get("distinct")),
        ending=" ".join(render(clause).strip() for clause in rest),
        uses=query.uses + uses_in(rest, block.parameters),
    )
    own = [*tree.expressions, *rest]
    inner = [use.parameter for use in query.uses if isinstance(use.parameter, Correlated)]
    picks = any(isinstance(node, exp.Window) or is_arbitrary(node) for clause in own for node in clause.walk())
    calls = [call.this if isinstance(call, exp.Filter) else call for each in own for call in aggregate_calls(each)]
    return Correlated(
        query,
        block.source,
        arbitrary=picks or (is_limited(tree) and not only_existence) or any(each.arbitrary for each in inner),
        may_round=any(function_name(call) not in _NEVER_ROUND for call in calls) or any(e.may_round for e in inner),
        equated=() if query.uses else equated_with_outside(tree, block.source, planner),
    )
