"""`unload` and `reload`, and what a run does with a file that has changed."""

import gzip
import os

import pytest

from tests.support.faults import intercept
from tests.support.project import expect, expect_type, model
from tests.support.repairs import FILES, follow_advice, ids, land, repair, streaming

ALL = f"select * from stream {FILES}"


@pytest.mark.essential
def test_a_file_is_unloaded_through_any_query_and_any_change_of_columns(project):
    project.source("names", "id bigint, name string", "1, 'one'", "2, 'two'", "3, 'three'")
    project.models(
        shaped=streaming(
            f"""with files as (select id, n, _metadata.file_size as size from stream {FILES} where n > 0)
            select f.id, named_struct('n', n) as nested, map(name, copy) as named, current_timestamp() as loaded_at
            from (select * from files) f left join $s.names using (id) lateral view explode(array(1, 2)) as copy"""
        ),
        keyed=model("apply_changes", ALL, keys="id", sequence_by="n", stored_as_scd_type=2),
        typed=streaming(ALL),
    )
    project.rules(typed=[expect_type("whole", "id", "int"), expect("small", "n < 5", "drop")])
    land(project, a="id,n 1,1 2,1", b="id,n 1,1 2,2 3,1 3,9")
    project.run()
    land(project, c="id,n,more 1,1.5,x 2,2,y")
    (project.folder / "landing/b.csv").rename(project.write("landing/done/b.csv", ""))
    project.run()
    project.remove("landing")

    for name in ("shaped", "keyed", "typed"):
        assert "computing all rows" not in repair(project, "unload", name, "--file", "done/b.csv")
    assert project.rows("shaped", "id, double(nested.n)") == sorted([(1, 1), (2, 1), (1, 1.5), (2, 2)] * 2)
    history = [(1, 1, 1.5), (1, 1.5, None), (2, 1, 2), (2, 2, None)]
    assert project.rows("keyed", "id, double(__START_AT), double(__END_AT)") == history
    assert project.rows("typed", "id, double(n), more") == [(1, 1, None), (1, 1.5, "x"), (2, 1, None), (2, 2, "y")]


def test_a_long_list_of_files_reaches_the_ledger_in_parts(project, monkeypatch):
    monkeypatch.setattr("dbt.adapters.lakeflow.update.transaction._ROWS_IN_A_STATEMENT", 10)
    project.models(raw=streaming(ALL))
    land(project, **{f"f{n}": f"id {n}" for n in range(10, 35)})
    sent = []
    intercept(monkeypatch, lambda node, statement, send: sent.append(statement) or send())
    project.run()
    assert [entries for statement in sent if (entries := statement.count('"digest"'))] == [10, 10, 5]
    assert "computing all rows" not in repair(project, "unload", "raw", "--file", "f34.csv")
    assert project.run().refresh("raw") == "no_op"
    assert ids(project, "raw") == list(range(10, 34))


def test_an_unloaded_file_stays_out_until_it_is_reloaded(project):
    project.models(copied=model("copy_into", f"select * from {FILES}"))
    land(project, a="id 1", b="id 2")
    project.run()
    land(project, broken="id oops")
    project.run(ok=False)
    version = project.version("copied")
    assert "Did you mean 'landing/b.csv'" in repair(project, "unload", "copied", "--file", "bb.csv", exits=2)
    assert "takes out 1 row" in project.command("unload", "-s", "copied", "--file", "b.csv", "--dry-run")
    assert "Go ahead?" in project.command("unload", "-s", "copied", "--file", "b.csv", exits=1)
    assert (project.version("copied"), len(project.hidden_tables())) == (version, 1)

    repair(project, "unload", "copied", "--file", "landing/b.csv", "broken.csv")
    assert "already done" in repair(project, "unload", "copied", "--file", "b.csv")
    assert project.run().refresh("copied") == "no_op"
    project.run("--full-refresh")
    assert project.run().refresh("copied") == "no_op"
    assert ids(project, "copied") == [1]
    repair(project, "reload", "copied", "--file", "b.csv")
    assert ids(project, "copied") == [1, 2]


