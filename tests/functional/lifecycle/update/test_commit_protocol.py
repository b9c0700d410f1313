"""Crashes, races and tampering. Whatever happens, the next run gives the right tables or says why it cannot."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.faults import crash_at_every_write, intercept, is_write
from tests.support.project import DBT, expect, in_order, model

FILES = "read_files('landing', format => 'csv')"
FROM_FILES = ("copied", "changed")
KINDS = {
    "copied": model("copy_into", f"select id, amount from {FILES}"),
    "streamed": model("streaming_table", "select id, amount, rand() as luck from stream($s.rows)"),
    "changed": model("apply_changes", f"select id, amount from stream {FILES}", keys="id", sequence_by="amount"),
    "viewed": model("materialized_view", "select id, amount from $s.rows"),
}
STAGED = model("materialized_view", "select id % 2 as odd, sum(amount) as total from $s.rows group by 1")


class Pipeline:
    """Each materialization with a quarantine, over the same growing input."""

    def __init__(self, project, names=(*KINDS, "staged")):
        self.project, self.names, self.rows = project, names, []
        project.source("rows", "id bigint, amount bigint")
        project.models(**{name: {**KINDS, "staged": STAGED}[name] for name in names})
        project.rules(
            **{
                name: [
                    expect(f"{name}_positive", "amount > 0", "quarantine"),
                    expect(f"{name}_small", "abs(amount) < 99"),
                ]
                for name in names
                if name in KINDS
            }
        )

    def grow(self):
        step = len(self.rows) + 1
        new = [(step % 3, step), (100 + step, -100 - step)]
        self.rows += new
        self.project.write(f"landing/{step}.csv", "id,amount\n" + "".join(f"{a},{b}\n" for a, b in new))
        self.project.insert("rows", *(f"{a}, {b}" for a, b in new))

    def crash(self, monkeypatch, prepare, *flags):
        return crash_at_every_write(self.project, self.names, monkeypatch, prepare, self.check, *flags)

    def check(self, names=None):
        good = [row for row in self.rows if row[1] > 0]
        expected = {
            "changed": dict(good).items(),
            "staged": [(odd, sum(b for a, b in self.rows if a % 2 == odd)) for odd in {a % 2 for a, _ in self.rows}],
        }
        for name in names or self.names:
            assert self.project.rows(name, "*" if name == "staged" else "id, amount") == in_order(
                expected.get(name, good)
            )
            if name in KINDS:
                held = self.project.rows(f"{name}__quarantine", "id, amount, size(_failed_expectations)")
                assert held == in_order((*row, 2) for row in self.rows if row[1] < 0), name


@pytest.mark.parametrize(
    ("name", "writes"),
    # The outbox, the commit, each side table, and the outbox's removal.
    # For `staged`: the new stage, the commit, and the removal of the old stage and of one that a crash left.
    [("copied", 5), ("streamed", 4), ("changed", 6), ("viewed", 4), ("staged", 4)],
)
@pytest.mark.essential
def test_an_update_survives_a_crash_at_each_write(project, monkeypatch, name, writes):
    pipeline = Pipeline(project, [name])
    pipeline.grow()
    project.run()
    assert len(pipeline.crash(monkeypatch, pipeline.grow)[name]) == writes
    pipeline.check()
    assert [commit[4] for commit in project.sql(f"describe history $s.{name}") if "CREATE" in commit[4]] == [
        "CREATE TABLE AS SELECT"
    ]
    assert not [table for table in project.hidden_tables() if "outbox" in table]
    if name == "streamed":
        assert len(project.rows("streamed", "distinct luck")) == len(pipeline.rows) // 2


@pytest.mark.long
@pytest.mark.through_dbt
def test_rows_that_are_judged_by_chance_are_judged_once_across_crashes(project, monkeypatch):
    project.source("rows", "id bigint")
    project.models(lucky=model("streaming_table", "select id, rand() as luck from stream($s.rows)"))
    project.rules(lucky=[expect("below_half", "luck < .5", "quarantine"), expect("low", "luck < .4", "quarantine")])
    ids = []

    def grow():
        project.sql(f"insert into $s.rows select id from range({len(ids)}, {len(ids) + 200})")
        ids.extend(range(len(ids), len(ids) + 200))

    def check(_):
        kept, held = project.rows("lucky"), project.rows("lucky__quarantine", "id, luck, _failed_expectations")
        assert sorted(row[0] for row in kept + held) == ids
        assert all(luck < 0.4 for _, luck in kept)
        assert all(("below_half" in broken) == (luck >= 0.5) and "low" in broken for _, luck, broken in held)
        count = "int(get_json_object(details, '$.flow_progress.data_quality.quarantined_records'))"
        assert project.sql(f"select sum({count}) from $s__lakeflow.event_log") == [(len(held),)]

    project.run()
    assert crash_at_every_write(project, ["lucky"], monkeypatch, grow, check)["lucky"]


@pytest.mark.long
def test_a_compaction_survives_a_crash_at_each_write(project, monkeypatch):
    monkeypatch.setattr("dbt.adapters.lakeflow.materializations.apply_changes.journal._EVENTS_WORTH_COMPACTING", 0)
    monkeypatch.setattr("dbt.adapters.lakeflow.materializations.apply_changes.journal._GROWTH_BETWEEN_COMPACTIONS", 0)
    project.source("rows", "id int, lsn int", "0, 100")
    project.models(latest=model("apply_changes", "select * from stream($s.rows)", keys="id", sequence_by="lsn"))
    project.run()
    keys = [0]

    def check(_):
        assert project.rows("latest") == [(key, 100) for key in keys]
        assert sorted(project.sql(f"select id from {project.hidden('latest__journal')}")) == [(key,) for key in keys]

    def grow():
        project.insert("rows", f"{keys[-1]}, 1", f"{len(keys)}, 100")
        keys.append(len(keys))

    statements = crash_at_every_write(project, ["latest"], monkeypatch, grow, check)["latest"]
    assert any(sql.startswith("CREATE OR REPLACE TABLE") and "latest__journal" in sql for sql in statements)


@pytest.mark.long
def test_a_first_build_survives_a_crash_at_each_write(thrift_project, monkeypatch):
    pipeline = Pipeline(thrift_project)
    pipeline.grow()

    def drop_everything():
        for name in pipeline.names:
            thrift_project.sql(f"drop table if exists $s.{name}", f"drop table if exists $s.{name}__quarantine")

    assert all(pipeline.crash(monkeypatch, drop_everything).values())


@pytest.mark.long
def test_a_full_refresh_survives_a_crash_at_each_write(thrift_project, monkeypatch):
    pipeline = Pipeline(thrift_project)
    pipeline.grow()
    thrift_project.run()
    assert all(pipeline.crash(monkeypatch, pipeline.grow, "--full-refresh").values())


@pytest.mark.long
def test_a_build_that_never_reached_the_catalog_is_taken_over(project):
    pipeline = Pipeline(project, ("copied",))
    pipeline.grow()
    project.run()
    folders = [project.location(name) for name in ("copied", "copied__quarantine")]
    for folder in folders:
        shutil.copytree(folder, f"{folder}.kept")
        project.sql(f"drop table $s.{folder.name}")
        shutil.move(f"{folder}.kept", folder)
    pipeline.grow()
    project.run()
    pipeline.check()


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        pytest.param(("changed",), (), id="update"),
        pytest.param(("copied", "staged"), (), id="other_updates", marks=pytest.mark.long),
        pytest.param(("copied", "changed", "staged"), ("--full-refresh",), id="full_refresh", marks=pytest.mark.long),
    ],
)
@pytest.mark.essential
def test_a_run_that_loses_a_race_writes_nothing_twice(thrift_project, monkeypatch, names, flags):
    """Another process does the whole update just before this one's commit is sent."""
    project = thrift_project
    pipeline = Pipeline(project, names)
    pipeline.grow()
    project.run()
    pipeline.grow()
    rival = [DBT, "run", *flags, "--target-path", "rival", "--log-path", "rival"]
    raced = set()

    def racing(node, sql, send):
        if node and node not in raced and is_write(sql) and "outbox" not in sql.split("SELECT")[0]:
            raced.add(node)
            subprocess.run([*rival, "--select", node], cwd=project.folder, check=True, capture_output=True)
        return send()

    intercept(monkeypatch, racing)
    outcome = project.run()
    assert raced == set(pipeline.names)
    assert {outcome.refresh(name) for name in pipeline.names} == {"no_op"}
    pipeline.check()


