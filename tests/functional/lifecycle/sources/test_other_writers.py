"""Tables that delta-rs, a conversion or a backup has had a hand in."""

import json
import os
import shutil
import time

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from tests.support.files import parquet
from tests.support.project import model, view

DAY = 86_400


def stream_of(name, options=""):
    return model("streaming_table", f"select * from stream($s.{name}) {options}")


def register(project, name, folder):
    project.sql(f"create table $s.{name} using delta location '{folder}'")


def test_commits_of_delta_rs_are_read_or_passed_over(thrift_project):
    project, folder = thrift_project, thrift_project.folder / "facts"

    def append(*ids):
        for id_ in ids:
            write_deltalake(folder, pa.table({"id": [id_]}), mode="append")

    append(1, 2)
    register(project, "facts", folder)
    project.models(
        copied=stream_of("facts"), total=view("select sum(id) n from $s.facts", refresh_policy="incremental")
    )
    project.run()
    append(3)
    DeltaTable(folder).optimize.compact()
    append(4)
    project.run()
    DeltaTable(project.location("copied")).optimize.compact()
    append(5)
    DeltaTable(folder).optimize.z_order(["id"])
    outcome = project.run()
    assert (outcome.refresh("copied"), outcome.refresh("total")) == ("incremental", "incremental")
    assert (project.rows("copied"), project.rows("total")) == ([(n,) for n in range(1, 6)], [(15,)])
    project.run("--full-refresh")


def test_a_file_of_a_source_is_its_whole_path(project):
    folder = project.folder / "the facts"
    project.write("the facts/day=1/part-0.parquet", parquet(id=[1]))
    project.sql(f"convert to delta parquet.`{folder}` partitioned by (day int)")
    register(project, "facts", folder)
    joined = "select a.id, b.id as other from $s.facts a join $s.facts b on a.day <= b.day"
    project.models(copied=stream_of("facts"), joined=view(joined, refresh_policy="incremental_strict"))
    project.run()
    adds = []
    for id_, name, path in ((2, "part-0", "part-0"), (3, "münchen +1", "m%C3%BCnchen%20+1")):
        size = project.write(f"the facts/day=2/{name}.parquet", parquet(id=[id_])).stat().st_size
        add = {"path": f"day=2/{path}.parquet", "partitionValues": {"day": "2"}, "size": size, "modificationTime": 0}
        adds.append(json.dumps({"add": {**add, "dataChange": True}}))
    project.write(f"the facts/_delta_log/{1:020}.json", "\n".join(adds))
    project.run()
    assert project.rows("copied") == [(1, 1), (2, 2), (3, 2)]
    project.assert_equals_query("joined", joined)


def test_a_source_that_was_put_back_from_a_backup_is_noticed_and_one_that_was_copied_goes_on(project):
    folders = {name: project.folder / name for name in ("restored", "copied")}
    for name, folder in folders.items():
        write_deltalake(folder, pa.table({"id": [1]}))
        shutil.copytree(folder, f"{folder}.backup")
        write_deltalake(folder, pa.table({"id": [2]}), mode="append")
        register(project, name, folder)
    total = view("select sum(id) n from $s.restored", refresh_policy="incremental")
    project.models(of_restored=stream_of("restored"), of_copied=stream_of("copied"), total=total)
    project.run()
    shutil.rmtree(folders["restored"])
    shutil.move(f"{folders['restored']}.backup", folders["restored"])
    for file in folders["copied"].glob("_delta_log/*"):
        file.touch()
    for folder in folders.values():
        for id_ in (30, 40):
            write_deltalake(folder, pa.table({"id": [id_]}), mode="append")
    project.sql("clear cache", "refresh table $s.restored")
    outcome = project.run(ok=False)
    assert "was put back from a copy" in outcome.error("of_restored")
    assert project.rows("of_copied") == [(1,), (2,), (30,), (40,)]
    assert outcome.refresh("total") == "full"


def test_a_stream_starts_at_a_time_from_the_history_and_goes_on_past_a_widening(project):
    project.source("facts", "id int", "1")
    project.insert("facts", "2")
    # The commit's file is written a while after its own timestamp.
    later = time.time() + 0.5
    os.utime(project.location("facts") / f"_delta_log/{2:020}.json", (later, later))
    start = f"startingTimestamp = '{project.sql('describe history $s.facts limit 1')[0][1]}'"
    project.models(
        timed=stream_of("facts", f"with ({start})"),
        fed=model(
            "streaming_table", "select _commit_timestamp as at from stream($s.facts) with (readChangeFeed = true)"
        ),
    )
    project.run()
    assert project.rows("timed") == [(2,)]
    assert set(project.rows("fed")) == {(project.sql("describe history $s.facts limit 1")[0][1],)}

    project.insert("facts", "3")
    project.sql("alter table $s.facts set tblproperties (delta.enableTypeWidening = true)")
    project.sql("alter table $s.facts alter column id type bigint")
    project.insert("facts", str(2**40))
    project.run()
    assert project.rows("timed") == [(2,), (3,), (2**40,)]


def test_vacuum_keeps_what_a_reader_in_another_project_needs(project, new_project):
    reader = new_project("session")
    project.source("facts", "id int, n int", "1, 1")
    project.models(latest=model("apply_changes", "select * from stream($s.facts)", keys="id", sequence_by="n"))
    feed = f"select n from stream({project.schema}.latest) with (readChangeFeed = true)"
    reader.models(changes=model("streaming_table", feed))
    project.run()
    reader.run()
    project.insert("facts", "1, 2")
    project.run()
    then = time.time() - 10 * DAY
    for file in project.location("latest").rglob("*.parquet"):
        os.utime(file, (then, then))
    assert "latest vacuumed" in project.command("vacuum")
    reader.run()
    assert reader.rows("changes") == [(1,), (1,), (2,)]
