"""Find the value that a parameter goes into, as far out as a WHERE clause of the same block could compute it."""

from dataclasses import dataclass

from sqlglot import exp

from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS
from dbt.adapters.lakeflow.sql.functions import aggregate_calls, is_generator
from dbt.adapters.lakeflow.sql.parsing import function_name, render

_CHOOSE_AMONG_VALUES = ("coalesce", "nvl", "nvl2", "ifnull", "if", "least", "greatest")
_GIVE_NO_COMPARABLE_VALUE = (
    *("map", "map_from_arrays", "map_from_entries", "map_concat", "str_to_map", "parse_json", "from_json"),
    *("grouping", "grouping_id"),
)


@dataclass(frozen=True)
class RowValue:
    sql: str
    # Whether some rows do not depend on the parameter, as in `coalesce(closed_at, current_date)`.
    is_conditional: bool
    # Its name, if it is a whole column that has one value for all rows.
    constant_column: str | None


def value_around(token: exp.Expr) -> RowValue:
    """Return the largest expression around a token that depends only on one input row and the clock."""
    select = token.find_ancestor(exp.Select)
    item, chain = token, [token]
    while item.parent is not None and item.parent is not select:
        item = item.parent
        chain.append(item)
    earlier = select.expressions[: item.index] if select and item.arg_key == "expressions" else []
    aliases = {name.lower() for each in earlier for name in _aliases_of(each)}
    value = next((node for node in reversed(chain) if _stands_alone(node) and _is_of_one_row(node, aliases)), token)
    inside = chain[: next(index for index, node in enumerate(chain) if node is value) + 1]
    has_columns = value.find(exp.Column) is not None
    is_whole_item = isinstance(item, exp.Alias) and item.this is value
    return RowValue(
        render(value),
        is_conditional=has_columns and any(map(_chooses, inside)),
        constant_column=item.alias if is_whole_item and not has_columns and _has_only_the_clock(value) else None,
    )


def _aliases_of(item: exp.Expr) -> list[str]:
    return [name.name for name in item.aliases] if isinstance(item, exp.Aliases) else [item.alias]


def _stands_alone(node: exp.Expr) -> bool:
    """Return whether its text is an expression that means the same outside its place."""
    is_branch = isinstance(node, exp.If) and isinstance(node.parent, exp.Case)
    # Spark may group operators otherwise than the tree does.
    is_operand = isinstance(node.parent, exp.Binary | exp.Unary) and not isinstance(node, exp.Func | exp.Paren)
    return isinstance(node, exp.Condition) and not (is_branch or is_operand or node.find_ancestor(exp.Lambda))


def _is_of_one_row(value: exp.Expr, aliases: set[str]) -> bool:
    for node in value.walk():
        is_alias = isinstance(node, exp.Column) and node.parts[0].name.lower() in aliases
        is_subquery = isinstance(node, exp.Var) and node.name.startswith("__lakeflow_subquery")
        if is_alias or is_subquery or isinstance(node, exp.Window | exp.Star):
            return False
        if is_generator(node) or function_name(node) in _GIVE_NO_COMPARABLE_VALUE:
            return False
    return not aggregate_calls(value.copy())


def _chooses(node: exp.Expr) -> bool:
    return isinstance(node, exp.Case | exp.Predicate) or function_name(node) in _CHOOSE_AMONG_VALUES


def _has_only_the_clock(value: exp.Expr) -> bool:
    """Return whether it has no text that the compiler put there, which may name a stage's columns."""
    return all(each.name in TIME_FUNCTIONS or each.name.isalpha() for each in value.find_all(exp.Var))
