"""Subqueries and the clock: values inside a block's expressions that can change while its rows do not.

Each is cut out of the block's text and leaves a token, which is filled in with its old or its new value.

Only the old rows that a parameter's change affects are computed again.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.operators.row_values import RowValue, value_around
from dbt.adapters.lakeflow.ivm.plan import Changes, Reads, any_of
from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import render

# Replaces a block's tokens with their old values, or with their new ones.
Fill = Callable[[str, bool], str]


class Parameter(Protocol):
    """A subquery or a time function in a block's expressions."""

    @property
    def tables(self) -> frozenset[TableName]: ...

    def value(self, reads: Reads, old: bool) -> str: ...

    def affected(self, use: "Use", reads: Reads, fill: Fill) -> Changes:
        """Return a condition that is true for at least those rows of the block that this change affects."""


@dataclass(frozen=True)
class Use:
    """One place where a block has a parameter."""

    token: str
    parameter: Parameter
    # The token with the brackets, EXISTS or IN around it.
    expression: str
    # What IN looks for.
    operands: tuple[str, ...] = ()
    # The conjunct of the WHERE clause that contains it, or the true-or-false column that does, if any.
    conjunct: str | None = None
    # False where it is evaluated on other rows than the WHERE clause sees, as in the condition of an outer join.
    evaluated_per_row: bool = True
    # Of the clock outside a filter: the value that it goes into.
    value: RowValue | None = None


def uses_in(
    expressions: Iterable[exp.Expr],
    parameters: Mapping[str, Parameter],
    *,
    conjuncts: bool = False,
    evaluated_per_row: bool = True,
) -> tuple[Use, ...]:
    """Find the parameters' tokens in these expressions. With `conjuncts`, each expression is a filter."""
    uses = []
    for expression in expressions:
        for token in expression.find_all(exp.Var):
            if token.name not in parameters:
                continue
            holder = holder_of(token)
            sought = holder.this if isinstance(holder, exp.In) else None
            operands = [] if sought is None else sought.expressions if isinstance(sought, exp.Tuple) else [sought]
            uses.append(
                Use(
                    token.name,
                    parameters[token.name],
                    render(holder),
                    tuple(map(render, operands)),
                    render(expression.unalias()) if conjuncts or _is_rule_result(expression) else None,
                    evaluated_per_row and not holder.find(exp.Window),
                    value_around(token) if token.name in TIME_FUNCTIONS and not conjuncts else None,
                )
            )
    return tuple(uses)


def _is_rule_result(item: exp.Expr) -> bool:
    """Return whether a select item has the shape of a rule's result: a CASE that gives only true or false."""
    case = item.this if isinstance(item, exp.Alias) else None
    if not isinstance(case, exp.Case) or case.find(exp.Window):
        return False
    results = [case.args.get("default"), *(branch.args["true"] for branch in case.args["ifs"])]
    return all(isinstance(result, exp.Boolean) for result in results)


def holder_of(token: exp.Expr) -> exp.Expr:
    """Return the brackets, EXISTS or IN around a token, or else the token itself."""
    parent = token.parent
    if not isinstance(parent, exp.Paren | exp.Exists):
        return token
    return parent.parent if isinstance(parent.parent, exp.In) and parent.arg_key == "query" else parent


def result_changes(conjunct: str, fill: Fill) -> str:
    """Return a condition for the rows that pass a filter under only one of the old and the new parameters."""
    return f"coalesce({fill(conjunct, False)}, false) <> coalesce({fill(conjunct, True)}, false)"


def skippable_result_changes(conjunct: str, fill: Fill) -> str:
    """Return the condition of `result_changes` in a longer form, by which Delta can skip files."""
    new, old = f"({fill(conjunct, False)})", f"({fill(conjunct, True)})"
    return any_of(f"{holds} AND (NOT {fails} OR {fails} IS NULL)" for holds, fails in ((new, old), (old, new)))
