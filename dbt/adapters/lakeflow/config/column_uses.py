"""The columns of a table by which another model filters or joins it.

It goes by that model's source, as dbt compiles a model only when its turn comes. A wrong guess costs speed, not rows.
"""

from collections.abc import Iterator
from contextlib import suppress

from jinja2 import Environment, TemplateError, nodes
from sqlglot import exp

from dbt.adapters.lakeflow.config.layout import Use
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases, without_watermark_aliases
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, defining_cte, parse

# A filter skips files by itself. A join or a key does so only where the adapter adds bounds to it.
FILTER, KEY, JOIN = 3, 2, 1
_READ = "__lakeflow_read"
_COMPARISONS = (exp.EQ, exp.NullSafeEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Is)


def uses_in(source: str, model: str, reader: str) -> set[Use]:
    """Return the columns of `model` that the model `reader` filters or joins by, given the reader's Jinja `source`."""
    with suppress(NotUnderstood, ConfigError, TemplateError):
        sql = without_watermark_aliases(
            with_watermark_aliases(
                "".join(_without_jinja(Environment(extensions=["jinja2.ext.do"]).parse(source), model))
            )
        )
        # A stream reads only new files anyway.
        tree = parse(replace_forms(sql, dict.fromkeys(find_forms(sql), "SELECT 1"))).tree
        shared = (
            (join.parent_select, name) for join in tree.find_all(exp.Join) for name in join.args.get("using") or ()
        )
        joined = {found for select, name in shared if select and (found := _origin(select, "", name.name))}
        compared = {use for comparison in tree.find_all(*_COMPARISONS) for use in _uses(comparison, reader)}
        return compared | {Use(name, JOIN, f"joined in {reader}") for name in joined}
    return set()


def _without_jinja(node: nodes.Node, model: str) -> Iterator[str]:
    """Yield the SQL of a template, with the first branch of each condition, and each loop once."""
    if isinstance(node, nodes.Template | nodes.If | nodes.For):
        for inner in node.body:
            yield from _without_jinja(inner, model)
    if not isinstance(node, nodes.Output):
        return
    for part in node.nodes:
        called = getattr(part.node if isinstance(part, nodes.Call) else part, "name", None)
        if isinstance(part, nodes.TemplateData):
            yield part.data
        elif called == "ref" and nodes.Const(model) in part.find_all(nodes.Const):
            yield _READ
        elif called != "config":
            yield "__lakeflow_other" if called in ("ref", "source", "this") else "0"


def _uses(comparison: exp.Expr, reader: str) -> Iterator[Use]:
    select = comparison.parent_select
    if select is None or not isinstance(
        comparison.find_ancestor(exp.Where, exp.Join, exp.Select), exp.Where | exp.Join
    ):
        return
    sides = [side for side in (comparison.this, comparison.expression) if isinstance(side, exp.Expr)]
    for side in sides:
        if isinstance(side, exp.Column) and (name := _origin(select, side.table, side.name)):
            joins = any(c.parent_select is select for o in sides if o is not side for c in o.find_all(exp.Column))
            yield Use(name, JOIN, f"joined in {reader}") if joins else Use(name, FILTER, f"filtered in {reader}")


def _origin(select: exp.Select, qualifier: str, name: str) -> str | None:
    """Return the table's column that this one may be, through CTEs and subqueries that pass it on."""
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    for relation in (clause.this for clause in clauses if clause):
        if qualifier and relation.alias_or_name.lower() != qualifier.lower():
            continue
        if isinstance(relation, exp.Table) and relation.name == _READ:
            return name.lower()
        inner = defining_cte(relation) if isinstance(relation, exp.Table) else relation
        if inner is None or not isinstance(inner.this, exp.Select) or relation.find_ancestor(exp.CTE) is inner:
            continue
        for item in inner.this.expressions:
            value = item.unalias()
            is_it = item.is_star or (item.alias_or_name.lower() == name.lower() and isinstance(value, exp.Column))
            if is_it and (found := _origin(inner.this, value.text("table"), name if item.is_star else value.name)):
                return found
    return None