@pytest.mark.long
def test_runs_at_the_same_moment(thrift_project):
    project = thrift_project
    pipeline = Pipeline(project, ("copied", "streamed"))

    def run(folder):
        command = [DBT, "run", "--target-path", folder, "--log-path", folder]
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)

    for _ in ("the first build", "an update"):
        pipeline.grow()
        with ThreadPoolExecutor() as pool:
            for finished in pool.map(run, ("one", "two")):
                assert finished.returncode == 0, finished.stdout
        pipeline.check()


def restore_a_quarantine(project):
    """Take the quarantine of `kept` back past its last update, and leave the rows 2 and -2 waiting."""
    project.source("src", "id int", "-1")
    project.models(kept=model("streaming_table", "select id from stream($s.src)"))
    project.rules(kept=[expect("positive", "id > 0", "quarantine")])
    project.run()
    project.insert("src", "-3")
    project.run()
    project.sql("restore table $s.kept__quarantine to version as of 0")
    project.insert("src", "2", "-2")


def test_a_restored_quarantine_is_written_off_although_the_last_update_wrote_to_it(project):
    restore_a_quarantine(project)
    assert "to go on without its rows" in project.run(ok=False).error("kept")
    assert project.run("--vars", "{lakeflow_allow_data_loss: kept}").refresh("kept") == "incremental"
    assert project.rows("kept") == [(2,)]
    assert project.rows("kept__quarantine", "id") == [(-2,)]


