"""Split a SELECT with aggregates into a stage of groups, and a block that computes the rest from that stage."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import Block, is_star, item_of
from dbt.adapters.lakeflow.ivm.compile.grouping_sets import SET_NUMBER, Keys, read_keys
from dbt.adapters.lakeflow.ivm.compile.hoisting import from_stage, hoist
from dbt.adapters.lakeflow.ivm.compile.keyed import refuse_arbitrary
from dbt.adapters.lakeflow.ivm.compile.planner import Planner, types_of
from dbt.adapters.lakeflow.ivm.compile.scope import Scope
from dbt.adapters.lakeflow.ivm.compile.totals import Totals, simple_call, totals_of
from dbt.adapters.lakeflow.ivm.operators.aggregate import Groups
from dbt.adapters.lakeflow.ivm.operators.aggregate_columns import Count, Extreme, Key, Opaque, Part
from dbt.adapters.lakeflow.ivm.operators.join import Input
from dbt.adapters.lakeflow.ivm.operators.parameters import uses_in
from dbt.adapters.lakeflow.ivm.operators.select import Copy, Select, Star
from dbt.adapters.lakeflow.ivm.operators.subquery import Correlated
from dbt.adapters.lakeflow.ivm.plan import Node, part_name, reads_sources
from dbt.adapters.lakeflow.sql.functions import aggregate_calls
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, conjuncts, function_name, render
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.round_trip import may_group_otherwise


def is_grouped(block: Block) -> bool:
    return bool(block.tree.args.get("group") or block.tree.args.get("having") or _calls(block))


def over_groups(block: Block, planner: Planner) -> Block:
    """Add a stage for the block's groups, and return the block that computes the result from it."""
    _write_out_stars(block, planner)
    calls = _calls(block)
    scope, totals = _inspect(block, calls, planner)
    keys = read_keys(block, scope)
    source = block.source_for([*keys.expressions.values(), *calls])
    refuse_arbitrary(source, "an aggregate")
    if nulled := keys.left_out_of_a_set:
        items = (f"{render(key)} AS {part_name(number)}" for number, key in enumerate(nulled))
        planner.padding.require_none(source.selecting(*items).rows(planner.reads), "a grouping set")
    if totals is None and not keys.expressions and reads_sources(source.tables):
        hoisted = from_stage(hoist(block, calls, planner), planner)
        if reads_sources(hoisted.source_for(calls).tables):
            raise NotUnderstood("a subquery inside an aggregate over all rows")
        return over_groups(hoisted, planner)

    columns = _Columns(scope, keys)
    columns.add(calls, totals)
    source = replace(source, lateral_views=source.lateral_views + keys.lateral_views)
    groups = Groups(source, tuple(columns.parts), has_grand_total=frozenset() in (keys.sets or ()))
    if groups.has(Extreme, Opaque):
        groups = replace(groups, types=types_of(planner.columns(groups.block)))
    return _above(block, planner.stage(groups), columns)


def _calls(block: Block) -> list[exp.Expr]:
    clauses = [*block.outputs, block.tree.args.get("having")]
    return [call for clause in clauses if clause for call in aggregate_calls(clause)]


def _write_out_stars(block: Block, planner: Planner) -> None:
    items: list[exp.Expr] = []
    for item in block.tree.expressions:
        if is_star(item):
            named = planner.columns(block.source.selecting(item_of(item)))
            items += [exp.column(column.name, item.text("table") or None, quoted=True) for column in named]
        else:
            items.append(item)
    block.tree.set("expressions", items)


def _inspect(block: Block, calls: Sequence[exp.Expr], planner: Planner) -> tuple[Scope, list[Totals] | None]:
    """Return the names that the block can see, and each call's totals, or None if one of the calls has none."""
    simple = [simple_call(call) for call in calls]
    arguments = [f"{(call and call.argument) or 1} AS {part_name(n)}" for n, call in enumerate(simple)]
    described = planner.columns(block.source_for(calls).selecting(*arguments, Star()))
    scope = Scope.of(block.source, described[len(calls) :])
    # Under a collation, which of several equal strings stands for a group depends on the rows that are left.
    if any(" collate " in column.type for column in described) or "collate" in render(block.tree).lower():
        return scope, None
    totals = [found for call, c in zip(simple, described, strict=False) if call and (found := totals_of(call, c.type))]
    return scope, totals if len(totals) == len(calls) else None


