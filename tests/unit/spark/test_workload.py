"""Which of Java's compilers a local engine starts with."""

import pytest

from dbt.adapters.lakeflow.spark.local.workload import QUICK_COMPILER, Workload


@pytest.fixture
def warehouse(tmp_path, monkeypatch):
    monkeypatch.setattr(Workload, "is_open_ended", False)
    (tmp_path / "classes").mkdir()
    return tmp_path


@pytest.mark.parametrize(("seconds", "size", "option"), [(20, 1000, QUICK_COMPILER), (600, 1000, ""), (20, 10**9, "")])
def test_only_a_light_command_is_followed_by_the_quick_compiler(warehouse, seconds, size, option):
    first = Workload(warehouse)
    assert first.java_option == ""
    first.note(seconds, size)
    assert Workload(warehouse).java_option == option
    # That one has ended without a note.
    assert Workload(warehouse).java_option == ""


def test_an_engine_that_stays_has_the_optimizing_compiler(warehouse, monkeypatch):
    Workload(warehouse).note(1, 0)
    monkeypatch.setattr(Workload, "is_open_ended", True)
    assert Workload(warehouse).java_option == ""