@pytest.mark.long
def test_a_run_that_loses_the_race_to_make_a_restored_quarantine_anew_leaves_its_rows(thrift_project, monkeypatch):
    project, write_off = thrift_project, ("--vars", "{lakeflow_allow_data_loss: kept}")
    restore_a_quarantine(project)
    rivals = []

    def racing(node, sql, send):
        if not rivals and is_write(sql) and "kept__quarantine" in sql.split("SELECT")[0]:
            command = [DBT, "run", *write_off, "--target-path", "rival", "--log-path", "rival"]
            rivals.append(subprocess.run(command, cwd=project.folder, check=True, capture_output=True))
        return send()

    intercept(monkeypatch, racing)
    assert project.run(*write_off).refresh("kept") == "no_op"
    assert rivals
    assert (project.rows("kept"), project.rows("kept__quarantine", "id")) == ([(2,)], [(-2,)])


def test_progress_that_cannot_be_proved_stops_the_model(project):
    names = ("restored", "no_ledger", "emptied", "behind", "no_quarantine", "cloned")
    project.models(**dict.fromkeys(names[:-1], KINDS["copied"]))
    project.rules(no_quarantine=[expect("positive", "amount > 0", "quarantine")])
    for step in (1, 2):
        project.write(f"landing/{step}.csv", f"id,amount\n{step},1\n")
        project.run()
    project.models(cloned=KINDS["copied"])
    project.sql(
        "create table $s.cloned shallow clone $s.behind",
        "restore table $s.restored to version as of 0",
        f"drop table {project.hidden('no_ledger__ledger')}",
        f"delete from {project.hidden('emptied__ledger')}",
        f"restore table {project.hidden('behind__ledger')} to version as of 0",
        "drop table $s.no_quarantine__quarantine",
    )
    stopped = project.run(ok=False)
    causes = ("RESTORE at version 2", "is missing", "shows DELETE", "shows RESTORE", "is missing", "no checkpoint")
    for name, cause in zip(names, causes, strict=True):
        assert cause in stopped.error(name)
        assert "--full-refresh" in stopped.error(name)

    write_off = ("--select", "no_quarantine", "--vars", "{lakeflow_allow_data_loss: no_quarantine}")
    project.source("no_quarantine__quarantine", "id int", "7")
    assert "must first rename or drop" in project.run(*write_off[:2], ok=False).error("no_quarantine")
    assert "is not this model's quarantine" in project.run(*write_off, ok=False).error("no_quarantine")
    project.sql("alter table $s.no_quarantine__quarantine rename to $s.set_aside")
    project.run(*write_off)
    assert project.rows("set_aside") == [(7,)]
    project.write("landing/3.csv", "id,amount\n3,1\n")
    assert project.run("--select", "no_quarantine").refresh("no_quarantine") == "incremental"
    unchecked = project.run("--full-refresh", "--exclude", "no_quarantine", ok=False)
    for name in names[1:4]:
        assert "may lose the rows of files that are gone" in unchecked.error(name)
    project.run("--full-refresh", "--select", *names[1:4], "--vars", json.dumps({"lakeflow_allow_data_loss": names}))
    for name in names:
        assert project.rows(name, "id") == [(1,), (2,), (3,)]


