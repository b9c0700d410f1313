"""Rewrite a flow so that each row of its result says which file it came from."""

from functools import lru_cache

from sqlglot import exp

from dbt.adapters.lakeflow.checkpoint.outbox import FILE
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.python_steps import STEP
from dbt.adapters.lakeflow.sql.extensions.watermarks import without_watermark_aliases
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, defining_cte, function_name, parse, render
from dbt.adapters.lakeflow.streaming.compile.plan import FORM
from dbt.adapters.lakeflow.streaming.compile.refusals import is_aggregate


@lru_cache(maxsize=1024)
def carrying_file(sql: str, number: int) -> str | None:
    """Return the flow with FILE passed from its form of this number to its result, and with a name for each form.

    Return None if one more column could change the result, or if a row of that may stem from several files.
    """
    # Python's steps pass on only the columns that the user has named.
    if STEP in sql:
        return None
    names = {form: f"SELECT * FROM {FORM}{each}" for each, form in enumerate(find_forms(sql))}
    try:
        tree = parse(without_watermark_aliases(replace_forms(sql, names))).exact_tree
        node: exp.Expr = next(table for table in tree.find_all(exp.Table) if table.name == f"{FORM}{number}")
        while node is not tree:
            node = _reader_of(node, tree)
        return render(tree)
    except NotUnderstood:
        return None


def _reader_of(node: exp.Expr, tree: exp.Expr) -> exp.Expr:
    """Return what takes the rows of a node that has FILE, after making that pass it on."""
    parent = node.parent
    if parent is None or node.alias_column_names or node.args.get("pivots") or _has_bracketed_joins(node):
        raise NotUnderstood("a relation whose columns are counted")
    if isinstance(node, exp.CTE):
        readers = [table for table in tree.find_all(exp.Table) if defining_cte(table) is node]
        if len(readers) == 1:
            return readers[0]
    elif isinstance(parent, exp.Subquery | exp.CTE):
        return parent
    elif isinstance(parent, exp.From | exp.Join) and isinstance(parent.parent, exp.Select):
        _pass_on(parent.parent, node.alias_or_name.lower())
        return parent.parent
    raise NotUnderstood("a relation that is not read row by row")


def _has_bracketed_joins(node: exp.Expr) -> bool:
    return not isinstance(node, exp.Select) and bool(node.args.get("joins"))


def _pass_on(select: exp.Select, alias: str) -> None:
    items = [item.this if isinstance(item, exp.Column) else item for item in select.expressions]
    for star in select.find_all(exp.Star):
        is_item = any(star is item for item in items)
        if star.parent_select is select and not is_item and function_name(star.parent or star) != "count":
            raise NotUnderstood("a `*` inside an expression")
    is_filtered_by = any(
        join.kind in ("SEMI", "ANTI") and join.alias_or_name.lower() == alias for join in select.args.get("joins") or ()
    )
    if select.args.get("distinct") or select.args.get("pivots") or is_aggregate(select) or is_filtered_by:
        raise NotUnderstood("rows that stand for several")
    stars = [item for item in select.expressions if item.is_star and item.text("table").lower() in ("", alias)]
    if not stars:
        select.append("expressions", exp.column(FILE))
