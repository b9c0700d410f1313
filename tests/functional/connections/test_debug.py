"""`dbt debug`."""

import pytest


@pytest.mark.essential
def test_debug_checks_the_server_and_leaves_nothing_behind(thrift_project):
    project = thrift_project
    project.write("landing/a.csv", "id\n1\n")
    project.use(paths={"/Volumes/there": "landing"})
    output = project.dbt("debug").output
    for finding in ("Spark: 4.", f"Schema {project.schema}__lakeflow: can be written", "not safe between drivers"):
        assert finding in output
    assert "Path /Volumes/there: the server can list" in output and "Kafka: the server has" in output
    assert project.sql("show tables in $s") == project.hidden_tables() == []

    project.use(paths={"/Volumes/gone": "nowhere"}, schema="no such name")
    output = project.dbt("debug", ok=False).output
    assert "finds no such folder. Correct `paths`" in output and "A Delta table cannot be written in it" in output
