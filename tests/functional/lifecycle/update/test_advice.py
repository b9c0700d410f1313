"""Following the first advice of a stop loses no row, and doubles none."""

import re
from dataclasses import dataclass, field

from tests.support.files import deliver, from_files
from tests.support.project import expect, model
from tests.support.repairs import follow_advice

FACTS = "stream($s.facts)"
MARKED = f"{FACTS} watermark ts delay of interval 1 day"
SYNCED = {"unique_key": "id", "on_schema_change": "sync_all_columns"}
NO_WIDENING, WIDENING = ({"tblproperties": {"delta.enableTypeWidening": allowed}} for allowed in (False, True))


def stream(sql, **config):
    return model("streaming_table", sql, **config)


def stream_of(name, options=""):
    return stream(f"select id from stream({name}) {options}")


def applied(sequence):
    return model("apply_changes", f"select id, {sequence} as seq from {FACTS}", keys="id", sequence_by="seq")


def advice_of(message):
    """What it says up to the second way on."""
    return re.split(r" Or:|, or (?:run|drop|cast) ", " ".join(message.split()))[0]


@dataclass
class Edit:
    before: str
    after: str
    advice: str
    # The model as the advice would have it. By default, as it was before.
    advised: str | None = None
    ids: list[int] = field(default_factory=lambda: [1, 2, 3])


def test_after_an_edit(project):
    plain, backfill = f"select id from {FACTS}", "select id from $s.other"
    edits = {
        "deduplicated": Edit(
            stream(f"select distinct id from {FACTS}"), stream(f"select distinct id, ts from {FACTS}"), "Undo the edit"
        ),
        "retyped": Edit(
            stream(plain),
            stream(f"select boolean(id) as id from {FACTS}"),
            "Cast it to int",
            stream(f"select cast(boolean(id) as int) * id as id from {FACTS}"),
        ),
        "widened": Edit(
            stream(plain, **NO_WIDENING),
            stream(f"select bigint(id) as id from {FACTS}", **NO_WIDENING),
            "Set `delta.enableTypeWidening: true`",
            stream(f"select bigint(id) as id from {FACTS}", **WIDENING),
        ),
        "synced": Edit(
            model("incremental", "select id from $s.facts", **SYNCED),
            model("incremental", "select bigint(id) as id from $s.facts", **SYNCED),
            "add `delta.enableTypeWidening: true`",
            model("incremental", "select bigint(id) as id from $s.facts", **SYNCED, **WIDENING),
        ),
        "resequenced": Edit(applied("id"), applied("ts"), "Cast it"),
        "rekinded": Edit(stream(plain), model("table", "select 0 as id"), "Change `materialized` back"),
        "ungrouped": Edit(stream(f"select id, count(*) as n from {FACTS} group by id"), stream(plain), "Undo the edit"),
        "repartitioned": Edit(
            stream(f"select * from {FACTS}"), stream(f"select * from {FACTS}", partition_by="id"), "Change it back"
        ),
        "renamed": Edit(stream(f"/* flow: a */ {plain}"), stream(f"/* flow: b */ {plain}"), "Name it `a` again"),
        "redirected": Edit(
            stream(plain),
            stream_of("$s.other"),
            "begin its flow with a new /* flow: name */",
            stream("/* flow: other */ select id from stream($s.other)"),
            [1, 2, 9],
        ),
        "refilled": Edit(
            stream(f"{plain} union all {backfill}"),
            stream(f"{plain} union all {backfill} join range(20) using (id) join $s.facts f on f.id = 1"),
            "If it is an edit, undo that",
            ids=[1, 2, 3, 9],
        ),
    }
    project.source("facts", "id int, ts timestamp", "1, '2024-01-01'", "2, '2024-01-01'")
    project.source("other", "id int", "9")
    project.models(**{name: edit.before for name, edit in edits.items()})
    project.run()

    project.insert("facts", "3, '2024-01-02'")
    project.models(**{name: edit.after for name, edit in edits.items()})
    stopped = project.run(ok=False)
    advice = {name: advice_of(stopped.error(name)) for name in edits}
    assert {name: advice[name] for name, edit in edits.items() if edit.advice not in advice[name]} == {}

    project.models(**{name: edit.advised or edit.before for name, edit in edits.items()})
    project.run()
    found = {name: [id_ for (id_,) in project.rows(name, "id")] for name in edits}
    assert found == {name: edit.ids for name, edit in edits.items()}