@dataclass
class _Columns:
    """The stage's columns, and what stands for each key and call in the block above it."""

    scope: Scope
    keys: Keys
    parts: list[Part] = field(default_factory=list)
    values: dict[str, exp.Expr] = field(default_factory=dict)

    def add(self, calls: Sequence[exp.Expr], totals: Sequence[Totals] | None) -> None:
        for canonical, key in self.keys.expressions.items():
            self.values[canonical] = exp.column(self.name(Key(self.keys.sql(canonical))))
            if function_name(key) == "window":
                self.values[identifier("window")] = self.values[canonical]
        if self.keys.sets is not None:
            self.name(Key(SET_NUMBER))
        for call, kept in zip(calls, totals or [Totals([Opaque(render(call))]) for call in calls], strict=True):
            canonical = self.scope.canonical_form(call)
            if canonical not in self.values:
                names = [self.name(part) for part in kept.parts]
                self.values[canonical] = exp.var(f"({kept.value(*names)})") if kept.value else exp.column(names[0])
        # With keys, a group that has an extreme is recomputed when it loses rows, so nothing is subtracted.
        subtracts = not (self.keys.expressions and any(isinstance(part, Extreme) for part in self.parts))
        if totals is not None and subtracts:
            for helper in (*(helper for kept in totals for helper in kept.helpers), Count()):
                self.name(helper)
        elif not calls:
            self.name(Opaque("count(*)"))

    def name(self, part: Part) -> str:
        """Return the name of a part's column, and add the part if it is new."""
        if part not in self.parts:
            self.parts.append(part)
        return part_name(self.parts.index(part))

    def stand_in(self, node: exp.Expr) -> exp.Expr:
        """Replace a key or an aggregate call with its value over the stage. Any other node stays as it is."""
        if function_name(node) in ("grouping", "grouping_id"):
            return exp.var(self.keys.grouping(node, self.scope, self.name(Key(SET_NUMBER))))
        # A lambda's parameter is no column to sqlglot, so it is never taken for a key.
        if isinstance(node, exp.Literal) or not isinstance(node, _Expression):
            return node
        # The aggregate of a window runs over the groups, even if it is written like one that makes them.
        if _is_window_function(node) or may_group_otherwise(node):
            return node
        if (value := self.values.get(self.scope.canonical_form(node))) is not None:
            return value.copy()
        parts = node.parts if isinstance(node, exp.Column) else []
        for length in range(len(parts) - 1, 0, -1):
            struct = exp.Column(
                **dict(zip(("this", "table", "db"), (p.copy() for p in parts[length - 1 :: -1]), strict=False))
            )
            if (value := self.values.get(self.scope.canonical_form(struct))) is not None:
                return exp.Dot.build([value.copy(), *(part.copy() for part in parts[length:])])
        return node


_Modifier = exp.Filter | exp.WithinGroup | exp.IgnoreNulls | exp.RespectNulls
_Expression = exp.Condition | _Modifier


def _is_window_function(node: exp.Expr) -> bool:
    while node.arg_key == "this" and isinstance(node.parent, _Modifier):
        node = node.parent
    return node.arg_key == "this" and isinstance(node.parent, exp.Window)


def _above(block: Block, stage: Node, columns: _Columns) -> Block:
    items: list[exp.Expr] = []
    aliased: dict[str, exp.Expr] = {}

    def with_aliases(node: exp.Expr) -> exp.Expr:
        known = isinstance(node, exp.Column) and not node.table and node.name.lower() in aliased
        return exp.paren(aliased[node.name.lower()]) if known else node

    for item in block.tree.expressions:
        value = item.transform(columns.stand_in)
        if isinstance(item, exp.Alias):
            aliased[item.alias.lower()] = value.this.transform(with_aliases)
        elif item.output_name and not isinstance(item, exp.Aliases):
            value = exp.Alias(this=value, alias=exp.to_identifier(item.output_name, quoted=True))
        items.append(value)
    tree = exp.Select(expressions=items)
    if qualify := block.tree.args.get("qualify"):
        _refuse_ambiguous_names(qualify, block, columns)
        tree.set("qualify", qualify.transform(columns.stand_in))
    having = block.tree.args.get("having")
    filters = [test.transform(columns.stand_in).transform(with_aliases) for test in conjuncts(having and having.this)]
    uses = uses_in(filters, block.parameters, conjuncts=True)
    correlated = any(isinstance(use.parameter, Correlated) for use in uses + uses_in([tree], block.parameters))
    groups = _under_key_names(stage, block.source, columns) if correlated else Input(stage, "__lakeflow_groups")
    return Block(tree, Select((Star(),), (groups,), filters=tuple(map(render, filters)), uses=uses), block.parameters)


def _under_key_names(stage: Node, source: Select, columns: _Columns) -> Input:
    """Return the stage with its keys under their original names too, as a correlated subquery keeps its text."""
    keys = {text: key for text, key in columns.keys.expressions.items() if isinstance(key, exp.Column)}
    copies = [Copy(columns.values[text].name, key.name) for text, key in keys.items()]
    alias = next((key.table for key in keys.values() if key.table), source.inputs[0].alias if source.inputs else "")
    return Input(Select.over(stage, Star(), *copies), alias or "__lakeflow_groups")


def _refuse_ambiguous_names(qualify: exp.Expr, block: Block, columns: _Columns) -> None:
    for column in qualify.find_all(exp.Column):
        canonical, meaning = columns.scope.canonical_form(column), block.aliased.get(column.name.lower())
        if (
            meaning
            and not column.table
            and canonical in columns.values
            and columns.scope.canonical_form(meaning) != canonical
        ):
            raise NotUnderstood(f"`{column.name}` in QUALIFY, which names both a key and a selected column")
