"""Find the equalities that link a block to its subqueries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.ivm.compile.from_clause import equalities, filters_of
from dbt.adapters.lakeflow.ivm.compile.planner import Planner
from dbt.adapters.lakeflow.ivm.operators.join import INNER_KINDS, Input
from dbt.adapters.lakeflow.ivm.operators.links import KEY, Link
from dbt.adapters.lakeflow.ivm.operators.parameters import Parameter
from dbt.adapters.lakeflow.ivm.operators.select import Copy, Select
from dbt.adapters.lakeflow.ivm.operators.subquery import Correlated, Subquery
from dbt.adapters.lakeflow.ivm.plan import Node
from dbt.adapters.lakeflow.sql.names import Column


@dataclass(frozen=True)
class _Owner:
    """The input in which a name is found."""

    input: Input
    column: Column

    @property
    def keys(self) -> Node:
        assert not isinstance(self.input.node, str)
        return Select.over(self.input.node, Copy(self.column.name, KEY))


def equated_with_outside(
    select: exp.Select, source: Select, planner: Planner
) -> tuple[tuple[Column, tuple[str, ...]], ...]:
    """Return what `Correlated.equated` holds, for a subquery with this FROM and WHERE."""
    pairs = equalities(filters_of(select))
    if not pairs or len(source.inputs) != 1 or source.uses or not _is_plain(source):
        return ()
    try:
        own_names = {source.inputs[0].alias.lower(), *(c.name.lower() for c in _columns(source.inputs[0], planner))}
    except SparkError:
        return ()  # Its input names the block around it too.
    owners = ((_owner(_parts(own), source.inputs, planner), _parts(other)) for own, other in pairs)
    return tuple((owner.column, other) for owner, other in owners if owner and other[0] not in own_names)


def links_of(
    select: exp.Select, source: Select, parameters: Mapping[str, Parameter], planner: Planner
) -> tuple[Link, ...]:
    """Return the links of a block, of which `source` is the FROM and WHERE."""
    if not _is_plain(source):
        return ()
    links = []
    try:
        for token, outer, inner, keys in _candidates(select, parameters, planner):
            owner = _owner(outer, source.inputs, planner)
            # Spark converts values of different types to compare them, and may pad text.
            if owner and owner.column.type == inner.type and inner.is_numbered:
                links.append(Link(token, owner.input, owner.column.name, inner.name, owner.keys, keys))
        # A refresh asks Spark for the block's keys, which it cannot if the block is itself part of a correlated one.
        return tuple(links) if links and planner.columns(source) else ()
    except SparkError:
        return ()


def _candidates(
    select: exp.Select, parameters: Mapping[str, Parameter], planner: Planner
) -> Iterator[tuple[str, tuple[str, ...], Column, Node]]:
    """Yield a token, a name of the block, the subquery's column that equals it, and the values of that."""
    for token, parameter in parameters.items():
        if isinstance(parameter, Correlated):
            for column, outer in parameter.equated:
                yield token, outer, column, _Owner(parameter.source.inputs[0], column).keys
    # Only as a filter of its own does it not matter whether IN is false or NULL.
    for test in filters_of(select):
        sought, query = (test.this, test.args.get("query")) if isinstance(test, exp.In) else (None, None)
        subquery = parameters.get(query.this.name) if query else None
        if query and isinstance(sought, exp.Column) and isinstance(subquery, Subquery):
            column = Column(KEY, planner.columns(subquery.node)[0].type)
            yield query.this.name, _parts(sought), column, Select.over(subquery.node, names=[KEY])


def _is_plain(source: Select) -> bool:
    """Whether every name in the block is a column of one of its inputs, as that input has it."""
    return not source.lateral_views and not any(
        isinstance(each.node, str) or each.column_aliases or each.using or each.kind not in (*INNER_KINDS, "left")
        for each in source.inputs
    )


def _owner(parts: Sequence[str], inputs: Sequence[Input], planner: Planner) -> _Owner | None:
    *qualifier, name = parts
    named = [each for each in inputs if qualifier in ([], [each.alias.lower()])]
    found = [_Owner(each, own) for each in named for own in _columns(each, planner) if own.name.lower() == name]
    return found[0] if len(found) == 1 else None


def _columns(each: Input, planner: Planner) -> Sequence[Column]:
    assert not isinstance(each.node, str)
    return planner.columns(each.node)


def _parts(column: exp.Column) -> tuple[str, ...]:
    return tuple(part.name.lower() for part in column.parts)
