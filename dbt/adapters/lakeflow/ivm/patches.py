"""A large stage as two tables: a base that stays, and a patch with all the rows of the keys that have changed since.

A key that is in the patch hides the base's rows of that key. Its rows stay there with the weight GONE once they have
left, so that the base's do not come back.
"""

from collections.abc import Sequence

from dbt.adapters.lakeflow.ivm.plan import WEIGHT, part_names

GONE = -2
# The weights of a stage's rows after its last change, of those before it, and of that change.
NEW, OLD, CHANGED = "(0, 1)", "(0, -1)", "(-1, 1)"
_IS_FRESH, _IS_TOUCHED = "__lakeflow_fresh", "__lakeflow_touched"


def rows_of(table: str, weights: str) -> str:
    return f"SELECT * EXCEPT ({WEIGHT}) FROM {table} WHERE {WEIGHT} IN {weights}"


def patched_rows(base: str, patch: str, keys: Sequence[str], weights: str) -> str:
    """Return a query for the NEW or the OLD rows of a patched stage."""
    same = " AND ".join(f"base.{key} <=> patch.{key}" for key in keys)
    return f"""{rows_of(patch, weights)}
UNION ALL
SELECT * FROM ({rows_of(base, NEW)}) AS base LEFT ANTI JOIN {patch} AS patch ON {same}"""


def next_patch(fresh: str, patch: str, keys: Sequence[str], width: int) -> str:
    """Return the patch that follows, given the weighted rows of the keys that a change has touched."""
    parts = ", ".join(part_names(width))
    return f"""SELECT {parts}, {WEIGHT}
FROM (
  SELECT *, max({_IS_FRESH}) OVER (PARTITION BY {", ".join(keys)}) AS {_IS_TOUCHED}
  FROM (
    SELECT *, true FROM ({fresh}) AS fresh
    UNION ALL
    SELECT {parts}, if({WEIGHT} >= 0, 0, {GONE}), false FROM {patch}
  ) AS together({parts}, {WEIGHT}, {_IS_FRESH})
) AS marked
WHERE {_IS_FRESH} = {_IS_TOUCHED}"""
