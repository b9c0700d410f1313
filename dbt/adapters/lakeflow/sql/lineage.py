"""Which columns of a query's files reach its result with nothing but renames on the way."""

from contextlib import suppress
from functools import cached_property

from sqlglot import exp

from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases, without_watermark_aliases
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, defining_cte, parse

_FILES = "__lakeflow_files"


class Lineage:
    """Traces the columns of a query's result back to those of its files."""

    def __init__(self, sql: str) -> None:
        self._sql = sql

    def origins(self, name: str) -> set[str]:
        """Return the lower-case names that a column of the result has in the files.

        If the query is not understood, the column is taken to keep its name.
        """
        return {name.lower()} if self._tree is None else _in_query(self._tree, name.lower())

    def uses(self, name: str) -> int:
        """Count how often the query names a column."""
        return sum(column.name.lower() == name for column in self._tree.find_all(exp.Column)) if self._tree else 0

    @cached_property
    def _tree(self) -> exp.Expr | None:
        sql = without_watermark_aliases(with_watermark_aliases(self._sql))
        tables = {form: _FILES if isinstance(form.source, FileCall) else "other" for form in find_forms(sql)}
        with suppress(NotUnderstood):
            return parse(replace_forms(sql, {form: f"SELECT * FROM {name}" for form, name in tables.items()})).tree
        return None


def _in_query(query: exp.Expr, name: str) -> set[str]:
    if isinstance(query, exp.SetOperation):
        # The other branch gives its column by position, or under the same name if a star hides that.
        names = [item.alias_or_name.lower() for item in query.selects]
        others = query.expression.selects
        is_placed = name in names and not any(item.is_star for item in (*query.selects, *others))
        other = others[names.index(name)] if is_placed and len(others) == len(names) else None
        select = other.parent_select if other else None
        placed = _in_item(select, other) if select and other else _in_query(query.expression, name)
        return _in_query(query.this, name) | placed
    if not isinstance(query, exp.Select):
        return _in_relation(query, name)
    if named := [item for item in query.expressions if item.alias_or_name.lower() == name]:
        return _in_item(query, named[0])
    stars = [item for item in query.expressions if item.is_star]
    return set().union(*(_in_sources(query, star.text("table"), name) for star in stars))


def _in_item(select: exp.Select, item: exp.Expr) -> set[str]:
    value = item.unalias().unnest()
    return _in_sources(select, value.table, value.name.lower()) if isinstance(value, exp.Column) else set()


def _in_sources(select: exp.Select, qualifier: str, name: str) -> set[str]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    relations = [clause.this for clause in clauses if clause]
    named = [each for each in relations if not qualifier or each.alias_or_name.lower() == qualifier.lower()]
    return set().union(*(_in_relation(relation, name) for relation in named))


def _in_relation(relation: exp.Expr, name: str) -> set[str]:
    if isinstance(relation, exp.Subquery):
        return _in_query(relation.this, name)
    if not isinstance(relation, exp.Table):
        return set()
    if relation.name == _FILES:
        return {name}
    cte = defining_cte(relation)
    return _in_query(cte.this, name) if cte and relation.find_ancestor(exp.CTE) is not cte else set()
