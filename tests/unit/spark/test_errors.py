"""What is made of the text of a Java exception."""

import pytest

from dbt.adapters.lakeflow.errors import ConnectionLost, SparkError
from dbt.adapters.lakeflow.spark.errors import is_storage_failure, spark_error
from dbt.adapters.lakeflow.spark.local.jvm_failures import why_not_started


def test_a_lost_machine_is_told_from_an_error_that_quotes_one():
    lost = "org.apache.spark.SparkException: Job aborted due to stage failure: ExecutorLostFailure (executor 1 exited)"
    assert isinstance(spark_error(lost), ConnectionLost)
    assert isinstance(spark_error("[CAST_INVALID_INPUT] The value 'ExecutorLostFailure' is no INT"), SparkError)


@pytest.mark.parametrize(
    ("cause", "is_of_storage"),
    [
        ("java.io.IOException: No space left on device", True),
        ("java.io.FileNotFoundException: /data/t/part-0.parquet (Permission denied)", True),
        ("java.io.FileNotFoundException: File /data/t/part-0.parquet does not exist", False),
        ("java.lang.ArithmeticException: long overflow", False),
    ],
)
def test_a_write_that_storage_refuses_is_told_from_one_that_fails_otherwise(cause, is_of_storage):
    trace = f"org.apache.spark.SparkException: [TASK_WRITE_FAILED] Task failed.\nCaused by: {cause}"
    assert is_storage_failure(spark_error(trace)) == is_of_storage


def test_why_an_engine_did_not_start_holds_no_password():
    said = why_not_started("java.io.IOException: Cannot read https://ann:s3cret@jars.example/a.jar.\n\tat Fetch.run")
    assert said == "Cannot read https://*****@jars.example/a.jar"
