"""Read Spark's errors: turn a Java exception into a message for people, and recognise failures by their text.

A new Spark or Delta may change that text, so code elsewhere goes by error conditions alone (`SparkError.is_any`).
"""

import re
from urllib.parse import unquote, urlsplit

from dbt.adapters.lakeflow.errors import ConnectionLost, SparkError
from dbt.adapters.lakeflow.sql.names import TableName

NOT_FOUND = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND")
# Stands for the causes of an error that a Connect server does not hand over.
UNTOLD_CAUSE = "The server could not say why."

_CONFLICTS = (
    "DELTA_CONCURRENT_",
    "DELTA_METADATA_CHANGED",
    "DELTA_PROTOCOL_CHANGED",
    "DELTA_TABLE_ALREADY_EXISTS",
    "TABLE_OR_VIEW_ALREADY_EXISTS",
)

_OF_STORAGE = re.compile(
    r"^(?:Caused by: )?(?:java\.io\.IO|java\.nio\.file\.AccessDenied"
    r"|org\.apache\.hadoop\.(?:fs|hdfs|ipc|security)\.[\w.]+)Exception\b"
    # Java says this of a local file that it cannot create, too.
    r"|^(?:Caused by: )?java\.io\.FileNotFoundException: .*\((?:Permission denied|No space left|Read-only)",
    re.MULTILINE,
)
# The last two are how it fails on small decimals that are stored as byte arrays.
_BEYOND_THE_VECTORIZED_READER = (
    "Unsupported encoding: BYTE_STREAM_SPLIT",
    "java.lang.NullPointerException",
    UNTOLD_CAUSE,
)


_ON_A_VARIANT = re.compile(r'Cannot resolve "get_json_object\((.*), (\$.*?)\)" .* has the type "VARIANT"', re.DOTALL)


_KAFKA_LOSS = re.compile(r"KAFKA_DATA_LOSS|OffsetOutOfRange|START_OFFSET_GREATER_THAN_END_OFFSET|Cannot fetch offset")
_KAFKA_PARTITIONS = re.compile(r"start offsets don't match what are assigned.*? Assigned: ([^\n]*)", re.DOTALL)
_KAFKA_END_OFFSET = re.compile(r"end(?:ing)? offset\W+(\d+)", re.IGNORECASE)
_CONDITION = re.compile(r"\[([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)(?:\.[A-Z0-9_.]+)?\]")
_NOISE = re.compile(
    r"^(?:Error running query: |\[USER_RAISED_EXCEPTION\] |Job aborted due to stage failure: .*?executor [^)]*\): "
    r"|\[[A-Z0-9_.]+\] (?=[a-z]+\.[\w.$]+: )|(?:[a-z]\w*\.)+[\w$]*(?:Exception|Error)\w*: )+"
)
# These only say that something beneath them failed.
_WRAPPERS = ("[TASK_WRITE_FAILED]", "Job aborted", "Exception thrown in awaitResult", "Multiple failures")
# Spark has given up on a machine, or is going down itself.
_TRANSIENT = re.compile(
    r"ExecutorLostFailure|FetchFailedException|CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND|SparkContext (was|has been) shut ?down"
    r"|on a stopped SparkContext|Master removed our application"
)

_OF_THE_JVM = {
    r"java\.lang\.StackOverflowError|\[FAILED_TO_PARSE_TOO_COMPLEX": (
        "The query is nested too deeply for Spark. Split it into several models."
    ),
    "Java heap space|GC overhead limit exceeded": (
        "Spark ran out of memory. Raise spark.driver.memory in the profile's server_side_parameters, or on the server."
    ),
}
_OF_MACHINES = {"CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", "TASK_WRITE_FAILED", "INTERNAL_ERROR", "INTERNAL_ERROR_NETWORK"}


def spark_error(trace: str) -> SparkError | ConnectionLost:
    messages = [_message(cause) for cause in re.split(r"^Caused by: ", trace, flags=re.MULTILINE)]
    telling = [message for message in messages if message and not message.startswith(_WRAPPERS)]
    cause = (telling or messages)[0]
    conditions = _CONDITION.findall(" ".join(message.split("\n")[0] for message in messages))
    # A message with a condition of its own may quote the user's SQL or rows.
    if any(_TRANSIENT.search(line) for line in re.findall(r"^(?:Caused by: |\A)(.*)", trace, re.MULTILINE)) and not (
        set(conditions) - _OF_MACHINES
    ):
        return ConnectionLost(f"Spark lost a machine or was stopped: {cause.splitlines()[0][:200]}")
    cause = next((words for error, words in _OF_THE_JVM.items() if re.match(error, cause)), cause)
    if cause.startswith("MetaException") and "trying to shrink LONG VARCHAR" in cause:
        cause = "A metastore on Derby takes no view of over 32,700 characters. Split it, or make it a table."
    if cause.startswith("[FAILED_READ_FILE") and telling[-1] != cause:
        cause += f"\n{telling[-1]}"
    return SparkError(cause, conditions, trace)


