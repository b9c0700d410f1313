"""`dbt-lakeflow restate`."""

import pytest

from tests.support.project import expect, model
from tests.support.repairs import FILES, ids, land, repair, streaming


@pytest.mark.essential
def test_it_needs_only_the_input_of_the_matching_rows(project):
    project.source("rows", "id int, n int", "1, 1", "2, 2", "3, 3", "4, 4")
    stream = "stream($s.rows) with (ignoreDeletes = true)"
    project.models(kept=streaming(f"select id, n * 100 as n from {stream}"))
    project.run()
    project.sql("delete from $s.rows where id = 1")
    project.run()
    project.insert("rows", "5, 5")
    project.models(kept=streaming(f"select id, n, n * 2 as twice from {stream} where id <> 4"))
    version = project.version("kept")

    def refusal(condition):
        return repair(project, "restate", "kept", "--where", condition, exits=2)

    assert "would lose 1 row whose input may be gone" in refusal("id < 4")
    assert "only with their old values" in refusal("n between 200 and 300")
    assert "matches none" in refusal("id > 4")
    assert "Valid choices: id, n, twice" in refusal("idd = 1")
    assert "not one whole condition" in refusal("true) or (true")
    assert "rand()" in refusal("rand() < 0.5")
    assert project.version("kept") == version

    assert "takes out 2 rows, and puts in 2" in repair(project, "restate", "kept", "--where", "id in (2, 3)")
    project.run()
    assert project.rows("kept") == [(1, 100, None), (2, 2, 4), (3, 3, 6), (4, 400, None), (5, 5, 10)]


def test_it_applies_todays_rules_and_files_can_be_unloaded_afterwards(project):
    project.models(kept=streaming(f"select id, n from stream {FILES}"))
    project.rules(kept=[expect("small", "n < 5", "quarantine")])
    land(project, a="id,n 1,1 2,7", b="id,n 3,4 4,8", c="id,n 5,1")
    project.run()
    project.remove("landing/c.csv")
    project.models(kept=streaming(f"select id, n + 10 as n from stream {FILES}"))
    project.rules(kept=[expect("even", "n % 2 = 0", "quarantine")])
    assert "such as landing/c.csv" in repair(project, "restate", "kept", "--where", "true", exits=2)
    repair(project, "restate", "kept", "--where", "id < 4")
    assert project.rows("kept") == [(3, 14), (5, 1)]
    assert project.rows("kept__quarantine", "id, n") == [(1, 11), (2, 17), (4, 8)]
    repair(project, "unload", "kept", "--file", "b.csv")
    assert (ids(project, "kept"), ids(project, "kept__quarantine")) == ([5], [1, 2])


def test_it_picks_the_events_of_apply_changes_and_reads_a_change_feed_again(project):
    project.source("rows", "id int, n int", "1, 1")
    feed = "from stream($s.rows) with (readChangeFeed = true) where _change_type <> 'update_preimage'"
    config = {"keys": "id", "sequence_by": "version", "stored_as_scd_type": 2, "except_column_list": ["version"]}
    project.models(
        history=model("apply_changes", f"select id, n * 0 as n, _commit_version as version {feed}", **config)
    )
    project.run()
    project.sql("update $s.rows set n = 2", "update $s.rows set n = 3")
    project.run()
    project.models(history=model("apply_changes", f"select id, n, _commit_version as version {feed}", **config))
    repair(project, "restate", "history", "--where", "version <= 2")
    assert project.rows("history") == [(1, 0, 3, None), (1, 1, 1, 2), (1, 2, 2, 3)]
