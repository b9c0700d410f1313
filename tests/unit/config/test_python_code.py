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
