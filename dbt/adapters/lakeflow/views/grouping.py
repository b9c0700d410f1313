"""Split a SELECT with GROUP BY into a table of groups, and the expressions that are computed from it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dbt.adapters.lakeflow.sql.functions import aggregate_calls
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, render
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.views.groups import Count, Groups, Key, Opaque, Part, part_name
from dbt.adapters.lakeflow.views.select import Select
from dbt.adapters.lakeflow.views.totals import SimpleCall, Totals, simple_call, totals_of

# Gives the names and types of a SELECT's columns, as Spark resolves them.
Describe = Callable[[Select], Sequence[tuple[str, str]]]


@dataclass(frozen=True)
class Grouping:
    groups: Groups
    # SQL over the groups' columns, for each item of the SELECT and for HAVING.
    items: tuple[str, ...]
    having: str | None

    def as_own_table(self) -> Groups | None:
        """The groups in the SELECT's own column order, if those columns are all that a refresh needs."""
        by_name = {part_name(index): part for index, part in enumerate(self.groups.parts)}
        if self.having or set(self.items) != set(by_name):
            return None
        return replace(self.groups, parts=tuple(by_name[item] for item in self.items))


def split_grouping(select: exp.Select, source: Select, describe: Describe) -> Grouping:
    """`source` has the SELECT's FROM and WHERE clauses, and selects `*`."""
    if any(item.is_star for item in select.expressions):
        raise NotUnderstood("`*` beside GROUP BY")
    items = [item.unalias() for item in select.expressions]
    having = select.args["having"].this if select.args.get("having") else None
    found = [call for item in filter(None, (*items, having)) for call in aggregate_calls(item)]
    simple = list(dict.fromkeys(filter(None, map(simple_call, found))))
    arguments = (f"{call.argument or 1} AS {part_name(n)}" for n, call in enumerate(simple))
    described = describe(replace(source, items=(*arguments, *source.items)))
    kept = {call: totals_of(call, type_) for call, (_, type_) in zip(simple, described, strict=False)}
    inputs = [name.lower() for name, _ in described[len(simple) :]]
    aliases = {each.alias.lower() for each in source.inputs}

    def spelling(expression: exp.Expr) -> str:
        return _spelling(expression, inputs, aliases)

    keys = {spelling(key): Key(render(key)) for key in _keys(select, inputs)}
    calls = {spelling(call): call for call in found}
    totals = _totals(calls, kept)
    if totals is None and not keys:
        raise NotUnderstood("an aggregate over the whole input other than an exact count, sum or avg")

    parts: list[Part] = list(dict.fromkeys(keys.values()))

    def column(part: Part) -> str:
        if part not in parts:
            parts.append(part)
        return part_name(parts.index(part))

    values = {text: column(key) for text, key in keys.items()}
    for text, call in calls.items():
        values[text] = totals[text].value(*map(column, totals[text].parts)) if totals else column(Opaque(render(call)))
    if totals is not None:
        column(Count())

    def over_groups(expression: exp.Expr) -> str:
        if spelling(expression) in values:
            return values[spelling(expression)]
        return render(expression.transform(lambda node: _stand_in(node, spelling, values)))

    if having is not None:
        _refuse_ambiguous_having(select, having, keys, spelling)
    return Grouping(Groups(source, tuple(parts)), tuple(map(over_groups, items)), having and over_groups(having))


def _keys(select: exp.Select, inputs: Collection[str]) -> list[exp.Expr]:
    group = select.args.get("group")
    if group is None:
        return []
    if group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        raise NotUnderstood("ROLLUP, CUBE or GROUPING SETS")
    if group.args.get("all"):
        return [item.unalias() for item in select.expressions if not aggregate_calls(item)]
    aliased = {item.alias.lower(): item.this for item in select.expressions if isinstance(item, exp.Alias)}
    keys = []
    for key in group.expressions:
        if isinstance(key, exp.Literal) and key.is_int:
            key = select.expressions[int(key.name) - 1].unalias()
        # Spark takes a name for an input column before it takes it for an alias.
        elif isinstance(key, exp.Column) and not key.table and key.name.lower() not in inputs:
            key = aliased.get(key.name.lower(), key)
        keys.append(key)
    return keys


def _totals(calls: dict[str, exp.Expr], kept: dict[SimpleCall, Totals | None]) -> dict[str, Totals] | None:
    """None unless every aggregate can be kept as totals."""
    totals = {text: found for text, node in calls.items() if (call := simple_call(node)) and (found := kept[call])}
    return totals if len(totals) == len(calls) else None


def _spelling(expression: exp.Expr, inputs: Sequence[str], aliases: Collection[str]) -> str:
    """The same text for any two ways of writing one expression, as far as case and qualifiers go."""

    def normal(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Column):
            parts = [part.name.lower() for part in node.parts]
            if len(parts) > 1 and parts[0] in aliases and inputs.count(parts[1]) == 1:
                del parts[0]
            return exp.var(".".join(map(identifier, parts)))
        return node

    normalized = (
        expression.unnest().transform(normal) if isinstance(expression, exp.Paren) else expression.transform(normal)
    )
    for call in normalized.find_all(exp.Anonymous):
        call.set("this", call.name.lower())
    return render(normalized)


def _stand_in(node: exp.Expr, spelling: Callable[[exp.Expr], str], values: dict[str, str]) -> exp.Expr:
    # Inside a lambda a name may be its parameter, which sqlglot does not parse as a column.
    if isinstance(node, exp.Literal) or not isinstance(
        node, exp.Condition | exp.Filter | exp.WithinGroup | exp.IgnoreNulls
    ):
        return node
    value = values.get(spelling(node))
    return node if value is None else exp.var(value if value.isidentifier() else f"({value})")


def _refuse_ambiguous_having(
    select: exp.Select, having: exp.Expr, keys: Collection[str], spelling: Callable[[exp.Expr], str]
) -> None:
    named = {spelling(column) for column in having.find_all(exp.Column)}
    for item in select.expressions:
        name = identifier(item.alias.lower())
        if isinstance(item, exp.Alias) and name in named and name in keys and spelling(item.this) != name:
            raise NotUnderstood(f"{name} in HAVING, which names both a key and a selected column")
