"""What can be told of a Python model without running it."""

import pytest

from dbt.adapters.lakeflow.config.python import PythonCode


@pytest.mark.parametrize(
    ("code", "part"),
    [
        ("rows.withColumn('at', F.current_timestamp())", "current_timestamp"),
        ("stamp = 'current_date > day'", "current_date"),
        ("rows.where(condition='ts < now()')", "now"),
        ("pd.Timestamp('now')", "now"),
        ("rows.where(\"day = date('today')\")", "today"),
        ("session.read.csv('x')", "read"),
        ("import requests", "requests"),
        ("from sqlalchemy import create_engine", "sqlalchemy"),
        ("import a_module_that_is_not_found", "a_module_that_is_not_found"),
        ("from pathlib import Path", "pathlib"),
        ("np.loadtxt('rates.txt')", "loadtxt"),
        ("datasets.fetch_openml('iris')", "fetch_openml"),
        ("import json, math, numpy, pandas.api; from pyspark.sql import functions; json.loads('1')", None),
        ("F.unix_timestamp()", "unix_timestamp"),
        ("F.unix_timestamp('ts')", None),
        ("rows.where(rows.note == 'not now, today is bad')", None),
        ("'A docstring may name current_date.'", None),
    ],
)
def test_what_may_change_by_itself(code, part):
    assert PythonCode(code, "model.py").volatile_part == part


def test_own_modules_count_however_they_are_reached(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "outer_module.py").write_text("from inner_module import FACTOR")
    found = []
    for text in ("FACTOR = 1", "FACTOR = 1  # As before.", "FACTOR = 2", "import time; FACTOR = time.time()"):
        (tmp_path / "inner_module.py").write_text(text)
        code = PythonCode("import pandas, outer_module", "model.py")
        found.append((code.hash_with_imports, code.volatile_part))
    assert found[0] == found[1] != found[2] and [part for _, part in found] == [None, None, None, "time"]


def test_a_package_that_the_user_vouches_for_counts_by_its_version(tmp_path, monkeypatch):
    found = []
    for version in ("1.0", "1.0", "1.1"):
        place = tmp_path / str(len(found)) / "site-packages"
        (place / "tariffs.dist-info").mkdir(parents=True)
        (place / "tariffs.py").write_text("import requests")
        (place / "tariffs.dist-info/METADATA").write_text(f"Name: tariffs\nVersion: {version}")
        (place / "tariffs.dist-info/top_level.txt").write_text("tariffs")
        monkeypatch.syspath_prepend(place)
        code = PythonCode("import tariffs", "model.py", pure_packages=("tariffs",))
        found.append(code.hash_with_imports)
        assert code.volatile_part is None
    assert found[0] == found[1] != found[2]
    assert PythonCode("import tariffs", "model.py").volatile_part == "tariffs"
