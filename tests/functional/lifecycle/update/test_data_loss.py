"""A full refresh spares rows that exist nowhere else, even once the history that showed them is gone or broken."""

import pytest

from tests.support.files import from_files
from tests.support.project import expect

LOADED = from_files("'landing'", "copy_into")


def land(project, number):
    project.write(f"landing/{number}.csv", f"id\n{number}\n")


@pytest.mark.through_dbt
def test_a_table_whose_progress_is_in_doubt_is_not_replaced_unchecked(project):
    project.models(forgotten=LOADED, restored=LOADED)
    land(project, 1)
    project.run()
    project.sql("restore table $s.restored to version as of 0")
    for name in ("forgotten", "restored"):
        project.insert(name, "7")
    project.clean_log("$s.forgotten")

    refused = project.run("--full-refresh", ok=False)
    assert "cannot be checked because its history holds no checkpoint" in refused.error("forgotten")
    assert "would lose what others have written" in refused.error("restored")
    assert project.rows("forgotten") == project.rows("restored") == [(1,), (7,)]
    project.run("--full-refresh", "--vars", "{lakeflow_allow_data_loss: [forgotten, restored]}")
    assert project.rows("forgotten") == project.rows("restored") == [(1,)]


@pytest.mark.through_dbt
def test_repairs_are_remembered_for_longer_than_the_quarantines_log(project):
    changes = {"repaired": "update {} set id = 100", "discarded": "delete from {}"}
    project.models(**dict.fromkeys(changes, LOADED))
    project.rules(**{name: [expect(f"{name}_large", "id > 9", "quarantine")] for name in changes})
    land(project, 1)
    project.run()
    project.sql(*(change.format(f"$s.{name}__quarantine") for name, change in changes.items()))
    land(project, 2)
    project.run()
    for name in changes:
        project.clean_log(f"$s.{name}__quarantine")

    outcome = project.run("--full-refresh", ok=False)
    assert "would lose the repairs" in outcome.error("repaired")
    assert project.rows("repaired__quarantine", "id") == [(2,), (100,)]
    assert outcome.refresh("discarded") == "full"
