"""Window functions and QUALIFY: the partitions that a change touches are recomputed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import Block
from dbt.adapters.lakeflow.ivm.compile.hoisting import from_stage, hoist
from dbt.adapters.lakeflow.ivm.compile.keyed import partitioned, refuse_arbitrary
from dbt.adapters.lakeflow.ivm.compile.planner import Planner
from dbt.adapters.lakeflow.ivm.compile.scope import Scope
from dbt.adapters.lakeflow.ivm.operators.select import Select, Star
from dbt.adapters.lakeflow.ivm.operators.window import Partitions
from dbt.adapters.lakeflow.ivm.plan import Node, reads_sources
from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS

_QUALIFIES = "__lakeflow_qualifies"


@dataclass
class _Layer:
    """Windows that all partition by these keys, and perhaps by more."""

    keys: dict[str, exp.Expr]
    windows: list[exp.Window]


def windows_of(block: Block) -> list[exp.Window]:
    return [window for output in block.outputs for window in output.find_all(exp.Window)]


def inline_named_windows(select: exp.Select) -> None:
    """Copy the definitions of the WINDOW clause into the windows that name them."""
    named = {window.name.lower(): window for window in select.args.pop("windows", None) or ()}
    clauses = [*select.expressions, select.args.get("qualify")] if named else []
    for window in [found for clause in clauses if clause for found in clause.find_all(exp.Window)]:
        while base := named.get(window.alias.lower()):
            for key, value in base.copy().args.items():
                if key == "alias" or (key != "this" and value):
                    window.set(key, value)
            if not base.alias:
                window.set("alias", None)


def over_windows(block: Block, planner: Planner) -> Node:
    """Compile a block with windows to one stage for each layer of windows that share partition keys."""
    refuse_arbitrary(block.source, "a window")
    columns = planner.columns(block.select())
    scope = _scope(block, planner)
    layers = _layers(block, scope)
    # Or each move of the clock would have every partition computed again.
    has_clock_above = _reads_clock_beside_windows(block)
    if has_clock_above or len(layers) > 1:
        _write_out_aliases_in_windows(block, scope)
    if has_clock_above or len(layers) > 1 or (not layers[0].keys and reads_sources(block.select().tables)):
        block = hoist(block, block.outputs, planner)
        scope = _scope(block, planner)
        layers = _layers(block, scope)
        if not layers[0].keys:
            block = from_stage(block, planner)
    for depth, layer in enumerate(layers if has_clock_above else layers[:-1]):
        items: list[exp.Expr] = [exp.Star()]
        for number, window in enumerate(layer.windows):
            name = f"__lakeflow_window_{depth}_{number}"
            items.append(exp.Alias(this=window.copy(), alias=exp.to_identifier(name)))
            window.replace(exp.column(name))
        inner = replace(block, tree=exp.Select(expressions=items))
        stage = planner.named_stage(_stored(inner, layer, scope, planner), planner.columns(inner.select()))
        block = replace(block, source=Select.over(stage))
    if has_clock_above:
        return _over_stage(block, [column.name for column in columns])
    return planner.named_stage(_stored(block, layers[-1], scope, planner), columns)


def _reads_clock_beside_windows(block: Block) -> bool:
    nodes = (node for output in block.outputs for node in output.walk(prune=lambda n: isinstance(n, exp.Window)))
    return any(isinstance(node, exp.Var) and node.name in TIME_FUNCTIONS for node in nodes)


def _write_out_aliases_in_windows(block: Block, scope: Scope) -> None:
    """Make the windows independent of the select list, so that they can be computed beneath it."""
    aliased = {name: value for name, value in block.aliased.items() if not value.find(exp.Window)}
    for column in [column for window in windows_of(block) for column in window.find_all(exp.Column)]:
        if not column.table and not scope.has(column) and column.name.lower() in aliased:
            column.replace(exp.paren(aliased[column.name.lower()]))


def _over_stage(block: Block, names: Sequence[str]) -> Select:
    """Compile a hoisted block whose windows have become columns of its input, and give its columns their names."""
    items = block.tree.expressions
    if len(items) != len(names) or any(isinstance(item, exp.Aliases) for item in items):
        return Select.over(_with_qualify_as_filter(block), names=names)
    # This keeps an audit column recognizable.
    named = (
        exp.Alias(this=i.unalias(), alias=exp.to_identifier(n, quoted=True)) for i, n in zip(items, names, strict=True)
    )
    block.tree.set("expressions", list(named))
    return _with_qualify_as_filter(block)


def _with_qualify_as_filter(block: Block) -> Select:
    """QUALIFY may name the block's aliases, as one more column can."""
    qualify = block.tree.args.pop("qualify", None)
    if qualify is None:
        return block.select()
    block.tree.append("expressions", exp.Alias(this=qualify.this, alias=exp.to_identifier(_QUALIFIES)))
    return Select.over(block.select(), Star(excluded=(_QUALIFIES,))).where(_QUALIFIES)


def _scope(block: Block, planner: Planner) -> Scope:
    return Scope.of(block.source, planner.columns(block.source))


def _stored(block: Block, layer: _Layer, scope: Scope, planner: Planner) -> Partitions:
    description = "recomputes the window's partitions that changed"
    if not layer.keys:
        description = "recomputes a window with no PARTITION BY from the stage before it"
    return partitioned(block, list(layer.keys.values()), scope, planner, "window_function", description)


def _layers(block: Block, scope: Scope) -> list[_Layer]:
    """Group the block's windows by shared keys. A layer with no keys comes last, as it reads all of the one before."""
    aliased = block.aliased

    def from_inputs(node: exp.Expr) -> exp.Expr:
        is_alias = isinstance(node, exp.Column) and not scope.has(node) and node.name.lower() in aliased
        return exp.paren(aliased[node.name.lower()]) if is_alias else node

    layers: list[_Layer] = []
    for window in windows_of(block):
        written = (key.transform(from_inputs) for key in window.args.get("partition_by") or ())
        keys = {scope.canonical_form(key): key for key in written if key.find(exp.Column)}
        layer = next((layer for layer in layers if layer.keys.keys() & keys or not (layer.keys or keys)), None)
        if layer is None:
            layers.append(_Layer(keys, [window]))
        else:
            layer.keys = {canonical: key for canonical, key in layer.keys.items() if canonical in keys}
            layer.windows.append(window)
    return sorted(layers, key=lambda layer: not layer.keys)