def _message(cause: str) -> str:
    text = _NOISE.sub("", re.split(r"\n\s+at |\n\nJVM stacktrace", cause)[0].strip())
    # After the position Spark prints its plan, or the whole statement.
    text = re.split(r";\n(?=['A-Z!])", text)[0]
    # Of a Python function's failure, dbt would print the first frames and not the error.
    text = re.sub(r"Traceback \(most recent call last\):\n(?:  .*\n)*", _line_of_model, text)
    text = re.sub(r"(\^\^\^\n).*", r"\1", text, flags=re.DOTALL)
    return re.sub(r" ?SQLSTATE: \w{5}", "", text).strip()


def _line_of_model(traceback: re.Match[str]) -> str:
    """Name the last line of a model's file in a traceback. Only those files have relative paths."""
    places = re.findall(r'File "([^/<"][^"]*\.py)", line (\d+)', traceback[0])
    return f"Line {places[-1][1]} of {places[-1][0]} raised " if places else ""


def is_conflict(error: SparkError) -> bool:
    """Whether another writer got in the way of a commit."""
    return any(condition.startswith(_CONFLICTS) for condition in error.conditions)


def is_storage_failure(error: SparkError) -> bool:
    """Such as a full disk. A file that is missing or cannot be read has a condition of its own."""
    return error.conditions <= {"TASK_WRITE_FAILED"} and bool(_OF_STORAGE.search(error.trace))


def is_nested_too_deeply(error: SparkError) -> bool:
    return "Document nesting depth" in error.cause or "java.lang.StackOverflowError" in error.trace


def needs_plain_parquet_reader(error: SparkError) -> bool:
    """Whether it met an encoding that only Spark's slower reader of Parquet knows."""
    return error.is_any("FAILED_READ_FILE") and any(sign in error.trace for sign in _BEYOND_THE_VECTORIZED_READER)


def is_merge_of_padded_text(error: SparkError) -> bool:
    return "DELTA_MERGE_RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT" in error.summary


def is_unreadable_file(error: SparkError) -> bool:
    return error.is_any("FAILED_READ_FILE") or "IOException" in error.trace


def misses_file_in(error: SparkError, folder: str) -> bool:
    """Whether a file below this folder, which is a URI, was gone when Spark came to read it."""
    is_missing = error.is_any("FAILED_READ_FILE") and "FILE_NOT_EXIST" in error.cause
    return is_missing and f"{urlsplit(folder).path}/" in unquote(error.cause)


def misses_table(error: SparkError, table: TableName) -> bool:
    return error.is_any(*NOT_FOUND) and table.name in error.cause


def occupied_folder(error: SparkError) -> str | None:
    """Return the folder in which Delta would not create a table, because it holds files."""
    if not error.is_any("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION"):
        return None
    return str(re.findall(r"location \('(.*)'\) is not empty", error.cause)[0])


def violated_constraint(error: SparkError) -> str:
    """Return the name of the CHECK constraint that failed a write."""
    return str(re.findall(r"CHECK constraint (\S+)", error.cause)[0])


def may_be_about_a_json_path(error: SparkError) -> bool:
    # Spark has no text for this condition, and reports that as an internal error.
    if "COLUMN_IS_NOT_VARIANT_TYPE" in error.summary:
        return True
    # Its grammar has neither `[*]` nor a second colon.
    is_at_path = error.is_any("PARSE_SYNTAX_ERROR") and re.search(r"near '[*:\[]'", error.summary)
    return bool(is_at_path) or error.is_any("INVALID_USAGE_OF_STAR_OR_REGEX")


def json_path_on_variant(error: SparkError) -> tuple[str, str] | None:
    """Return the operand and the path of a `get_json_object` that was given a variant."""
    found = _ON_A_VARIANT.search(error.cause)
    return (found[1], found[2]) if found else None


def misplaced_alias(error: SparkError) -> str | None:
    """Return the alias of a select list that a later item has named where Spark takes none, as in a window."""
    found = re.search(r"\[UNSUPPORTED_FEATURE\.LATERAL_COLUMN_ALIAS_IN_\w+\].*? alias `(.+?)`", error.cause)
    return found[1].lower() if found else None


def lacks_kafka_connector(error: SparkError) -> bool:
    return "Failed to find" in error.cause and "kafka" in error.cause


def is_kafka_data_loss(error: SparkError) -> bool:
    return _KAFKA_LOSS.search(error.trace) is not None


def is_unknown_kafka_topic(error: SparkError) -> bool:
    return "UnknownTopicOrPartition" in error.trace


def is_kafka_timeout(error: SparkError) -> bool:
    return "org.apache.kafka.common.errors.TimeoutException" in error.trace


def assigned_kafka_partitions(error: SparkError) -> list[tuple[str, str]] | None:
    """Return the topics and partitions that Spark lists when it is given offsets for others."""
    listed = _KAFKA_PARTITIONS.search(error.trace)
    return re.findall(r"([\w.-]+)-(\d+)", listed[1]) if listed else None


def kafka_end_offset(error: SparkError) -> int | None:
    """Return the end of a partition, which Spark tells when it refuses a start beyond it."""
    found = _KAFKA_END_OFFSET.search(error.trace)
    return int(found[1]) if found else None
