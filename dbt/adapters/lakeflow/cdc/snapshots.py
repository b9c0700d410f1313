"""Turn whole snapshots into the events that lead from each to the next."""

from dbt.adapters.lakeflow.cdc.events import DELETE, EVENT_KIND, SEQUENCE, UPSERT, EventShape
from dbt.adapters.lakeflow.sql.quoting import row_as_json

_ACCEPTED = "__lakeflow_accepted"
_FOLLOWING = "__lakeflow_following"


def differences(shape: EventShape, accepted: str, refused: str | None, current: str | None, version: str | None) -> str:
    """Return a query for the upserts and deletes that lead from each snapshot to the next.

    `current` is the table before them, and `version` that of a single snapshot, which may be empty. A row that a rule
    refused leaves its key as it was: it is not missing.
    """
    parts = [f"SELECT *, true AS {_ACCEPTED} FROM ({accepted})"]
    if refused:
        parts.append(f"SELECT *, false FROM ({refused}) WHERE {SEQUENCE} IS NOT NULL")
    new = "\nUNION ALL\n".join(parts)
    # One row for each version.
    points = f"SELECT {version} AS {SEQUENCE}" if version else f"SELECT DISTINCT {SEQUENCE} FROM ({accepted})"
    if current:
        # NULL comes before every version.
        points += "\nUNION ALL SELECT NULL"
        new += f"\nUNION ALL\nSELECT NULL, {EVENT_KIND}, {shape.columns}, true FROM ({current})"
    in_order = f"OVER (PARTITION BY {shape.keys} ORDER BY {SEQUENCE}, {_ACCEPTED})"
    same = [f"{value} <=> lag({value}) {in_order}" for value in (_ACCEPTED, *shape.compared(shape.values))]
    unchanged = " AND ".join((f"lag({_FOLLOWING}) {in_order} <=> {SEQUENCE}", *same))
    return f"""SELECT if(__lakeflow_event = {DELETE}, {_FOLLOWING}, {SEQUENCE}) AS {SEQUENCE},
  __lakeflow_event AS {EVENT_KIND}, {shape.columns}
FROM (
  SELECT /*+ BROADCAST(moments) */ rows.*, {_FOLLOWING},
    {_ACCEPTED} AND {SEQUENCE} IS NOT NULL AND NOT ({unchanged}) AS __lakeflow_differs,
    {_FOLLOWING} IS NOT NULL AND (lead({SEQUENCE}) {in_order} <= {_FOLLOWING}) IS NOT TRUE AS __lakeflow_vanishes
  FROM ({new}) AS rows
  JOIN (
    SELECT {SEQUENCE} AS __lakeflow_moment, lead({SEQUENCE}) OVER (ORDER BY {SEQUENCE}) AS {_FOLLOWING} FROM ({points})
  ) AS moments ON __lakeflow_moment <=> {SEQUENCE}
)
LATERAL VIEW explode(array(if(__lakeflow_differs, {UPSERT}, NULL), if(__lakeflow_vanishes, {DELETE}, NULL)))
  AS __lakeflow_event
WHERE __lakeflow_event IS NOT NULL"""


def repeated_key_query(shape: EventShape, rows: str) -> str:
    """Return a query for a key that a version has more than once, that version, and the count. It may give no row."""
    return f"""SELECT {row_as_json(shape.keys, 500)},
  CAST({SEQUENCE} AS string), count(*)
FROM ({rows}) GROUP BY {shape.keys}, {SEQUENCE} HAVING count(*) > 1 ORDER BY 2, 1 LIMIT 1"""
