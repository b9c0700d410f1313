"""Send the adapter's messages and errors through dbt, which adds the name of the model."""

from collections.abc import Iterator
from contextlib import contextmanager

from dbt.adapters.events.logging import AdapterLogger
from dbt_common.events.contextvars import get_node_info
from dbt_common.exceptions import DbtDatabaseError, DbtRuntimeError

from dbt.adapters.lakeflow.errors import ConnectionLost, EngineError, LakeflowError, SparkError

logger = AdapterLogger("Lakeflow")
# By node. dbt reports only their text, from which the event log could not leave out the values of rows.
last_errors: dict[str | None, LakeflowError] = {}


def warn(message: str) -> None:
    logger.warning(_of_node(message))


def tell(message: str) -> None:
    logger.info(_of_node(message))


def _of_node(message: str) -> str:
    node = get_node_info().get("node_name")
    return f"{node}: {message}" if node else message


@contextmanager
def dbt_errors() -> Iterator[None]:
    """Turn the adapter's errors into dbt's, which it prints with the model's name and without a traceback."""
    try:
        yield
    except LakeflowError as error:
        last_errors[get_node_info().get("unique_id")] = error
        is_sparks = isinstance(error, SparkError | ConnectionLost | EngineError)
        raise (DbtDatabaseError if is_sparks else DbtRuntimeError)(str(error)) from None
