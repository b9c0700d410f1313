"""`adopt_existing` on `streaming_table` and `apply_changes`."""

import pytest

from tests.support.project import model
from tests.support.repairs import ids, land, streaming

pytestmark = pytest.mark.through_dbt

SNAPSHOT = """{% snapshot people %}
{{ config(unique_key='id', strategy='timestamp', updated_at='at', hard_deletes='invalidate') }}
select * from $s.latest
{% endsnapshot %}"""


@pytest.mark.essential
def test_an_incremental_model_keeps_its_rows_and_gets_the_others_once(project):
    project.source("rows", "id int, n int", "1, 1", "2, 2", "3, 3")
    names = ("plain", "other", "keyed")
    project.models(**dict.fromkeys(names, model("incremental", "select * from $s.rows")))
    project.run()
    project.sql("delete from $s.rows where id = 1")
    project.insert("rows", "3, 3", "4, 4", "2, 0")
    stream = "from stream($s.rows) with (maxFilesPerTrigger = 1)"
    project.models(plain=streaming(f"select * {stream}"))
    assert "set `adopt_existing: true`" in project.run("-s", "plain", ok=False).error("plain")

    project.models(
        plain=streaming(f"select * {stream}", adopt_existing=True),
        other=streaming(f"select id, n * 10 as n {stream}", adopt_existing=True),
        keyed=model("apply_changes", "select * from stream($s.rows)", keys="id", sequence_by="n", adopt_existing=True),
    )
    assert "cannot be told which rows are new" in project.run(ok=False).error("other")
    latest = "select id, n * 10 as n from stream($s.rows) with (startingVersion = 3)"
    project.models(other=streaming(latest, adopt_existing=True))
    project.insert("rows", "1, 0")
    project.run()
    assert ids(project, "plain") == ids(project, "other") == [1, 1, 2, 2, 3, 3, 4]
    assert project.rows("keyed") == [(1, 1), (2, 2), (3, 3), (4, 4)]
    refreshed = project.run("--full-refresh", ok=False)
    assert all("that it has adopted" in refreshed.error(name) for name in names)


def test_a_snapshot_keeps_its_history_as_versions(project):
    def at(day):
        return f"timestamp '2024-01-0{day}'"

    project.source("latest", "id int, name string, at timestamp", f"1, 'a', {at(1)}", f"2, 'x', {at(1)}")
    project.write("snapshots/people.sql", SNAPSHOT.replace("$s", project.schema))
    project.dbt("snapshot")
    project.sql(f"update $s.latest set name = 'b', at = {at(3)} where id = 1", "delete from $s.latest where id = 2")
    project.dbt("snapshot")
    project.remove("snapshots")

    project.source("events", "id int, name string, at timestamp", f"1, 'b', {at(3)}", f"1, 'c', {at(4)}")
    config = {"keys": "id", "sequence_by": "at", "stored_as_scd_type": 2, "adopt_existing": True}
    project.models(people=model("apply_changes", "select * from stream($s.events)", **config))
    project.run()
    project.insert("events", f"1, 'late', {at(2)}")
    project.run()
    assert [name for name, _ in project.columns("people")] == ["id", "name", "at", "__START_AT", "__END_AT"]
    versions = project.rows("people", "id, day(__START_AT), name, if(id = 1, day(__END_AT), int(__END_AT is null))")
    assert versions == [(1, 1, "a", 2), (1, 2, "late", 3), (1, 3, "b", 4), (1, 4, "c", None), (2, 1, "x", 0)]


def test_a_stream_that_begins_at_its_adoption_misses_nothing_after_it(project):
    project.source("rows", "id int", "1")
    project.models(files=model("incremental", "select * from $s.rows"))
    project.run()
    new_files = "read_files('landing', format => 'csv', schema => 'id int', includeExistingFiles => false)"
    project.models(files=streaming(f"select id from stream {new_files}", adopt_existing=True))
    project.run()
    land(project, a="id 2")
    project.run()
    assert ids(project, "files") == [1, 2]
