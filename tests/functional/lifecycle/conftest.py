"""These tests drive the lifecycle without dbt, unless they are marked `through_dbt` or --through-dbt is given."""

import pytest

from tests.support.lifecycle import LifecycleProject
from tests.support.project import Project


@pytest.fixture
def project_class(request):
    needs_dbt = request.config.getoption("through_dbt") or request.node.get_closest_marker("through_dbt")
    return Project if needs_dbt else LifecycleProject