def test_a_changed_file_stops_its_model_unless_a_config_chooses(project):
    policies = {name: streaming(ALL, on_file_change=name) for name in ("replace", "add", "keep")}
    project.models(stopped=streaming(ALL), **policies)
    land(project, a="id 1 2", b="id 9")
    project.run()
    os.utime(project.folder / "landing/b.csv", (1_700_000_000, 1_700_000_000))
    land(project, a="id 2 3 4")
    outcome = project.run(ok=False)
    assert "--file landing/a.csv`" in outcome.error("stopped")
    assert [ids(project, name) for name in policies] == [[2, 3, 4, 9], [1, 2, 2, 3, 4, 9], [1, 2, 9]]
    assert outcome["replace"].message == "OK incremental: +2 -1 rows from 1 file"

    repair(project, "reload", "stopped", "--file", "a.csv", "--keep")
    again = project.run()
    assert {again.refresh(name) for name in ("stopped", *policies)} == {"no_op"}
    repair(project, "reload", "stopped", "--file", "a.csv", "--add")
    assert ids(project, "stopped") == [1, 2, 2, 3, 4, 9]
    follow_advice(project, outcome.error("stopped"))
    assert ids(project, "stopped") == [2, 3, 4, 9]
    # No version of a file is missed now.
    project.run("--full-refresh", "-s", "stopped", "replace")


def test_rows_that_no_list_names_are_found_by_a_stored_name_or_from_the_other_files(project, monkeypatch):
    project.models(
        named=streaming(f"select id, _metadata.file_path as source from stream {FILES}"),
        plain=streaming(ALL),
        different=streaming(f"select distinct id from stream {FILES}"),
        total=streaming(f"select sum(id) as id from stream {FILES}"),
    )
    land(project, a="id 1 2", b="id 2 3", c="id 4")
    with monkeypatch.context() as patch:
        # As an earlier release loaded them.
        patch.setattr("dbt.adapters.lakeflow.streaming.micro_batch.FlowQuery.traced", lambda *_: None)
        project.run("--exclude", "total")
    project.run("-s", "total")
    (project.folder / "landing/c.csv").rename(kept := project.folder / "c.csv")

    for name in ("named", "total"):
        repair(project, "unload", name, "--file", "b.csv")
    assert "such as landing/c.csv" in repair(project, "unload", "plain", "--file", "b.csv", exits=2)
    kept.rename(project.folder / "landing/c.csv")
    for name in ("plain", "different"):
        assert "by computing all rows again" in repair(project, "unload", name, "--file", "b.csv")
    land(project, d="id 2 3")
    project.run()
    assert (ids(project, "different"), ids(project, "total")) == ([1, 2, 3, 4], [12])
    assert ids(project, "named") == ids(project, "plain") == [1, 2, 2, 3, 4]
    # That has listed the rows of every file.
    project.remove("landing")
    repair(project, "unload", "plain", "--file", "a.csv")
    assert ids(project, "plain") == [2, 3, 4]


def test_a_row_that_was_repaired_by_hand_is_not_left_behind_unasked(project):
    project.models(kept=streaming(ALL))
    project.rules(kept=[expect("positive", "id > 0", "quarantine")])
    land(project, a="id 1 -2")
    project.run()
    project.sql("update $s.kept__quarantine set id = 2")
    land(project, a="id 1 2 3")
    assert "1 are no longer there" in repair(project, "reload", "kept", "--file", "a.csv", exits=2)
    project.sql("delete from $s.kept__quarantine")
    repair(project, "reload", "kept", "--file", "a.csv", "--allow-missing")
    assert ids(project, "kept") == [1, 2, 3]


def test_a_packed_copy_counts_as_its_original(project):
    def pack(name):
        path = project.folder / f"landing/{name}.csv"
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))

    project.models(raw=streaming(ALL), replacing=streaming(ALL, on_file_change="replace"))
    land(project, a="id 1", b="id 1 2", c="id 3")
    project.run()
    for name in "abc":
        pack(name)
    project.run()
    repair(project, "unload", "raw", "--file", "a.csv")
    land(project, b="id 1 20", c="id 30")
    pack("c")
    follow_advice(project, project.run(ok=False).error("raw"))
    project.run()
    for name in ("raw", "replacing"):
        repair(project, "restate", name, "--where", "true")
    project.run()
    assert (ids(project, "raw"), ids(project, "replacing")) == ([1, 20, 30], [1, 1, 20, 30])


def test_a_file_is_unloaded_after_a_column_has_widened_and_become_text(project):
    project.models(raw=streaming(ALL))
    land(project, a="id,n 1,1")
    project.run()
    land(project, b="id,n 2,1.5")
    project.run()
    project.models(raw=streaming(f"select id, string(n) as n, _rescued_data from stream {FILES}"))
    land(project, c="id,n 3,2.5")
    project.run()
    repair(project, "unload", "raw", "--file", "a.csv")
    assert ids(project, "raw") == [2, 3]


def test_new_content_under_an_unloaded_name_survives_a_full_refresh(project):
    project.models(raw=streaming(ALL, on_file_change="add"))
    land(project, a="id 1", b="id 2")
    project.run()
    repair(project, "unload", "raw", "--file", "a.csv")
    land(project, a="id 10")
    project.run()
    project.run("--full-refresh")
    assert ids(project, "raw") == [2, 10]