def test_where_the_advice_is_a_full_refresh(project):
    """It gives every row once while the input is whole, and changes nothing once some of it is gone."""
    project.source("facts", "id int, ts timestamp", "1, '2024-01-01'", "2, '2024-01-01'")
    deliver(project, {"landing/1.csv": "id\n1\n", "landing/2.csv": "id\n2\n"})
    plain = f"select id from {FACTS}"
    project.models(
        stateless=stream(f"select distinct id, ts from {MARKED}"),
        grouped=stream(plain),
        streamed=stream("select id from stream($s.facts) where false union all select id from read_files('landing')"),
        unlisted=from_files("'landing', maxFilesPerTrigger => 1", columns="id"),
    )
    project.run()
    damaged = (name for name in project.hidden_tables() if name.startswith(("stateless__state", "unlisted__ledger")))
    project.sql(*(f"drop table $s__lakeflow.{name}" for name in damaged))
    project.insert("facts", "3, '2024-01-02'")
    deliver(project, {"landing/3.csv": "id\n3\n"})
    from_landing = "select id from stream read_files('landing')"
    project.models(
        grouped=stream(f"select id, count(*) as n from {FACTS} group by id"),
        streamed=stream(f"select id from stream($s.facts) where false union all {from_landing}"),
    )
    names = ("stateless", "grouped", "streamed", "unlisted")
    stopped = project.run(ok=False)
    assert [name for name in names if "Run it with --full-refresh" not in advice_of(stopped.error(name))] == []

    refreshed = project.run("--full-refresh", ok=False)
    assert [project.rows(name, "id") for name in names[:3]] == [[(1,), (2,), (3,)]] * 3
    assert "cannot be checked" in refreshed.error("unlisted")
    assert project.rows("unlisted") == [(1,), (2,)]


def test_where_another_table_is_in_the_way(project):
    deliver(project, {"landing/1.csv": "id\n1\n", "landing/2.csv": "id\n2\n"})
    project.source("facts", "id int", "1", "2")
    for name in ("adopted", "ruled__quarantine"):
        project.source(name, "id bigint", "1")
    project.models(adopted=from_files("'landing'", "copy_into"), ruled=stream_of("$s.facts"), old=stream_of("$s.facts"))
    project.rules(ruled=[expect("even", "id % 2 = 0", "quarantine")])
    stopped = project.run(ok=False)
    assert "list the files that they came from in `exclude_files`" in advice_of(stopped.error("adopted"))
    assert advice_of(stopped.error("ruled")).endswith("Rename it")

    project.sql("alter table $s.ruled__quarantine rename to $s.mine")
    project.source("new", "id int", "7")
    project.remove("models/old.sql")
    project.models(
        adopted=from_files("'landing'", "copy_into", adopt_existing=True, exclude_files=["1.csv"]),
        new=stream(f"select id from {FACTS}", renamed_from="old"),
    )
    assert "Otherwise rename or drop it" in project.run(ok=False).error("new")
    project.sql("alter table $s.new rename to $s.also_mine")
    project.run()
    assert project.rows("adopted") == project.rows("new") == [(1,), (2,)]
    assert [project.rows(name, "id") for name in ("ruled", "ruled__quarantine", "mine")] == [[(2,)], [(1,)], [(1,)]]


def test_after_a_change_of_the_input(project):
    for name in ("purged", "replaced"):
        project.source(name, "id int", "1", "2")
    deliver(project, {"landing/1.csv": "id\n1\n", "days/1.csv": "id,n\n1,1\n"})
    snapshots = {"keys": "id", "from_snapshot": True, "stored_as_scd_type": 2}
    project.models(
        of_purged=stream_of("$s.purged"),
        of_replaced=stream_of("$s.replaced"),
        loaded=from_files("'landing'", columns="id"),
        days=model("apply_changes", "select id, n from stream read_files('days')", **snapshots),
    )
    project.run()
    project.sql("delete from $s.purged where id = 1", "create or replace table $s.replaced using delta as select 2 id")
    for name in ("purged", "replaced"):
        project.insert(name, "3")
    deliver(project, {"landing/1.csv": "id\n1\n2\n", "days/2.csv": "id,n\n1,2\n", "days/3.csv": "id,n\n1,3\n"})

    outcome = project.run(ok=False)
    for name, option in (("purged", "ignoreDeletes"), ("replaced", "skipChangeCommits")):
        message = outcome.error(f"of_{name}")
        assert f". To keep its rows and go on, run `dbt-lakeflow reset --select of_{name} --past 2`" in message
        assert f"stream it with ({option} = true)" in message
        project.models(**{f"of_{name}": stream_of(f"$s.{name}", f"with ({option} = true)")})
    follow_advice(project, outcome.error("loaded"))
    assert "list all but the oldest in `exclude_files` (3.csv)" in outcome.error("days")
    for waiting in (["3.csv"], []):
        days = "select id, n from stream read_files('days')"
        project.models(days=model("apply_changes", days, exclude_files=waiting, **snapshots))
        project.run()
    assert project.rows("of_purged") == project.rows("of_replaced") == [(1,), (2,), (3,)]
    assert (project.rows("loaded"), project.rows("days", "n")) == ([(1,), (2,)], [(1,), (2,), (3,)])
    deliver(project, {"days/3.csv": "id,n\n1,30\n"})
    assert "add, which applies it as a new snapshot" in project.run("-s", "days", ok=False).error("days")


def test_after_a_full_refresh_that_lost_nothing_the_first_advice_is_another(project):
    project.source("rows", "id int", "1")
    project.models(first=stream_of("$s.rows"), second=stream_of("{{ ref('first') }}"))
    project.run()
    project.models(first=model("streaming_table", "select id + 1 as id from stream($s.rows)"))
    project.run("-s", "first", "--full-refresh")
    message = project.run(ok=False).error("second")
    assert message.index("--full-refresh") < message.index("dbt-lakeflow reset")
    project.run("-s", "second", "--full-refresh")
    assert project.rows("second") == [(2,)]
