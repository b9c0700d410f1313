"""Compile a SELECT's FROM and WHERE clauses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import has_inner_star, has_parameter
from dbt.adapters.lakeflow.ivm.compile.pivots import pivoted
from dbt.adapters.lakeflow.ivm.compile.planner import Planner
from dbt.adapters.lakeflow.ivm.operators.join import INNER_KINDS, Input, Match
from dbt.adapters.lakeflow.ivm.operators.parameters import Parameter, uses_in
from dbt.adapters.lakeflow.ivm.operators.select import Select, Star
from dbt.adapters.lakeflow.ivm.plan import Node
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, conjuncts, render, table_name


def unbracket_joins(select: exp.Select) -> None:
    """Remove the brackets around the first joins. Joins go from left to right, so they change nothing."""
    while (clause := select.args.get("from_")) and isinstance(first := clause.this, exp.Subquery) and not first.alias:
        inner = first.this
        if first.args.get("pivots") or not isinstance(inner, exp.Table | exp.Subquery) or not inner.args.get("joins"):
            return
        select.set("joins", [*inner.args.pop("joins"), *(select.args.get("joins") or ())])
        clause.set("this", inner)


def relations_of(select: exp.Select) -> list[exp.Expr]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [clause.this for clause in clauses if clause]


def filters_of(select: exp.Select) -> list[exp.Expr]:
    return conjuncts(select.args["where"].this if select.args.get("where") else None)


def stands_as_text(relation: exp.Expr) -> bool:
    """Return whether a relation is kept as written: VALUES, a table function or a lateral subquery."""
    return isinstance(relation, exp.Values | exp.Lateral) or (
        isinstance(relation, exp.Table) and not table_name(relation)
    )


def compile_source(
    select: exp.Select, parameters: Mapping[str, Parameter], compile_query: Callable[[exp.Expr], Node], planner: Planner
) -> Select:
    """Compile the FROM and WHERE clauses to a `Select` of `*`."""
    joins, relations = select.args.get("joins") or [], relations_of(select)
    laterals = select.args.get("laterals") or []
    filters = filters_of(select)
    conditions = _conditions(joins)

    # Beside a later relation, they apply to all that has been joined so far.
    if any(each.args.get("pivots") for each in (*joins, *relations[1:])):
        raise NotUnderstood("PIVOT or UNPIVOT after a join")
    inner_conditions = [test for relation in relations for test in _conditions(_joins_in_brackets(relation))]
    inputs = _inputs(relations, joins, compile_query, planner, count())
    inputs = [replace(each, equated=_equated(each, inputs, [*conditions, *filters])) for each in inputs]

    kinds = {each.kind for each in inputs}
    if kinds <= set(INNER_KINDS):
        # The ON clause of an earlier join cannot mean this input.
        seeing = ([*filters, *_conditions(joins[max(n - 1, 0) :])] for n in range(len(inputs)))
        inputs = [replace(inputs[n], matches=_matches(inputs, n, tests)) for n, tests in enumerate(seeing)]
    texts = list(filter(stands_as_text, relations))
    hint = select.args.get("hint")
    return Select(
        items=(Star(),),
        inputs=tuple(inputs),
        lateral_views=tuple(render(lateral).strip() for lateral in laterals),
        filters=tuple(map(render, filters)),
        hints=tuple(map(render, hint.expressions)) if hint else (),
        uses=(
            *uses_in(filters, parameters, conjuncts=True),
            *uses_in(
                conditions, parameters, conjuncts=kinds <= set(INNER_KINDS), evaluated_per_row=kinds <= set(INNER_KINDS)
            ),
            *uses_in(texts, parameters, evaluated_per_row=not kinds & {"right", "full"}),
            *uses_in(laterals, parameters, evaluated_per_row=False),
        ),
        has_inner_star=has_inner_star([*filters, *conditions, *inner_conditions, *laterals, *texts]),
    )


def _inputs(
    relations: Sequence[exp.Expr],
    joins: Sequence[exp.Join],
    compile_query: Callable[[exp.Expr], Node],
    planner: Planner,
    numbers: Iterator[int],
) -> list[Input]:
    inputs: list[Input] = []
    for relation, join in zip(relations, [None, *joins], strict=False):
        named = relation.alias or (relation.name if isinstance(relation, exp.Table) else "")
        alias, names = named or f"__lakeflow_input_{next(numbers)}", tuple(relation.alias_column_names)
        pivots = relation.args.pop("pivots", None) if not stands_as_text(relation) else None
        if stands_as_text(relation):
            each = Input(render(relation), alias)
        elif _joins_in_brackets(relation):
            inner = tuple(_inputs(*_out_of_brackets(relation), compile_query, planner, numbers))
            is_subquery = relation.alias or pivots
            each = Input(Select((Star(),), inner), alias, names) if is_subquery else Input("", alias, bracketed=inner)
        else:
            each = Input(compile_query(relation), alias, names)
        each = pivoted(each, pivots, planner) if pivots else each
        inputs.append(each if join is None else _joined(each, join, inputs, planner))
    return inputs


def _joins_in_brackets(relation: exp.Expr) -> list[exp.Join]:
    """Return the joins of a relation such as `(a JOIN b ON ...)`, with those in further brackets."""
    first = relation.this if isinstance(relation, exp.Subquery) else None
    joins = first.args.get("joins") or [] if isinstance(first, exp.Table | exp.Subquery) else []
    inner = (first, *(join.this for join in joins)) if first and joins else ()
    return [*joins, *(join for each in inner for join in _joins_in_brackets(each))]


def _out_of_brackets(relation: exp.Expr) -> tuple[list[exp.Expr], list[exp.Join]]:
    joins = relation.this.args.pop("joins")
    relations = [relation.this, *(join.this for join in joins)]
    has_pivot = any(each.args.get("pivots") for each in (*joins, *relations[1:]))
    if has_pivot or any(map(has_parameter, _conditions(joins))) or any(map(stands_as_text, relations)):
        raise NotUnderstood("a join in brackets with a subquery, the clock, LATERAL or PIVOT in it")
    return relations, joins


def _joined(each: Input, join: exp.Join, before: Sequence[Input], planner: Planner) -> Input:
    kind = (join.kind if join.kind in ("SEMI", "ANTI") else join.side or "inner").lower()
    if join.method not in ("", "NATURAL") or join.kind not in ("", "INNER", "CROSS", "OUTER", "SEMI", "ANTI"):
        raise NotUnderstood(f"{join.method or join.kind} JOIN")
    using = tuple(name.name for name in join.args.get("using") or ())
    if join.method:
        left, right = (planner.columns(Select((Star(),), tuple(inputs))) for inputs in (before, [each]))
        using = tuple(c.name for c in left if c.name.lower() in {other.name.lower() for other in right})
    if using and each.bracketed and kind in ("right", "full"):
        raise NotUnderstood(f"a {kind} join with USING to a join in brackets")
    on = join.args.get("on")
    if kind == "inner" and not using and (on is None or on == exp.true()):
        return replace(each, kind="cross")
    return replace(each, kind=kind, using=using, on=render(on) if on else "" if using else "true")


def _conditions(joins: Sequence[exp.Join]) -> list[exp.Expr]:
    return [test for join in joins for test in conjuncts(join.args.get("on"))]


def equalities(tests: Sequence[exp.Expr]) -> list[tuple[exp.Column, exp.Column]]:
    """Return the pairs of columns that these conditions equate, each in both directions."""
    pairs = [(test.this, test.expression) for test in tests if isinstance(test, exp.EQ)]
    pairs = [pair for pair in pairs if all(isinstance(side, exp.Column) for side in pair)]
    return pairs + [(right, left) for left, right in pairs]


def _equated(each: Input, inputs: Sequence[Input], tests: Sequence[exp.Expr]) -> frozenset[str]:
    named = (column.name for column, _ in equalities(tests) if column.table.lower() in ("", each.alias.lower()))
    return frozenset(name.lower() for name in (*named, *(name for other in inputs for name in other.using)))


def _matches(inputs: Sequence[Input], index: int, tests: Sequence[exp.Expr]) -> tuple[Match, ...]:
    # Spark refuses a bare name that two inputs have, unless USING has hidden one of them.
    bare = () if any(each.using for each in inputs) else ("",)

    def may_be_of(each: Input, column: exp.Column) -> bool:
        return len(column.parts) <= 2 and column.table.lower() in (*bare, each.alias.lower())

    equal = (
        Match(own.name.lower(), earlier, other.name.lower())
        for own, other in equalities(tests)
        for earlier in range(index)
        if may_be_of(inputs[index], own) and may_be_of(inputs[earlier], other)
    )
    return (*equal, *(Match(name.lower(), 0, name.lower()) for name in inputs[index].using))
