"""What waits in a model's quarantine."""

import json
from typing import Any

from dbt.adapters.lakeflow.checkpoint.quarantine import FAILED_EXPECTATIONS, QUARANTINE_COLUMNS
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.expectations.casts import as_text
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName

_SHOWN_COLUMNS = 40
_SHOWN_CHARACTERS = 200


def read_quarantine(spark: Spark, table: TableName, sample_rows: int) -> dict[str, Any]:
    """Summarise a quarantine.

    One that cannot be read gives its error, so that the rest of the page is still written.
    """
    try:
        return {"table": str(table), **_read(spark, table, sample_rows)}
    except SparkError as error:
        return {"table": str(table), "error": error.summary, "waiting": 0}


def _read(spark: Spark, table: TableName, sample_rows: int) -> dict[str, Any]:
    groups = spark.execute(
        f"SELECT to_json(coalesce({FAILED_EXPECTATIONS}, array())), count(*), unix_millis(min(_quarantined_at)) "
        f"FROM {table.sql} GROUP BY 1"
    ).rows
    by_rule: dict[str, int] = {}
    for names, count, _ in groups:
        by_rule |= {name: by_rule.get(name, 0) + count for name in json.loads(names)}
    oldest = min((since for _, _, since in groups if since is not None), default=None)
    facts = {"waiting": sum(count for _, count, _ in groups), "by_rule": by_rule, "oldest": oldest}
    if not (groups and sample_rows):
        return facts
    columns = [c for c in spark.columns_of(f"SELECT * FROM {table.sql}") if c.name not in QUARANTINE_COLUMNS]
    shown = columns[:_SHOWN_COLUMNS]
    values = ", ".join(f"left({as_text(column)}, {_SHOWN_CHARACTERS})" for column in shown)
    rows = spark.execute(
        f"SELECT unix_millis(_quarantined_at), array_join({FAILED_EXPECTATIONS}, ', '), {values} FROM {table.sql} "
        f"ORDER BY _quarantined_at DESC LIMIT {sample_rows}"
    ).rows
    return facts | {"columns": [c.name for c in shown], "more_columns": len(columns) - len(shown), "rows": rows}
