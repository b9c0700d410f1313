"""Which columns of its tables a query has no use for, though a `*` may take them part of the way."""

from collections.abc import Collection

from sqlglot import exp

from dbt.adapters.lakeflow.sql.functions import counts_rows
from dbt.adapters.lakeflow.sql.parsing import render
from dbt.adapters.lakeflow.sql.tokens import names_in


def names_that_matter(sql: str, tree: exp.Expr, outputs: Collection[str]) -> set[str] | None:
    """Return, in lower case, the names of all the columns that can bear on the result, or None if any can.

    A `*` keeps a column's name. So one that the text never names matters only if it reaches the `outputs`, or if
    something takes columns by their places, or all at once.
    """
    has_column_aliases = any(alias.columns for alias in tree.find_all(exp.TableAlias))
    if has_column_aliases or tree.find(exp.Pivot) or any(join.method for join in tree.find_all(exp.Join)):
        return None
    if not all(map(_only_passes_on, tree.find_all(exp.Star))):
        return None
    return names_in(sql) | {name.lower() for name in outputs}


def _only_passes_on(star: exp.Star) -> bool:
    if counts_rows(star):
        return True
    item = star.parent if isinstance(star.parent, exp.Column) else star
    select = item.parent
    if not isinstance(select, exp.Select) or select.args.get("distinct") or select.args.get("group"):
        return False
    query: exp.Expr = select
    while not _sorts_by_place(query) and isinstance(query.parent, exp.Subquery):
        query = query.parent
    is_relation = query.parent is None or isinstance(query.parent, exp.From | exp.Join | exp.CTE | exp.Exists)
    return is_relation and not _sorts_by_place(query)


def _sorts_by_place(query: exp.Expr) -> bool:
    clauses = filter(None, map(query.args.get, ("order", "sort")))
    keys = (ordered.this for clause in clauses for ordered in clause.expressions)
    return any(key.unnest().is_int or render(key).upper() == "ALL" for key in keys)
