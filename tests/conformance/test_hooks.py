"""Hooks of models, seeds, snapshots and runs."""

from pathlib import Path

import pytest
from dbt.tests.adapter.hooks import test_model_hooks as of_models
from dbt.tests.adapter.hooks import test_run_hooks as of_runs

from tests.support.conformance import in_spark

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def test_data_dir():
    return str(Path(of_models.__file__).with_name("data"))


def check_target(row, state, project):
    """The suite's own check expects a profile for PostgreSQL."""
    seen = [row[name] for name in ("test_state", "target_name", "target_schema", "target_threads", "target_type")]
    assert seen == [state, "default", project.test_schema, 4, "spark"]
    assert row["run_started_at"] and row["invocation_id"] and "Thread" in row["thread_id"]


class OnSpark:
    def check_hooks(self, state, project, host, count=1):
        for row in self.get_ctx_vars(state, count, project):
            check_target(row, state, project)


class TestModelHooks(OnSpark, of_models.BasePrePostModelHooks):
    pass


class TestModelHooksWithUnderscores(OnSpark, of_models.TestPrePostModelHooksUnderscores):
    pass


class TestHookRefs(OnSpark, of_models.BaseHookRefs):
    pass


class TestHooksInConfig(OnSpark, of_models.BasePrePostModelHooksInConfig):
    pass


class TestHooksInConfigWithCount(OnSpark, of_models.BasePrePostModelHooksInConfigWithCount):
    pass


class TestHooksInConfigKwargs(OnSpark, of_models.BasePrePostModelHooksInConfigKwargs):
    pass


class TestDuplicateHooks(of_models.BaseDuplicateHooksInConfigs):
    pass


class TestSeedHooks(of_models.BasePrePostModelHooksOnSeeds):
    pass


class TestSeedHooksWithRefs(of_models.BaseHooksRefsOnSeeds):
    pass


class TestSeedHooksWithPlus(of_models.BasePrePostModelHooksOnSeedsPlusPrefixed):
    pass


class TestSeedHooksWithPlusAndSpace(of_models.BasePrePostModelHooksOnSeedsPlusPrefixedWhitespace):
    pass


class TestSnapshotHooks(of_models.BasePrePostModelHooksOnSnapshots):
    pass


class TestSnapshotHooksInConfigKwargs(of_models.BasePrePostSnapshotHooksInConfigKwargs):
    pass


class TestRunHooks(of_runs.BasePrePostRunHooks):
    project_config_update = in_spark("project_config_update")

    def check_hooks(self, state, project, host):
        check_target(self.get_ctx_vars(state, project), state, project)


class TestAfterRunHooks(of_runs.BaseAfterRunHooks):
    pass
