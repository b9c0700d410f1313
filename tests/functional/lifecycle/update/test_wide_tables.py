"""Spark's optimizer can take time that doubles with each column. With this many, such a plan never finishes."""

import pytest

from tests.support.files import from_files
from tests.support.project import model

NAMES = [f"c{number}" for number in range(40)]


@pytest.mark.long
def test_wide_rows_are_loaded_and_applied(project):
    schema = f"schema => 'id int, lsn int, {', '.join(f'{name} int' for name in NAMES)}'"
    history = {"keys": "id", "stored_as_scd_type": 2, "track_history_except_column_list": "c0"}
    project.models(
        strict=from_files(f"'landing', {schema}", "copy_into"),
        dropping=from_files(f"'landing', {schema}, mode => 'DROPMALFORMED'"),
        applied=model(
            "apply_changes",
            "select * from stream read_files('landing')",
            sequence_by="lsn",
            ignore_null_updates=True,
            **history,
        ),
        compared=model(
            "apply_changes", "select * from {{ ref('strict') }}", sequence_by="lsn", from_snapshot=True, **history
        ),
    )
    for lsn in (1, 2):
        project.write(f"landing/{lsn}.csv", f"id,lsn,{','.join(NAMES)}\n1{f',{lsn}' * (len(NAMES) + 1)}\n")
        outcome = project.run()
    for name in outcome.results:
        assert project.rows(name, "c39") == [(1,), (2,)]
