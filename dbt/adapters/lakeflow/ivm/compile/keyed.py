"""Store a block whose rows may come out differently each time, under keys by which they can be replaced."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import Block, is_star
from dbt.adapters.lakeflow.ivm.compile.planner import Planner, types_of
from dbt.adapters.lakeflow.ivm.compile.scope import Scope
from dbt.adapters.lakeflow.ivm.operators.join import Input
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.operators.subquery import Correlated
from dbt.adapters.lakeflow.ivm.operators.window import Partitions
from dbt.adapters.lakeflow.ivm.plan import Node
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, render

_MOST_KEYS = 4


def partitioned(
    block: Block, keys: Sequence[exp.Expr], scope: Scope, planner: Planner, technique: str, description: str
) -> Partitions:
    """Return the block as partitions by these keys. Keys that it does not select become extra columns."""
    select = block.select()
    columns = planner.columns(select)
    positions: list[tuple[str, int]] = []
    hidden: list[str] = []
    for key in keys:
        position = _position_of(key, block, scope, columns)
        positions.append((render(key), len(columns) + len(hidden) if position is None else position))
        if position is None:
            hidden.append(f"{render(key)} AS __lakeflow_hidden_{len(hidden)}")
    select = replace(select, items=(*select.items, *hidden))
    return Partitions(select, types_of(planner.columns(select)), tuple(positions), technique, description)


def row_by_row(block: Block, planner: Planner) -> Node:
    """Compile a block that has no aggregate or window. It is stored only if its old rows cannot be computed again."""
    select = block.select()
    arbitrary = arbitrary_tokens(select)
    selected = [use.parameter for use in select.uses if use not in block.source.uses]
    steady = _before_varying_laterals(block.source)
    if not (arbitrary or steady or any(isinstance(each, Correlated) and each.may_round for each in selected)):
        return select

    columns, inputs = planner.columns(select), planner.columns(block.source)
    scope = Scope.of(block.source, inputs)
    plain = [item.unalias() for item in block.tree.expressions if not is_star(item)]
    candidates = [*(item for item in plain if isinstance(item, exp.Column) and scope.has(item))]
    candidates += [exp.column(c.name, quoted=True) for c in inputs if scope.columns.count(c.name.lower()) == 1]
    if steady:
        own = Scope.of(steady, planner.columns(steady))
        candidates = [column for column in candidates if own.has(column)]
    shown = {_position_of(key, block, scope, columns): key for key in candidates}
    keys = [key for at, key in shown.items() if at is not None and columns[at].is_sortable][:_MOST_KEYS]
    if not keys:
        raise NotUnderstood("a correlated subquery whose result may vary, with no plain column selected beside it")
    stored = partitioned(block, keys, scope, planner, "row_based", "recomputes the rows whose subqueries changed")
    filters = tuple(test for test in select.filters if not any(token in test for token in arbitrary))
    watched = replace(select, filters=filters)
    if steady and any(_has_token(each, arbitrary) for each in select.inputs):
        # Whether a row is there at all may depend on what the subquery picks.
        if any(each.tables for each in select.inputs[len(steady.inputs) :]):
            raise NotUnderstood("a join after a LATERAL subquery that picks among rows")
        first = select.inputs[len(steady.inputs)]
        if any(not _has_token(first, {use.token}) for use in select.uses):
            raise NotUnderstood("another subquery, or the clock, beside a LATERAL subquery that picks among rows")
        watched = replace(steady, uses=select.uses)
    return planner.named_stage(replace(stored, watched=watched), columns)


def _before_varying_laterals(source: Select) -> Select | None:
    """Return a SELECT of the inputs before the first LATERAL subquery whose result may vary, if there is one."""
    correlated = ((use.token, use.parameter) for use in source.uses if isinstance(use.parameter, Correlated))
    varying = {token for token, subquery in correlated if subquery.arbitrary or subquery.may_round}
    first = next((index for index, each in enumerate(source.inputs) if _has_token(each, varying)), None)
    if first is None:
        return None
    if any(each.kind in ("right", "full") for each in source.inputs[first:]):
        raise NotUnderstood("a right or full join after a LATERAL subquery that aggregates")
    return replace(source, inputs=source.inputs[:first], lateral_views=(), filters=())


def _has_token(relation: Input, tokens: set[str]) -> bool:
    return isinstance(relation.node, str) and any(token in relation.node for token in tokens)


def arbitrary_tokens(select: Select) -> set[str]:
    """Return the tokens of the correlated subqueries that may give another result from the same rows."""
    return {use.token for use in select.uses if isinstance(use.parameter, Correlated) and use.parameter.arbitrary}


def refuse_arbitrary(source: Select, above: str) -> None:
    if arbitrary_tokens(source):
        raise NotUnderstood(f"a correlated subquery that picks among rows, beneath {above}")


def _position_of(key: exp.Expr, block: Block, scope: Scope, columns: Sequence[Column]) -> int | None:
    """Return the position of a column of the block that is certain to hold the key's value, or None."""
    canonical, names = scope.canonical_form(key), [column.name.lower() for column in columns]
    plain = [item for item in block.tree.expressions if not is_star(item)]
    found = [item.output_name.lower() for item in plain if scope.canonical_form(item.unalias()) == canonical]
    stars = [item for item in block.tree.expressions if is_star(item)]
    if isinstance(key, exp.Column) and canonical == scope.canonical_form(exp.column(key.name)):
        name = key.name.lower()
        of_inputs = all(isinstance(star, exp.Star) or star.text("table").lower() in scope.aliases for star in stars)
        of_one_input = name not in scope.merged or all(isinstance(star, exp.Star) for star in stars)
        if of_inputs and of_one_input and all(item.output_name.lower() != name for item in plain):
            found.append(name)
    return next((names.index(name) for name in found if names.count(name) == 1), None)
