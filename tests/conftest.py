"""The options of a test run, and the engine that its processes share."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from dbt_common.tests import enable_test_caching

from dbt.adapters.lakeflow.spark.local.engine import stop_engine
from tests.support import engine

os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
os.environ["DO_NOT_TRACK"] = "1"
# Or each project parses dbt's own macros anew.
enable_test_caching()

_SECONDS_FOR_A_LONG_TEST = 3 * 60 * 60


def pytest_addoption(parser):
    parser.addoption("--method", choices=("session", "thrift", "http", "connect"), help="Reach Spark only this way.")
    parser.addoption("--skip-usual", action="store_true", help="Leave out the tests that --method does not change.")
    parser.addoption("--through-dbt", action="store_true", help="Run the tests of the lifecycle through dbt too.")
    parser.addoption("--engine", help="The folder of a running `python -m tests.support.engine`.")


def pytest_configure_node(node):
    """Under `-n`, the first process starts the engine for its workers. The unit tests need none."""
    if not all(argument.startswith("tests/unit") for argument in node.config.args):
        node.workerinput["engine"] = _engine_folder(node.config)


def pytest_collection_modifyitems(items):
    for item in items:
        if not item.nodeid.startswith("tests/functional"):
            item.add_marker(pytest.mark.essential)
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.timeout(_SECONDS_FOR_A_LONG_TEST))


@pytest.fixture(scope="session")
def outputs(request):
    given = getattr(request.config, "workerinput", {}).get("engine")
    return engine.join(Path(given or _engine_folder(request.config)))


def _engine_folder(config):
    if config.option.engine is None:
        folder = TemporaryDirectory(prefix="lakeflow-tests-")
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(stop_engine)
        engine.start(Path(folder.name).resolve())
        config.option.engine = folder.name
    return config.option.engine
