"""What every way of reaching Spark offers."""

import getpass
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

# While this environment variable is set, pyspark's functions are those of Spark Connect.
CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"

# The adapter's correctness rests on these, so each connection gets them, whoever runs the server.
SESSION_SETTINGS = {
    # Or a source that was idle for a week strands its readers.
    "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false",
    # Or Delta takes back a write's guard, which the client counts on for the side tables' writes.
    "spark.databricks.delta.write.txnVersion.autoReset.enabled": "false",
    # Or Spark 4.2.0 hangs for ever on a Python UDF that reads straight from a table's files (SPARK-58241).
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    # The Thrift server turns this on, and Delta then fails on the min or max of a table's date column.
    "spark.sql.datetime.java8API.enabled": "false",
    # ${...} in a file or column name is text.
    "spark.sql.variable.substitute": "false",
    # Or the types of wide structs are cut short.
    "spark.sql.debug.maxToStringFields": "1000000",
    # Or a CSV row is judged malformed on the selected columns only.
    "spark.sql.csv.parser.columnPruning.enabled": "false",
    # The JVM never compiles a method above this size, so Spark must split the code for wide rows.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Each CTE of a chain takes a round of the analyzer, which gives up after 100.
    "spark.sql.analyzer.maxIterations": "1000",
    # Or the parser keeps all that it learns from large statements, until the driver has no memory left. In percent.
    "spark.sql.parser.manageParserCaches": "true",
    "spark.sql.parser.parserDfaCacheFlushRatio": "20",
    # Or the driver keeps each update's listing of a landing folder, which no later statement can use, up to 250 MB.
    "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
    # Split a hot key's partition even if that costs a shuffle, as it does when an aggregate follows the join.
    "spark.sql.adaptive.forceOptimizeSkewedJoin": "true",
    # Lets `encoding` name any Java charset, such as windows-1252.
    "spark.sql.legacy.javaCharsets": "true",
}


@dataclass(frozen=True)
class Result:
    """Scalars arrive as Python values on every transport; arrays, maps and structs differ between them."""

    columns: list[tuple[str, str]]
    rows: list[tuple[Any, ...]]
    # Whether its timestamps are in UTC. Thrift gives them in the session's zone.
    is_in_utc: bool = False

    def records(self) -> list[dict[str, Any]]:
        names = [name for name, _ in self.columns]
        return [dict(zip(names, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Grammar:
    """Which of the later additions to Spark's SQL a server has. The client translates the others."""

    has_colon_paths: bool = True
    has_qualify: bool = True
    # Whether WITH SCHEMA EVOLUTION is enough for an INSERT or a MERGE to add any column.
    has_schema_evolution: bool = True
    # Whether DESCRIBE shows char(n) for a whole table, and not only for one column.
    describes_padding: bool = True


class Transport(Protocol):
    """One Spark session, whose settings and temporary views no other connection sees."""

    grammar: Grammar

    def execute(self, sql: str) -> Result:
        """Run a statement to its end, once. Raises SparkError, ConnectionLost or Cancelled."""

    def provide_kafka(self) -> None:
        """Get Spark's Kafka connector, if that is ours to do."""

    def python_session(self) -> AbstractContextManager[Any]:
        """Give the same session to a Python model."""

    def cancel(self) -> None:
        """Stop the running statement; called from another thread."""

    def close(self) -> None: ...


def user_name() -> str:
    # A container may run under an id that has no name.
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "anonymous"
