"""Parse a query with sqlglot, and write its parts back, without letting sqlglot change their meaning."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from dbt.adapters.lakeflow.sql.masks import CALL, unmasked, with_masks
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.round_trip import first_difference
from dbt.adapters.lakeflow.sql.tokens import (
    DIALECT,
    Edit,
    names_in,
    splice,
    tokenize,
    word,
)

logging.getLogger("sqlglot").setLevel(logging.ERROR)


class NotUnderstood(Exception):
    """The query uses something that the adapter cannot reason about; the message names it."""


@dataclass(frozen=True)
class Query:
    """A parsed query, and the masked text (see masks.py) that its positions refer to."""

    tree: exp.Query
    masked_text: str

    @cached_property
    def exact_tree(self) -> exp.Query:
        """The tree, for generating SQL from. Raises unless it gives back what the user wrote."""
        # In brackets, as a part of it would be. Otherwise sqlglot moves inner CTEs to the top.
        rendered = _written(exp.Paren(this=self.tree.copy()))[1:-1]
        if (near := first_difference(self.tree, self.masked_text, rendered)) is not None:
            raise NotUnderstood(f"syntax that the adapter's SQL parser would change, near `{unmasked(near)[:60]}`")
        return self.tree

    def tables(self) -> list[exp.Table]:
        """Return every reference to a stored table or view."""
        return [t for t in self.tree.find_all(exp.Table) if table_name(t) and defining_cte(t) is None]

    @property
    def hinted_names(self) -> set[str]:
        return {
            name for hint in self.tree.find_all(exp.Hint) for each in hint.expressions for name in names_in(each.name)
        }

    @property
    def selects_a_subquery(self) -> bool:
        return any(item.find(exp.Select) for select in self.tree.find_all(exp.Select) for item in select.expressions)

    def rewrite_tables(self, replacement: Callable[[exp.Table], str | None]) -> str:
        """Return the original text, with a table's name replaced wherever `replacement` gives one."""
        edits = [
            Edit(table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1, text)
            for table in self.tables()
            if (text := replacement(table)) is not None
        ]
        return unmasked(splice(self.masked_text, edits))


def parse(sql: str) -> Query:
    tokens = tokenize(sql)
    # sqlglot drops parts of the pipe syntax.
    if any(word(token) == "|>" for token in tokens):
        raise NotUnderstood("the pipe syntax")
    masked = with_masks(sql, tokens)
    try:
        tree = sqlglot.parse_one(masked, read=DIALECT)
    except (SqlglotError, RecursionError) as error:
        if isinstance(error.__cause__ or error, RecursionError):
            raise NotUnderstood("brackets that are nested too deeply") from None
        places = [unmasked(each["highlight"] or "") for each in getattr(error, "errors", ())]
        near = f", near `{places[0][:40]}`" if places and places[0] else ""
        raise NotUnderstood(f"syntax that the adapter's SQL parser does not know{near}") from error
    if not isinstance(tree, exp.Query):
        raise NotUnderstood("a statement that is not a SELECT")
    # The names in a hint would pass for tables and columns.
    for hint in [*tree.find_all(exp.Hint)]:
        texts = (each if isinstance(each, str) else each.sql(DIALECT) for each in hint.expressions)
        hint.set("expressions", [exp.Var(this=text) for text in texts])
    # sqlglot would write a subquery around a pivot that has an alias. So that follows it as text.
    for pivot in [each for each in tree.find_all(exp.Pivot) if each.alias and each.parent]:
        alias = exp.Var(this=f" AS {pivot.args.pop('alias').sql(DIALECT)}")
        assert pivot.parent is not None and pivot.index is not None
        pivot.parent.set(pivot.arg_key or "", [pivot, alias], pivot.index)
    return Query(tree, masked)


def render(node: exp.Expr) -> str:
    """Write a node back as Spark SQL, without masks."""
    return unmasked(_written(node))


def _written(node: exp.Expr) -> str:
    try:
        return node.sql(DIALECT, comments=False, normalize_functions=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise NotUnderstood("syntax that the adapter's SQL parser cannot write back") from error


def function_name(node: exp.Expr) -> str:
    """Return the lower-case name of the function that this node calls, or an empty string if it is no call."""
    if isinstance(node, exp.Anonymous):
        return node.name.removeprefix(CALL).lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else ""


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """Split a condition at its ANDs."""
    # Brackets around a Var belong to the text that it stands for.
    while isinstance(condition, exp.Paren) and not isinstance(condition.this, exp.Var):
        condition = condition.this
    if isinstance(condition, exp.And):
        return [part for operand in condition.flatten(unnest=False) for part in conjuncts(operand)]
    return [] if condition is None else [condition]


def table_name(table: exp.Table) -> TableName | None:
    """Return the name of a table reference, or None for a table function."""
    if not all(isinstance(part, exp.Identifier) for part in table.parts) or not table.parts:
        return None
    return TableName.of(*(part.name for part in table.parts))


def defining_cte(table: exp.Table) -> exp.CTE | None:
    """Return the CTE that a table reference names, or None."""
    if table.db:
        return None
    child: exp.Expr = table
    while (parent := child.parent) is not None:
        visible: Sequence[exp.CTE] = []
        if isinstance(parent, exp.With):
            # A CTE sees those before it, and itself only under RECURSIVE.
            visible = parent.expressions[: (child.index or 0) + parent.recursive]
        elif isinstance(parent, exp.Query) and not isinstance(child, exp.With):
            visible = parent.ctes
        for cte in visible:
            if cte.alias.lower() == table.name.lower():
                return cte
        child = parent
    return None
