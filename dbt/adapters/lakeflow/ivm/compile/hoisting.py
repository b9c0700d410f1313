"""Move a block's FROM and WHERE clauses into a query of their own, which selects just what the block uses."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import Block, has_inner_star, is_star, item_of
from dbt.adapters.lakeflow.ivm.compile.planner import Planner
from dbt.adapters.lakeflow.ivm.compile.scope import Scope
from dbt.adapters.lakeflow.ivm.operators.parameters import holder_of
from dbt.adapters.lakeflow.ivm.operators.select import Item, Select
from dbt.adapters.lakeflow.ivm.operators.subquery import Correlated
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, render


def hoist(block: Block, within: Sequence[exp.Expr], planner: Planner) -> Block:
    """Return the block over a query of its own FROM and WHERE clauses.

    Its tree is rewritten in place: the columns `within` these expressions get new names, and `*` is written out.
    """
    if has_inner_star(within):
        raise NotUnderstood("`*` inside a window, or inside an aggregate over all rows")
    scope = Scope.of(block.source, planner.columns(block.source))
    aliased, qualify = block.aliased, block.tree.args.get("qualify")
    names_in_qualify = qualify.find_all(exp.Column) if qualify else ()
    for name in names_in_qualify:
        meaning = aliased.get(name.name.lower())
        if (
            meaning
            and not name.table
            and scope.has(name)
            and scope.canonical_form(meaning) != scope.canonical_form(name)
        ):
            raise NotUnderstood(f"`{name.name}` in QUALIFY, which names both an input and a selected column")

    def is_input(node: exp.Expr) -> bool:
        if isinstance(node, exp.Column):
            return not is_star(node) and (scope.has(node) or node.parts[0].name.lower() not in aliased)
        tokens = node.find_all(exp.Var) if isinstance(node, exp.Paren | exp.Exists | exp.In) else ()
        return any(isinstance(block.parameters.get(t.name), Correlated) and holder_of(t) is node for t in tokens)

    found = [
        node
        for expression in within
        if not is_star(expression)
        for node in expression.walk(prune=is_input)
        if is_input(node)
    ]
    values = {scope.canonical_form(node): node.copy() for node in found}
    names = {canonical: _name(number) for number, canonical in enumerate(values)}
    for node in found:
        node.replace(exp.column(names[scope.canonical_form(node)]))

    items: list[Item] = [render(value) for value in values.values()]
    count, selected = len(items), []
    for item in block.tree.expressions:
        if not is_star(item):
            selected.append(item)
            continue
        items.append(item_of(item))
        width = len(planner.columns(block.source.selecting(items[-1])))
        selected += [exp.column(_name(number)) for number in range(count, count + width)]
        count += width
    block.tree.set("expressions", selected)
    inner = block.source_for(list(values.values())).selecting(*items or ["1"])
    return replace(block, source=Select.over(Select.over(inner, names=[_name(n) for n in range(count or 1)])))


def from_stage(block: Block, planner: Planner) -> Block:
    """Make a hoisted block read its input from a stage."""
    (hoisted,) = block.source.inputs
    assert not isinstance(hoisted.node, str)
    return replace(block, source=Select.over(planner.maintained(hoisted.node)))


def _name(number: int) -> str:
    return f"__lakeflow_column_{number}"
