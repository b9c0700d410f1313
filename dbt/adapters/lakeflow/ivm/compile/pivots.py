"""PIVOT and UNPIVOT. Their clauses stay as written, as Spark has rules of its own for a cell with no rows."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import has_parameter
from dbt.adapters.lakeflow.ivm.compile.planner import Planner, types_of
from dbt.adapters.lakeflow.ivm.operators.join import Input
from dbt.adapters.lakeflow.ivm.operators.select import Select, Star
from dbt.adapters.lakeflow.ivm.operators.unpivot import Unpivot
from dbt.adapters.lakeflow.ivm.operators.window import Partitions
from dbt.adapters.lakeflow.ivm.plan import Node
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, render
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.tokens import tokenize


def pivoted(relation: Input, clauses: Sequence[exp.Expr], planner: Planner) -> Input:
    """Return a relation after its PIVOT and UNPIVOT clauses, each of which an alias may follow."""
    for clause in clauses:
        text = render(clause).strip()
        if isinstance(clause, exp.Var):
            relation = replace(relation, alias=tokenize(text)[1].text)
        elif has_parameter(clause):
            raise NotUnderstood("a subquery or the clock in PIVOT or UNPIVOT")
        elif clause.args.get("unpivot"):
            relation = Input(Unpivot(relation, text), relation.alias)
        else:
            cells = len(clause.expressions) * len(clause.args["fields"][0].expressions)
            relation = Input(_pivot(relation, text, cells, planner), relation.alias)
    return relation


def _pivot(relation: Input, clause: str, cells: int, planner: Planner) -> Node:
    """Store a pivot by the columns that it groups by, which are all those before its `cells` new ones."""
    rows, pivot = Select((Star(),), (relation,)), f"AS {identifier(relation.alias)} {clause}"
    columns = planner.describe(f"SELECT * FROM ({rows.rows(planner.reads)}) {pivot}")
    keys = tuple((column.sql, index) for index, column in enumerate(columns[:-cells]))
    description = "recomputes the pivot's rows that changed" if keys else "pivots the stage before it again"
    rows = rows if keys else Select.over(planner.maintained(rows))
    stored = Partitions(rows, types_of(columns), keys, "generic_aggregate", description, pivot=pivot)
    return planner.named_stage(stored, columns)
