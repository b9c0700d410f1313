"""Give a user's statement the same Python values on every transport.

Times are in the session's zone, so that a query can take them back as text. Spark turns into text the types that one
of the clients refuses or garbles.
"""

from dataclasses import replace
from datetime import datetime

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.transport import Result
from dbt.adapters.lakeflow.sql.effects import only_reads
from dbt.adapters.lakeflow.sql.quoting import literals, subquery
from dbt.adapters.lakeflow.sql.tokens import first_word, without_terminator

_CONVERSIONS = {
    "timestamp": "CAST({} AS timestamp_ntz)",
    "float": "CAST(CAST({} AS string) AS double)",
    "variant": "to_json({})",
    "interval": "CAST({} AS string)",
    "string collate": "CAST({} AS string COLLATE UTF8_BINARY)",
}


def portable_result(spark: Spark, sql: str, repeatable: bool) -> Result:
    """Run a user's statement, and return its result in values that are the same on every transport."""
    columns = _columns(spark, sql) if only_reads(sql) and first_word(sql) in ("select", "with", "") else []
    conversions = [_conversion(type_) for _, type_ in columns]
    if not any(conversions):
        return _in_session_zone(spark, spark.execute(sql, repeatable=repeatable))
    names = [f"c{number}" for number in range(len(columns))]
    items = ", ".join((conversion or "{}").format(name) for conversion, name in zip(conversions, names, strict=True))
    result = spark.execute(f"SELECT {items} FROM {subquery(without_terminator(sql))} AS result({', '.join(names)})")
    pairs = zip(columns, result.columns, conversions, strict=True)
    return Result([(name, own if converted else sent) for (name, own), (_, sent), converted in pairs], result.rows)


def _columns(spark: Spark, sql: str) -> list[tuple[str, str]]:
    """Return a query's column names and types, or none if Spark refuses it. Running it then gives the error."""
    try:
        return [(column.name, column.type) for column in spark.columns_of(without_terminator(sql))]
    except SparkError:
        return []


def _conversion(type_: str) -> str | None:
    return next((sql for name, sql in _CONVERSIONS.items() if f"{type_} ".startswith(f"{name} ")), None)


def _in_session_zone(spark: Spark, result: Result) -> Result:
    """Move a result's times into the session's zone.

    It is for a command such as DESCRIBE HISTORY, which cannot be a subquery.
    """
    zoned = [index for index, (_, type_) in enumerate(result.columns) if type_ == "timestamp" and result.is_in_utc]
    times = sorted({row[index].isoformat() for row in result.rows for index in zoned if row[index]})
    if not times:
        return result
    local = "convert_timezone('UTC', current_timezone(), CAST(utc AS timestamp_ntz))"
    found = spark.execute(f"SELECT utc, {local} FROM (SELECT explode(array({literals(times)})) AS utc)").rows
    by_utc = {datetime.fromisoformat(utc): time for utc, time in found}
    rows = [tuple(by_utc.get(value) if at in zoned else value for at, value in enumerate(row)) for row in result.rows]
    return replace(result, rows=rows, is_in_utc=False)
