"""How a Python model stands in SQL, so that every part of the adapter can treat it as a query.

A **step** is what the model's function does to rows between two stateful operators. It is written as a SELECT in
brackets, whose first item calls STEP. The client has Python compute it, and sends a temporary view in its place.
The other items are never evaluated: they only tell the planners where each column comes from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, literal, subquery
from dbt.adapters.lakeflow.sql.tokens import closing_bracket, tokenize, word, word_at

STEP = "__lakeflow_python"
# The number of the step that is a whole function, in a model that reads no stream.
WHOLE = -1
_ALIAS = "__lakeflow_rows"


@dataclass(frozen=True)
class Step:
    number: int
    # A query for its input, and one for each ref and source that it reads whole.
    rows: str
    tables: tuple[str, ...]


def step_query(
    code_hash: str,
    number: int,
    rows: str,
    tables: Sequence[str],
    origins: Mapping[str, str | None],
    dropped: Sequence[str] = (),
) -> str:
    """Return the SQL of a step over `rows`.

    `origins` has the columns that it renames, with their old names, and those that it computes, with None.
    """
    computed = f"{STEP}({literal(code_hash)})"
    items = [f"{identifier(old) if old else computed} AS {identifier(name)}" for name, old in origins.items()]
    star = f"* EXCEPT ({identifiers(dropped)})" if dropped else "*"
    # By a filter, the guard of a full refresh knows that a row may need a match in those tables.
    ending = " WHERE true" if tables else ""
    listed = ", ".join((_call(code_hash, number, tables), *items, star))
    return f"SELECT * FROM (SELECT {listed} FROM {subquery(rows)} AS {_ALIAS}{ending})"


def whole_query(code_hash: str, relations: Sequence[str], is_volatile: bool) -> str:
    """Return the SQL of a function that reads no stream. One that `is_volatile` calls an unknown function there."""
    unknown = f", {STEP}_volatile()" if is_volatile else ""
    return f"SELECT * FROM (SELECT {_call(code_hash, WHOLE, relations)}{unknown}, * FROM range(1))"


def last_step(sql: str) -> tuple[Step, int, int] | None:
    """Find the last step in a statement, which has no other inside it. Return it with the bounds of its text."""
    tokens = tokenize(sql) if STEP in sql else []
    calls = (
        at for at in reversed(range(len(tokens))) if word(tokens[at]) == STEP and word_at(tokens, at - 1) == "select"
    )
    if (call := next(calls, None)) is None:
        return None
    call_end, end = closing_bracket(tokens, call + 1), closing_bracket(tokens, call - 2)
    assert call_end is not None and end is not None
    tables, index = [], call + 2
    while index < call_end:
        if word(tokens[index]) == "(" and (closing := closing_bracket(tokens, index)):
            tables.append(sql[tokens[index].end + 1 : tokens[closing].start])
            index = closing
        index += 1
    start = next(at for at in range(call_end, end) if word(tokens[at]) == "from")
    rows = f"SELECT * {sql[tokens[start].start : tokens[end].start]}"
    step = Step(int(tokens[call + 4].text), rows, tuple(tables))
    return step, tokens[call - 2].end + 1, tokens[end].start


def _call(code_hash: str, number: int, relations: Sequence[str]) -> str:
    tables = "".join(f", (SELECT * FROM {relation})" for relation in relations)
    return f"{STEP}({literal(code_hash)}, {literal(str(number))}{tables})"
