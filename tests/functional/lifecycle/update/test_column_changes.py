"""Columns are renamed, or become text, with no rebuild."""

import pytest

from tests.support.project import expect, model
from tests.support.repairs import FILES, land, repair, streaming


@pytest.mark.essential
def test_a_renamed_column_of_a_source_is_followed(project):
    for name, feed in (("fed", True), ("unfed", False)):
        project.source(name, "id int, a string", "1, 'x'", feed=feed)
    project.models(
        starred=streaming("select * from stream($s.fed)"),
        aliased=streaming("select id, a from stream($s.unfed)"),
    )
    project.run()
    for name in ("fed", "unfed"):
        project.insert(name, "2, 'y'")
        project.sql(f"alter table $s.{name} set tblproperties (delta.columnMapping.mode = 'name')")
        project.sql(f"alter table $s.{name} rename column a to b", f"optimize $s.{name}")
        project.insert(name, "3, 'z'")
    project.models(aliased=streaming("select id, b as a from stream($s.unfed)"))
    project.run()
    assert project.rows("starred") == project.rows("aliased") == [(1, "x"), (2, "y"), (3, "z")]
    assert [project.columns(name)[1][0] for name in ("starred", "aliased")] == ["b", "a"]


def test_a_models_column_is_renamed_and_opens_no_version(project):
    def write(key, name, **columns):
        config = {"keys": key, "sequence_by": "n", "stored_as_scd_type": 2, "except_column_list": ["n"]}
        select = f"select id as {key}, n, name as {name} from stream {FILES}"
        project.models(people=model("apply_changes", select, **config))
        rules = [expect("known", f"{name} <> '?'", "quarantine")]
        project.describe(
            people={"data_tests": rules, "columns": [{"name": new, **how} for new, how in columns.items()]}
        )

    write("id", "name")
    land(project, a="id,n,name 1,1,ann 2,1,?", b="id,n,name 3,1,cy")
    project.run()
    write("person", "label", person={"renamed_from": "id"}, label={"config": {"meta": {"renamed_from": "name"}}})
    land(project, c="id,n,name 1,2,ann 1,0,al")
    assert "Renamed the column `id` to `person`" in project.run().output
    write("person", "label")
    repair(project, "unload", "people", "--file", "b.csv")
    assert project.rows("people", "person, label, __START_AT, __END_AT") == [(1, "al", 0, 1), (1, "ann", 1, None)]
    assert project.rows("people__quarantine", "person, label") == [(2, "?")]


def test_a_column_becomes_text_here_and_downstream(project):
    project.source("rows", "id int, day date", "1, date '2024-01-31'")
    below = model("apply_changes", "select *, 1 as n from stream({{ ref('kept') }})", keys="id", sequence_by="n")
    project.models(kept=streaming("select * from stream($s.rows)"), below=below)
    project.run()
    project.models(kept=streaming("select concat('A', id) as id, string(day) as day from stream($s.rows)"))
    project.insert("rows", "2, date '2024-02-01'")
    project.run()
    assert project.rows("kept") == project.rows("below", "id, day") == [("1", "2024-01-31"), ("A2", "2024-02-01")]


def test_a_rename_that_is_undone_splits_no_column(project):
    timed = "select {}, ts from stream($s.rows) watermark ts delay of interval 1 hour"

    def write(item, name, **properties):
        project.models(plain=streaming(timed.format(item)), keyed=streaming(timed.format(item), deduplicate_by=name))
        project.describe(**{each: {"columns": [{"name": name, **properties}]} for each in ("plain", "keyed")})

    project.source("rows", "id int, ts timestamp", "1, now()")
    write("id", "id")
    project.run()
    write("id as k", "k", renamed_from="id")
    assert "Undo the edit" in project.run(ok=False).error("keyed")
    assert [project.columns(name)[0][0] for name in ("plain", "keyed")] == ["k", "id"]

    project.insert("rows", "2, now()")
    write("id", "id")
    assert "give `id` the setting `renamed_from: k`" in project.run(ok=False).error("plain")
    write("id", "id", renamed_from="k")
    project.run()
    for name in ("plain", "keyed"):
        assert project.rows(name, "* except (ts)") == [(1,), (2,)]


def test_a_new_column_can_take_a_former_name(project):
    def run(items, name="id", ok=True, **properties):
        project.models(plain=streaming(f"select {items} from stream($s.rows)"))
        project.describe(plain={"columns": [{"name": name, **properties}]})
        return project.run(ok=ok)

    project.source("rows", "id int", "1")
    run("id")
    run("id as k", "k", renamed_from="id")
    project.insert("rows", "2")
    assert "also select `null as k` for one update" in run("-id as id", ok=False).error("plain")
    run("-id as id, null as k")
    project.insert("rows", "3")
    run("-id as id")
    assert project.sql("select k, id from $s.plain order by id") == [(1, None), (None, -3), (None, -2)]
