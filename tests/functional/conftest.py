"""Projects on the shared engine, each with a schema of its own."""

import itertools
import os
from pathlib import Path

import pytest

from dbt.adapters.lakeflow.spark.local.engine import running_engine
from dbt.adapters.lakeflow.spark.local.warehouse import EngineConfig
from tests.support.paths import ROOT
from tests.support.project import Project

# The method that each fixture takes unless --method gives another.
_USUAL_METHODS = {"project": "session", "slow_project": "thrift"}

_schemas = itertools.count()


def pytest_collection_modifyitems(config, items):
    if config.getoption("skip_usual"):
        changed = {fixture for fixture, usual in _USUAL_METHODS.items() if usual != config.getoption("method")}
        items[:] = [item for item in items if changed.intersection(item.fixturenames)]


@pytest.fixture(scope="session")
def engine(outputs):
    config = EngineConfig(Path(outputs["session"]["warehouse"]), outputs["session"]["server_side_parameters"])
    return running_engine(config, print)


@pytest.fixture(scope="session")
def new_project(outputs, tmp_path_factory):
    projects = []

    def create(method, kind=Project):
        projects.append(
            kind(tmp_path_factory.mktemp("project"), f"test_{os.getpid()}_{next(_schemas)}", outputs[method])
        )
        return projects[-1]

    yield create
    for project in projects:
        project.close()


@pytest.fixture
def project_class():
    return Project


@pytest.fixture
def project(request, new_project, project_class):
    return new_project(request.config.getoption("method") or _USUAL_METHODS["project"], project_class)


@pytest.fixture
def thrift_project(new_project, project_class):
    return new_project("thrift", project_class)


@pytest.fixture
def slow_project(request, new_project, project_class):
    """For slow tests, which take the other methods in the long run."""
    return new_project(request.config.getoption("method") or _USUAL_METHODS["slow_project"], project_class)


def pytest_generate_tests(metafunc):
    if "any_project" in metafunc.fixturenames:
        asked = metafunc.config.getoption("method")
        metafunc.parametrize("any_project", [asked] if asked else ["session", "thrift", "connect"], indirect=True)


@pytest.fixture
def any_project(request, new_project):
    """The core of the suite, which takes every method in each run."""
    return new_project(request.param)


@pytest.fixture
def documented():
    """The example that follows `<!-- name -->` in one of the guides."""

    def example(page, name):
        return example.page(page).split(f"<!-- {name} -->\n")[1].split("```")[1].partition("\n")[2]

    example.page = lambda page: (ROOT / "docs/guides" / page).read_text()
    return example
