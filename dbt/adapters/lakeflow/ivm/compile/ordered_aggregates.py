"""Aggregates that rely on the ORDER BY of the subquery beneath them, as `first` and `collect_list` do.

Spark often keeps that order, though it does not promise to, and a stage does not. So each call gets it written out.
"""

from collections.abc import Sequence

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import has_inner_star, is_star
from dbt.adapters.lakeflow.ivm.compile.limit import select_sort_keys
from dbt.adapters.lakeflow.sql.functions import aggregate_calls
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, defining_cte, function_name, parse, render

_FIRST, _LAST, _ALL = ("first", "first_value", "any_value"), ("last", "last_value"), ("collect_list", "array_agg")
_JOIN_TEXTS = ("listagg", "string_agg")
_SORTS = ("order", "sort", "cluster")
RELIES_ON_ORDER = "a result that may rely on the ORDER BY of a subquery"


def write_out_orders(tree: exp.Query) -> None:
    """Rewrite each such aggregate in place, or raise NotUnderstood."""
    for select in list(tree.find_all(exp.Select)):
        relation = _only_relation(select)
        clauses = [select, *(relation.args.get("pivots") or () if relation else ())]
        calls = [call for clause in clauses for call in aggregate_calls(clause) if _depends_on_order(call)]
        if calls and relation and _may_be_sorted(relation, set()):
            keys = _exposed_sort_keys(tree, select, relation)
            for call in calls:
                call.replace(parse(f"SELECT {_in_order(call, keys)}").tree.expressions[0])


def _function_of(call: exp.Expr) -> exp.Expr:
    return _function_of(call.this) if isinstance(call, exp.Filter | exp.IgnoreNulls | exp.RespectNulls) else call


def _depends_on_order(call: exp.Expr) -> bool:
    return function_name(_function_of(call)) in (*_FIRST, *_LAST, *_ALL, *_JOIN_TEXTS)


def _only_relation(select: exp.Expr) -> exp.Expr | None:
    """Return what a SELECT reads, unless it has a join, beneath which Spark removes sorts."""
    clause = select.args.get("from_")
    return clause.this if clause and not select.args.get("joins") else None


def _query_of(relation: exp.Expr) -> exp.Expr | None:
    if isinstance(relation, exp.Table):
        cte = defining_cte(relation)
        return cte.this if cte else None
    return relation.this if isinstance(relation, exp.Subquery) else None


def _may_be_sorted(node: exp.Expr | None, seen: set[int]) -> bool:
    if node is None or id(node) in seen:
        return False
    seen.add(id(node))
    if any(map(node.args.get, _SORTS)):
        return True
    if isinstance(node, exp.Union):
        return _may_be_sorted(node.this, seen) or _may_be_sorted(node.expression, seen)
    if isinstance(node, exp.Select):
        return not node.args.get("group") and _may_be_sorted(_only_relation(node), seen)
    return _may_be_sorted(_query_of(node), seen)


def _exposed_sort_keys(tree: exp.Query, select: exp.Select, relation: exp.Expr) -> list[exp.Ordered]:
    """Return the sort keys of the relation's query, which is made to select those that it does not."""
    query = _query_of(relation)
    order = (query.args.get("order") or query.args.get("sort")) if query else None
    if not isinstance(query, exp.Select) or order is None or relation.args.get("pivots"):
        raise NotUnderstood(RELIES_ON_ORDER)
    assert query.parent is not None
    if relation.alias_column_names or query.parent.alias_column_names:
        raise NotUnderstood(RELIES_ON_ORDER)
    for key in [ordered.this for ordered in order.expressions]:
        items = query.expressions[: int(key.unnest().name)] if key.unnest().is_int else []
        if render(key).upper() == "ALL" or any(map(is_star, items)):
            raise NotUnderstood(RELIES_ON_ORDER)
        if items:
            key.replace(exp.column(items[-1].alias, quoted=True) if items[-1].alias else items[-1].copy())
    readers = sum(defining_cte(table) is query.parent for table in tree.find_all(exp.Table))
    shows_all = any(map(is_star, select.expressions)) or has_inner_star(select.expressions) or readers > 1
    if select_sort_keys(query, order) and shows_all:
        raise NotUnderstood(RELIES_ON_ORDER)
    return list(order.expressions)


def _in_order(call: exp.Expr, keys: Sequence[exp.Ordered]) -> str:
    function, name = _function_of(call), function_name(_function_of(call))
    arguments = function.expressions if isinstance(function, exp.Anonymous) else []
    flags = [each for each in arguments[1:] if isinstance(each, exp.Boolean)]
    if name in _JOIN_TEXTS or len(arguments) != len(flags) + 1 or isinstance(arguments[0], exp.Distinct):
        raise NotUnderstood(RELIES_ON_ORDER)
    modified = arguments[0] if isinstance(arguments[0], exp.IgnoreNulls | exp.RespectNulls) else None
    value = render(modified.this if modified else arguments[0])
    skips_nulls = (name in _ALL and not call.find(exp.RespectNulls)) or call.find(exp.IgnoreNulls)
    conditions = [f"({render(call.expression.this)})"] if isinstance(call, exp.Filter) else []
    conditions += [f"({value}) IS NOT NULL"] if skips_nulls or any(flag.this for flag in flags) else []
    filter_ = f" FILTER (WHERE {' AND '.join(conditions)})" if conditions else ""

    # A struct sorts NULL first. The flag before each key puts it where the key wants it.
    descending = [bool(key.args.get("desc")) for key in keys]
    fields = []
    for number, (key, is_descending) in enumerate(zip(keys, descending, strict=True)):
        test = "isnotnull" if bool(key.args.get("nulls_first")) != is_descending else "isnull"
        fields.append(f"'key{number}', named_struct('place', {test}({render(key.this)}), 'key', {render(key.this)})")
    # This needs no list of the group's values.
    if name not in _ALL and len(set(descending)) == 1:
        pick = "max_by" if (name in _LAST) != descending[0] else "min_by"
        return f"{pick}({value}, named_struct({', '.join(fields)})){filter_}"

    one, other = "__lakeflow_one", "__lakeflow_other"
    branches = (
        f"WHEN {one}.key{number} {operator} {other}.key{number} THEN {-sign if is_descending else sign}"
        for number, is_descending in enumerate(descending)
        for operator, sign in (("<", -1), (">", 1))
    )
    rows = f"collect_list(named_struct({', '.join(fields)}, 'item', {value})){filter_}"
    sorted_rows = f"array_sort({rows}, ({one}, {other}) -> CASE {' '.join(branches)} ELSE 0 END)"
    values = f"transform({sorted_rows}, {one} -> {one}.item)"
    return values if name in _ALL else f"try_element_at({values}, {-1 if name in _LAST else 1})"