@pytest.mark.long
@pytest.mark.through_dbt
def test_the_event_logs_copy_serves_once_log_cleanup_has_taken_the_record(project):
    project.source("rows", "id int", "1")
    project.models(**dict.fromkeys(("covered", "gapped"), model("streaming_table", "select * from stream($s.rows)")))
    project.run()
    for name, commits in (("covered", 1), ("gapped", 2)):
        for number in range(commits):
            project.sql(f"alter table $s.{name} set tblproperties (delta.checkpointInterval = 1, n = {number})")
        for version in range(commits):
            (project.location(name) / f"_delta_log/{version:020}.json").unlink()
    project.insert("rows", "2")
    outcome = project.run(ok=False)
    assert outcome.refresh("covered") == "incremental"
    assert project.rows("covered") == [(1,), (2,)]
    assert "holds no checkpoint" in outcome.error("gapped")


@pytest.mark.long
@pytest.mark.through_dbt
def test_the_event_logs_copy_also_keeps_a_table_from_replacing_rows_whose_files_are_gone(project):
    project.write("landing/1.csv", "id,amount\n1,1\n")
    project.models(copied=KINDS["copied"])
    project.run()
    project.sql("alter table $s.copied set tblproperties (delta.checkpointInterval = 1)")
    (project.location("copied") / f"_delta_log/{0:020}.json").unlink()
    project.remove("landing/1.csv")
    project.models(copied=model("table", "select 2 as id"))
    assert "loaded files that are gone" in project.run("--full-refresh", ok=False).error("copied")


@pytest.mark.essential
def test_a_record_from_a_newer_version_is_refused(project):
    project.source("rows", "id int", "1")
    project.models(streamed=model("streaming_table", "select * from stream($s.rows)"))
    project.run()
    note = json.dumps({"lakeflow_record": {"format": 99}}, separators=(",", ":"))
    project.sql(f"insert into $s.streamed with (userMetadata = '{note}') values (2)")
    assert "format 99" in project.run(ok=False).error("streamed")


def test_a_commit_that_another_driver_has_overwritten_stops_the_model(project):
    pipeline = Pipeline(project, ["copied", "streamed"])
    for _ in range(2):
        pipeline.grow()
        project.run()
    pipeline.grow()
    project.run("--select", "streamed")
    for name in pipeline.names:
        # The other driver's attempt had the same input, and wrote its own side tables too late.
        log = project.location(name) / "_delta_log"
        commit = [each for each in sorted(log.glob("*.json")) if "lakeflow_record" in each.read_text()][1]
        attempt = json.loads(json.loads(commit.read_text().splitlines()[0])["commitInfo"]["userMetadata"])
        commit.write_text(commit.read_text().replace(attempt["lakeflow_record"]["attempt"], "0" * 32))
        commit.with_name(f".{commit.name}.crc").unlink()
    outcome = project.run(ok=False)
    assert all("another Spark driver has overwritten" in outcome.error(name) for name in pipeline.names)
