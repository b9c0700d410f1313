"""What can still be learnt from the local engine's JVM once a call to it has failed."""

import re
from contextlib import suppress
from pathlib import Path

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.errors.exceptions.captured import CapturedException

from dbt.adapters.lakeflow.spark.errors import spark_error

JVM_FAILURES = (PySparkException, Py4JError, OSError)
# How Java and spark-submit begin a fatal error.
_FATAL = r'^(?:Exception in thread "main" |Error: |(?=Invalid |Unrecognized |Too small |Could not reserve ))(.+)'


def trace_of(error: Exception) -> str | None:
    """Return an error's trace, or None. The text of a Java exception comes from the JVM, which may be gone by now."""
    with suppress(*JVM_FAILURES):
        if isinstance(error, CapturedException):
            return error._stackTrace or str(error)
        if isinstance(error, Py4JJavaError):
            return str(error).partition("\n: ")[2]
        if isinstance(error, PySparkException):
            return str(error)
    return None


def last_words(log: Path) -> str | None:
    """Return the fatal error in the JVM's log, or None."""
    said = re.search(_FATAL, log.read_text(errors="replace"), re.MULTILINE)
    return said[1] if said else None


def why_not_started(trace: str | None) -> str:
    """Return the cause of a failed start in one line, without passwords."""
    cause = spark_error(trace or "its JVM exited").cause.partition("\n")[0].rstrip(".")
    # A setting such as spark.jars may hold an address with a password.
    return re.sub(r"//[^/\s]*@", "//*****@", cause)
