"""Compare a table with its query. Where a LIMIT cuts through a tie, any of the tied rows will do."""

from collections.abc import Sequence

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.limit import is_limited, select_sort_keys
from dbt.adapters.lakeflow.ivm.identity import distinct_values, nearly_same_rows
from dbt.adapters.lakeflow.ivm.plan import part_names
from dbt.adapters.lakeflow.sql.functions import is_arbitrary
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import function_name, render
from dbt.adapters.lakeflow.sql.quoting import identifiers, row_as_json, subquery

# How many copies of a row the table has, must have and may have.
_HAS, _MUST, _MAY = "__lakeflow_has", "__lakeflow_must", "__lakeflow_may"
_DEPEND_ON_TIES = ("row_number", "ntile", "lag", "lead", "nth_value")


def all_required(query: str, width: int) -> str:
    """Return the query's rows, each flagged as one that the table must have."""
    return f"SELECT *, 1 AS {_MUST} FROM {subquery(query)} AS result({', '.join(part_names(width))})"


def candidates(tree: exp.Query, columns: Sequence[Column]) -> str:
    """Return the rows that a query with LIMIT may give, flagged as in `all_required` if it must give them."""
    query = tree.copy()
    order, limit, offset = (query.args.pop(clause, None) for clause in ("order", "limit", "offset"))
    hidden = select_sort_keys(query, order) if order and isinstance(query, exp.Select) else ()
    if order:
        for key in [ordered.this for ordered in order.expressions]:
            if isinstance(key, exp.Literal) and key.is_int:
                key.replace(exp.column(columns[int(key.name) - 1].name, quoted=True))
    names = identifiers(column.name for column in columns)
    by = render(order).strip() if order else "ORDER BY 0 = 0"
    by = f"ORDER BY {names}" if by.upper() == "ORDER BY ALL" else by
    skipped = f"({render(offset.expression)})" if offset else "0"
    last = f"{skipped} + ({render(limit.expression)})" if limit else "last_place"
    placed = f"""SELECT {names}, rank() OVER ({by}), count(*) OVER ({by} RANGE UNBOUNDED PRECEDING)
FROM {subquery(render(query))} AS candidates({", ".join([names, *hidden])})"""
    parts = ", ".join(part_names(len(columns)))
    return f"""SELECT {parts}, if(first_place > {skipped} AND last_place <= {last}, 1, 0) AS {_MUST}
FROM ({placed}) AS placed({parts}, first_place, last_place)
WHERE last_place > {skipped} AND first_place <= {last}"""


def differences(stored: str, expected: str, columns: Sequence[Column]) -> str:
    """Return a query for how many rows the table lacks, how many it should not have, and an example of each."""
    names = identifiers(column.name for column in columns)
    items, groups = distinct_values(columns)
    example = row_as_json(names, 500)
    near = nearly_same_rows(columns, "one", "other")
    return f"""WITH counted AS (
  SELECT {items}, sum({_HAS}) AS {_HAS}, sum({_MUST}) AS {_MUST}, sum({_MAY}) AS {_MAY}
  FROM (SELECT *, 1, 0, 0 FROM ({stored}) UNION ALL SELECT * EXCEPT ({_MUST}), 0, {_MUST}, 1 FROM ({expected}))
    AS together({names}, {_HAS}, {_MUST}, {_MAY})
  GROUP BY {groups}
)
SELECT * FROM (
  SELECT coalesce(sum({_MUST} - {_HAS}), 0), min({example}) FROM (SELECT * FROM counted WHERE {_MUST} > {_HAS}) AS one
  LEFT ANTI JOIN (SELECT * FROM counted WHERE {_HAS} > {_MUST}) AS other ON {near}
) CROSS JOIN (
  SELECT coalesce(sum({_HAS} - {_MAY}), 0), min({example}) FROM (SELECT * FROM counted WHERE {_HAS} > {_MAY}) AS one
  LEFT ANTI JOIN (SELECT * FROM counted WHERE {_MAY} > {_HAS}) AS other ON {near}
)"""


def open_choice(tree: exp.Query) -> str | None:
    """Name a construct by which two correct results can differ and that the comparison does not allow for."""
    for node in tree.walk():
        if is_arbitrary(node) or function_name(node) in _DEPEND_ON_TIES:
            return f"{function_name(node)}()"
        if node is not tree and isinstance(node, exp.Query) and is_limited(node):
            return "a LIMIT in a subquery"
    return None
