"""DISTINCT, UNION, INTERSECT and EXCEPT, which all follow from how often each side holds each row."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.ivm.compile.planner import Planner, named_parts
from dbt.adapters.lakeflow.ivm.operators.aggregate import Groups
from dbt.adapters.lakeflow.ivm.operators.aggregate_columns import Count, Key, Part
from dbt.adapters.lakeflow.ivm.operators.select import Select, Star
from dbt.adapters.lakeflow.ivm.operators.union import UnionAll
from dbt.adapters.lakeflow.ivm.plan import Node, part_name
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood

_LEFT = "__lakeflow_left"


def distinct(node: Node, planner: Planner) -> Select:
    return _counted(node, len(planner.columns(node)), (), planner)


def intersect_or_except(operation: str, keeps_copies: bool, left: Node, right: Node, planner: Planner) -> Select:
    width = len(planner.columns(left))
    sides = UnionAll((Select.over(left, Star(), f"1 AS {_LEFT}"), Select.over(right, Star(), "CAST(NULL AS int)")))
    counted = _counted(sides, width, (_LEFT,), planner)
    on_left = part_name(width + 1)
    on_right = f"({part_name(width)} - {on_left})"
    if not keeps_copies:
        return counted.where(f"{on_left} > 0", f"{on_right} {'>' if operation == 'intersect' else '='} 0")
    copies = f"least({on_left}, {on_right})" if operation == "intersect" else f"{on_left} - {on_right}"
    repeated = f"LATERAL VIEW explode(array_repeat(0, CAST({copies} AS int))) copies AS __lakeflow_copy"
    return replace(counted, lateral_views=(repeated,))


def _counted(node: Node, width: int, flags: Sequence[str], planner: Planner) -> Select:
    """Return each distinct row of the first `width` columns.

    Its stage also counts all copies, and those in which each of the columns `flags` is not NULL.
    """
    columns = planner.columns(node)[:width]
    for column in columns:
        if " collate " in column.type:
            raise NotUnderstood(f"DISTINCT or a set operation over the collated column `{column.name}`")
    names = [f"__lakeflow_column_{index}" for index in range(width)]
    parts: list[Part] = [*map(Key, names), Count(), *map(Count, flags)]
    stage = planner.stage(Groups(Select.over(node, names=[*names, *flags]), tuple(parts)))
    return Select.over(stage, *named_parts(columns))
