"""The options of a test run, and the engine that its processes share."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from dbt.adapters.lakeflow.spark.local.engine import stop_engine
from tests.support import engine

os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
os.environ["DO_NOT_TRACK"] = "1"


def pytest_addoption(parser):
    parser.addoption("--method", choices=("session", "thrift", "connect"), help="Reach Spark this way in every test.")
    parser.addoption("--engine", help="The folder of a running `python -m tests.support.engine`.")


def pytest_configure_node(node):
    """Under `-n`, the first process starts the engine for its workers."""
    node.workerinput["engine"] = _engine_folder(node.config)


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
