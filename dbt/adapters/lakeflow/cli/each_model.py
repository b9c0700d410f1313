"""Run a command's job on each selected model, and print its line."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

from dbt_common.exceptions import DbtRuntimeError

from dbt.adapters.lakeflow.bridge.project import SelectedModel, Unusable
from dbt.adapters.lakeflow.cli.options import selection, show
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.errors import ConnectionLost, EngineError, LakeflowError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update.run import Run

_Result = TypeVar("_Result")


def selected_models(given: dict[str, Any], kinds: Collection[str], full_refresh: bool = False) -> list[SelectedModel]:
    models = selection(given).compiled(kinds, full_refresh)
    if not models:
        raise Unusable(f"No {' or '.join(kinds)} model is selected.")
    return models


def for_each(
    models: Iterable[SelectedModel], job: Callable[[Spark, ModelSpec, Run], _Result]
) -> Iterator[tuple[SelectedModel, _Result | Exception]]:
    """Yield each model with its job's result, or with its error. Only the loss of Spark ends the command."""
    for model in models:
        try:
            with model.opened() as arguments:
                result: _Result | Exception = job(*arguments)
        except (EngineError, ConnectionLost) as error:
            raise Unusable(str(error)) from None
        except (LakeflowError, DbtRuntimeError) as error:
            result = error
        yield model, result


def show_model(model: SelectedModel, status: str, summary: str, notes: Iterable[str] = ()) -> None:
    show(model.name, status, summary, notes, model.kind)
