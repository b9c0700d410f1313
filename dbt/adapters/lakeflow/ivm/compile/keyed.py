"""Store a block whose rows may come out differently each time, under keys by which they can be replaced."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import Block, is_star
from dbt.adapters.lakeflow.ivm.compile.planner import Planner, types_of
from dbt.adapters.lakeflow.ivm.compile.scope import Scope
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
    if not arbitrary and not any(isinstance(each, Correlated) and each.may_round for each in selected):
        return select

    columns, inputs = planner.columns(select), planner.columns(block.source)
    scope = Scope.of(block.source, inputs)
    plain = [item.unalias() for item in block.tree.expressions if not is_star(item)]
    candidates = [*(item for item in plain if isinstance(item, exp.Column) and scope.has(item))]
    candidates += [exp.column(c.name, quoted=True) for c in inputs if scope.columns.count(c.name.lower()) == 1]
    shown = {_position_of(key, block, scope, columns): key for key in candidates}
    keys = [key for at, key in shown.items() if at is not None and columns[at].is_sortable][:_MOST_KEYS]
    if not keys:
        raise NotUnderstood("a correlated subquery whose result may vary, with no plain column selected beside it")
    stored = partitioned(block, keys, scope, planner, "row_based", "recomputes the rows whose subqueries changed")
    steady = tuple(test for test in select.filters if not any(token in test for token in arbitrary))
    return planner.named_stage(replace(stored, watched=replace(select, filters=steady)), columns)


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
