"""A SELECT on its way to the plan: FROM and WHERE are compiled, and the rest is still a tree that can be rewritten."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.operators.parameters import Parameter, uses_in
from dbt.adapters.lakeflow.ivm.operators.select import Copy, Item, Select, Star
from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS
from dbt.adapters.lakeflow.sql.functions import counts_rows
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, render
from dbt.adapters.lakeflow.sql.quoting import identifier

_CLAUSE_NAMES = {"pivots": "PIVOT or UNPIVOT after a join", "sample": "TABLESAMPLE", "joins": "a join in brackets"}
ORDERING = ("order", "sort", "cluster", "distribute")


@dataclass(frozen=True)
class Block:
    tree: exp.Select
    # Selects `*`.
    source: Select
    parameters: Mapping[str, Parameter]

    @property
    def outputs(self) -> list[exp.Expr]:
        """The expressions that are computed from the rows that pass the WHERE clause."""
        qualify = self.tree.args.get("qualify")
        return [*self.tree.expressions, *([qualify.this] if qualify else [])]

    @property
    def aliased(self) -> dict[str, exp.Expr]:
        return {item.alias.lower(): item.this for item in self.tree.expressions if isinstance(item, exp.Alias)}

    def select(self) -> Select:
        qualify = self.tree.args.get("qualify")
        return replace(
            self.source_for(self.outputs),
            items=tuple(map(item_of, self.tree.expressions)),
            ending=render(qualify).strip() if qualify else "",
        )

    def source_for(self, expressions: Sequence[exp.Expr]) -> Select:
        """Return the source, with the parameters and inner stars of these expressions added."""
        return replace(
            self.source,
            uses=self.source.uses + uses_in(expressions, self.parameters),
            has_inner_star=self.source.has_inner_star or has_inner_star(expressions),
        )


def is_star(item: exp.Expr) -> bool:
    return isinstance(item, exp.Star) or (isinstance(item, exp.Column) and isinstance(item.this, exp.Star))


def item_of(item: exp.Expr) -> Item:
    """Compile one item of a select list."""
    if is_star(item):
        star = item if isinstance(item, exp.Star) else item.this
        allow_only(star, "except_")
        qualifier = [part.name for part in item.parts[:-1]] if isinstance(item, exp.Column) else []
        return Star(
            qualifier=".".join(map(identifier, qualifier)) or None,
            excluded=tuple(map(render, star.args.get("except_") or ())),
            of_alias=qualifier[0] if len(qualifier) == 1 else None,
        )
    value = item.unalias() if isinstance(item, exp.Alias) else item
    if isinstance(value, exp.Column) and len(value.parts) <= 2:
        return Copy(value.name, item.output_name, value.table or None)
    return render(item)


def has_inner_star(expressions: Iterable[exp.Expr]) -> bool:
    """Return whether one of the expressions takes in every column, as `struct(*)` does."""
    for expression in expressions:
        if is_star(expression):
            continue
        for star in expression.find_all(exp.Star):
            if not counts_rows(star):
                return True
    return False


def has_parameter(node: exp.Expr) -> bool:
    """Return whether a subquery or the clock stands in it."""
    return node.find(exp.Query) is not None or any(each.name in TIME_FUNCTIONS for each in node.find_all(exp.Column))


def allow_only(node: exp.Expr, *understood: str) -> None:
    """Raise NotUnderstood if the node has any clause but these and ordering."""
    for key, value in node.args.items():
        # A table has no order, so ordering makes no difference to it.
        if value and key not in understood and key not in ORDERING:
            raise NotUnderstood(_CLAUSE_NAMES.get(key, key.upper().strip("_")))


def working_copy(node: exp.Expr) -> exp.Expr:
    """Return a copy to rewrite, which still sees the CTEs around the original."""
    copy = node.copy()
    copy.parent, copy.arg_key, copy.index = node.parent, node.arg_key, node.index
    return copy
