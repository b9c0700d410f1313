"""Turn the text of a Java exception into an error that a person can read."""

import re

from dbt.adapters.lakeflow.errors import ConnectionLost, SparkError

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
_OF_STORAGE = re.compile(
    r"^(?:Caused by: )?(?:java\.io\.IO|java\.nio\.file\.AccessDenied"
    r"|org\.apache\.hadoop\.(?:fs|hdfs|ipc|security)\.[\w.]+)Exception\b"
    # Java says this of a local file that it cannot create, too.
    r"|^(?:Caused by: )?java\.io\.FileNotFoundException: .*\((?:Permission denied|No space left|Read-only)",
    re.MULTILINE,
)
# The second is how it fails on small decimals that are stored as byte arrays.
_BEYOND_THE_VECTORIZED_READER = re.compile(r"Unsupported encoding: BYTE_STREAM_SPLIT|java\.lang\.NullPointerException")


def is_storage_failure(error: SparkError) -> bool:
    """Such as a full disk. A file that is missing or cannot be read has a condition of its own."""
    return error.conditions <= {"TASK_WRITE_FAILED"} and bool(_OF_STORAGE.search(error.trace))


def is_nested_too_deeply(error: SparkError) -> bool:
    return "Document nesting depth" in error.cause or "java.lang.StackOverflowError" in error.trace


def needs_plain_parquet_reader(error: SparkError) -> bool:
    """Whether it met an encoding that only Spark's slower reader of Parquet knows."""
    return error.is_any("FAILED_READ_FILE") and bool(_BEYOND_THE_VECTORIZED_READER.search(error.trace))


def is_merge_of_padded_text(error: SparkError) -> bool:
    return "DELTA_MERGE_RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT" in error.summary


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
    text = re.sub(r"Traceback \(most recent call last\):\n(?:  .*\n)*", "", text)
    text = re.sub(r"(\^\^\^\n).*", r"\1", text, flags=re.DOTALL)
    return re.sub(r" ?SQLSTATE: \w{5}", "", text).strip()
