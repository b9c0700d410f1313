"""`deduplicate_by`, and `unique` as a rule."""

from random import Random

import pytest

from tests.support.faults import crash_at_every_write
from tests.support.project import expect, expect_type, in_order, model, unique, view
from tests.support.repairs import follow_advice, repair

STREAM = "select * from stream($s.rows)"
TIMED = f"{STREAM} watermark ts delay of interval 1 hour"


def streaming(sql, **config):
    return model("streaming_table", sql, **config)


@pytest.mark.essential
def test_the_first_row_of_a_key_that_passes_the_rules_is_kept(project):
    project.source("rows", "id int, n int, ts timestamp", "1, 5, null", "1, 3, null", "2, -1, null", "2, 7, null")
    project.write("landing/1.csv", "id,n\n1,5\n1,3\n2,-1\n2,7\n")
    files = "select id, n from stream read_files('landing', format => 'csv')"
    queries = {
        "exact": STREAM,
        "timed": TIMED.replace("ts delay", "timestamp '2024-01-01' as t delay"),
        "landed": files,
    }
    project.models(**{name: streaming(sql, deduplicate_by="id") for name, sql in queries.items()})
    # The key is compared as it is stored, so '1 ' and '1' are one.
    spelt = queries["timed"].replace("*", "concat(id, repeat(' ', n)) as id, n, t")
    project.models(timed=streaming(spelt, deduplicate_by="id"))
    rules = {name: [expect(f"positive_{name}", "n > 0", "quarantine")] for name in queries}
    project.rules(**rules | {"timed": [*rules["timed"], expect_type("whole", "id", "int")]})
    first = project.run()
    project.insert("rows", "1, 1, null", "3, -2, null", "null, 8, null", "null, 9, null")
    project.write("landing/2.csv", "id,n\n1,1\n3,-2\n,8\n,9\n")
    second = project.run()
    for name in queries:
        assert first.response(name)["rows_duplicate"] == 1
        assert second[name].message.endswith("1 quarantined, 2 duplicate") and second.refresh(name) == "incremental"
        assert project.rows(name, "id, n") == [(None, 8), (1, 3), (2, 7)]
        assert project.rows(f"{name}__quarantine", "int(id), n") == [(2, -1), (3, -2)]
    assert [name for name in project.hidden_tables() if name.startswith("exact")] == []


@pytest.mark.essential
def test_each_action_of_unique_on_each_kind_of_model(project):
    project.source("rows", "id int, n int", "1, 1", "2, 1", "null, 1", "null, 2")
    actions = ("warn", "drop", "quarantine", "fail")
    models = {f"stream_{action}": streaming(STREAM) for action in actions}
    models |= {f"view_{action}": view("select * from $s.rows", refresh_policy="incremental") for action in actions}
    project.models(**models, pairs=streaming(STREAM))
    pairs = {"name": "pair", "arguments": {"combination_of_columns": ["id", "n"]}, "config": {"on_violation": "drop"}}
    project.rules(
        **{name: [unique(f"unique_{name}", "id", name.partition("_")[2])] for name in models},
        pairs=[{"dbt_utils.unique_combination_of_columns": pairs}],
    )
    project.run()
    before = project.rows("rows")
    project.insert("rows", "1, 2", "3, 2", "3, 1", "null, 1")
    outcome, kept = project.run(ok=False), sorted([*before, (None, 1), (3, 1)], key=lambda row: (row[0] or 0, row[1]))
    for kind in ("stream", "view"):
        assert "(id is unique)" in outcome.error(f"{kind}_fail")
        assert project.rows(f"{kind}_fail") == before
        assert project.rows(f"{kind}_warn") == project.rows("rows")
        assert project.rows(f"{kind}_drop") == project.rows(f"{kind}_quarantine") == kept
        assert project.rows(f"{kind}_quarantine__quarantine", "id, n") == [(1, 2), (3, 2)]
        assert outcome.refresh(f"{kind}_drop") == "incremental"
    assert outcome["pairs"].message == "OK incremental: +3 rows, 1 dropped"


def test_a_table_that_exists_can_begin_to_deduplicate_and_reads_only_the_keys_that_it_must(project):
    project.source("rows", "id bigint, text string")
    project.models(once=streaming(STREAM))
    for part in range(2):
        project.sql(f"insert into $s.rows select id, sha2(string(id), 512) from range({part}0000, {part + 1}0000)")
        project.run()
    project.models(once=streaming(STREAM, deduplicate_by="id"))
    # Were the older rows read, the run would fail.
    oldest = min(project.location("once").glob("*.parquet"), key=lambda file: file.stat().st_mtime)
    oldest.rename(moved := oldest.with_suffix(".moved"))
    project.insert("rows", "19999, 'again'", "20000, 'new'")
    assert project.run()["once"].message == "OK incremental: +1 row, 1 duplicate"
    moved.rename(oldest)
    assert project.rows("once", "count(*), count_if(text = 'again')") == [(20001, 0)]


@pytest.mark.through_dbt
def test_repairs_keep_one_row_for_each_key(project):
    project.write("landing/1.csv", "id,n\n1,5\n2,-1\n3,-1\n")
    files = "select id, n from stream read_files('landing', format => 'csv')"
    project.models(once=streaming(files, deduplicate_by="id"))
    project.rules(once=[expect("positive", "n > 0", "quarantine")])
    project.run()
    project.write("landing/2.csv", "id,n\n1,1\n2,2\n")
    project.run()
    repair(project, "restate", "once", "--where", "true")
    assert project.rows("once") == [(1, 5), (2, 2)]
    project.sql("update $s.once__quarantine set n = 9")
    project.command("replay")
    assert project.rows("once") == [(1, 5), (2, 2), (3, 9)]
    assert project.rows("once__quarantine", "id, _failed_expectations[0]") == [(2, "deduplicate_by")]
    repair(project, "unload", "once", "--file", "1.csv", "--vars", "{lakeflow_allow_data_loss: once}")
    assert project.rows("once") == [(1, 1), (2, 2)]


def test_mistakes_are_named_and_other_ways_point_to_it(project):
    project.source("rows", "id int, ts timestamp", "1, now()")
    project.models(
        misspelt=streaming(STREAM, deduplicate_by="idd"),
        misspelt_timed=streaming(TIMED, deduplicate_by="idd"),
        of_a_view=view("select * from $s.rows", deduplicate_by="id"),
        total=streaming("select id, count(*) as n from stream($s.rows) group by id", deduplicate_by="id"),
        qualified=streaming(f"{STREAM} qualify row_number() over (partition by id order by ts) = 1"),
        numbered=streaming("select *, row_number() over (partition by id order by ts) as n from stream($s.rows)"),
        keyed=streaming(STREAM, unique_key="id"),
    )
    outcome = project.run(ok=False)
    for name in outcome.results:
        assert "`deduplicate_by`" in outcome.error(name)
    assert "Did you mean 'id'?" in outcome.error("misspelt")


@pytest.mark.long
def test_deduplication_survives_a_crash_at_each_write(project, monkeypatch):
    project.source("rows", "id int, ts timestamp", "0, now()")
    project.models(exact=streaming(STREAM, deduplicate_by="id"), timed=streaming(TIMED, deduplicate_by="id"))
    project.models(unique=streaming(STREAM))
    project.rules(unique=[unique("one", "id", "quarantine")])
    project.run()
    ids = [0]

    def grow():
        ids.append(len(ids))
        project.insert("rows", f"{ids[-2]}, now()", f"{ids[-1]}, now()")

    def check(names):
        for name in names:
            assert project.rows(name, "id") == [(id_,) for id_ in ids]
        assert "unique" not in names or project.rows("unique__quarantine", "id") == [(id_,) for id_ in ids[:-1]]

    crashes = crash_at_every_write(project, ["exact", "timed", "unique"], monkeypatch, grow, check)
    assert len(crashes["timed"]) >= 3 and len(crashes["unique"]) >= 3


def one_by_one(held, rows):
    """The rows that a table has if they arrive singly, with `id` deduplicated and `mail` unique."""
    kept, quarantined = list(held), []
    for id_, mail in sorted(rows, key=lambda row: (row[0], row[1] is None, row[1])):
        if id_ not in {row[0] for row in kept}:
            (quarantined if mail is not None and mail in {row[1] for row in kept} else kept).append((id_, mail))
    return kept, quarantined


def test_with_several_keys_a_row_that_is_left_out_takes_none_of_them(project):
    chain = [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (3, 3), (4, 3), (5, None), (6, None), (6, None)]
    random = Random(1)
    batches = [
        chain,
        [(7, 1), (7, 7), (8, 2), (1, 9), (9, 9)],
        [(random.randrange(30), random.randrange(30)) for _ in range(40)],
    ]
    project.source("rows", "id int, mail int")
    project.models(once=streaming(STREAM, deduplicate_by="id"))
    project.rules(once=[unique("one_mail", "mail", "quarantine")])
    kept, quarantined = [], []
    for rows in batches:
        project.insert("rows", *(f"{id_}, {'null' if mail is None else mail}" for id_, mail in rows))
        project.run()
        kept, refused = one_by_one(kept, rows)
        quarantined += refused
        assert project.rows("once") == in_order(kept)
        assert project.rows("once__quarantine", "id, mail") == in_order(quarantined)
    project.sql("insert into $s.rows select 100 + (id + 1) div 2, 100 + id div 2 from range(42)")
    assert "More than 40 new rows are linked in a chain" in project.run(ok=False).error("once")


@pytest.mark.through_dbt
def test_a_view_with_several_keys_keeps_the_rows_that_a_table_does(project):
    project.source("rows", "id int, mail int", "1, 1", "1, 5", "2, 1")
    rows = "select * from $s.rows"
    project.models(once=view(rows, refresh_policy="incremental"), twin=model("table", rows))
    rules = {"id": {"where": "current_date() > '2000-01-01'"}, "mail": {}}
    project.rules(
        **{name: [unique(f"{name}_{c}", c, "quarantine", **rules[c]) for c in rules] for name in ("once", "twin")}
    )
    project.run()
    steps = [
        ("insert into $s.rows values (3, 3), (3, 4), (4, 3)", "incremental", [(1, 1), (3, 3)]),
        # (2, 1) has lost its mail, so its id is free.
        ("insert into $s.rows values (2, 2)", "full", [(1, 1), (2, 2), (3, 3)]),
        ("insert into $s.rows values (5, 5)", "full", [(1, 1), (2, 2), (3, 3), (5, 5)]),
        ("delete from $s.rows where id = 2 and mail = 1", "full", [(1, 1), (2, 2), (3, 3), (5, 5)]),
        ("delete from $s.rows where id = 3 and mail = 3", "incremental", [(1, 1), (2, 2), (3, 4), (4, 3), (5, 5)]),
    ]
    for number, (change, refresh, kept) in enumerate(steps):
        project.sql(change)
        outcome = project.run()
        assert project.rows("once") == project.rows("twin") == kept
        left_out = "id, mail, split(_failed_expectations[0], '_')[1]"
        assert project.rows("once__quarantine", left_out) == project.rows("twin__quarantine", left_out)
        assert outcome.refresh("once") == refresh
        assert refresh == "incremental" or "wins one key and loses another" in outcome["once"].message
        if number == 2:
            assert project.run("--select", "once").refresh("once") == "no_op"
            project.insert("rows", "0, 1")
            assert "equal" in project.command("verify", "--select", "once")
            project.sql("delete from $s.rows where id = 0")


@pytest.mark.long
def test_views_with_several_keys_keep_the_rows_that_arrive_one_by_one(project):
    random, columns = Random(2), ("a", "b", "c")
    project.source("rows", "a int, b int, c string")
    queries = {"refreshed": "select * from $s.rows", "volatile": "select * from $s.rows where rand() < 2"}
    project.models(**{name: view(sql, refresh_policy="incremental") for name, sql in queries.items()})
    project.rules(
        **{
            name: [expect_type(f"whole_{name}", "c", "int"), *(unique(f"{name}_{c}", c, "quarantine") for c in columns)]
            for name in queries
        }
    )
    project.run()
    refreshes = set()
    for _ in range(12):
        project.insert("rows", *("{}, {}, '{}'".format(*random.choices(range(14), k=3)) for _ in range(3)), "0, 0, 'x'")
        project.sql(f"delete from $s.rows where a % 4 = {random.randrange(4)}")
        refreshes.add(project.run().refresh("refreshed"))
        rows, kept = project.rows("rows", "a, b, try_cast(c as int)"), []
        for row in sorted(row for row in rows if None not in row):
            kept += [row] * all(value != other for each in kept for value, other in zip(row, each, strict=True))
        for name in queries:
            assert project.rows(name) == kept and len(project.rows(f"{name}__quarantine")) == len(rows) - len(kept)
    assert refreshes == {"incremental", "full"}

    project.sql("insert overwrite $s.rows select (id + 1) div 2, id div 2, id from range(38)")
    project.run()
    assert project.rows("refreshed") == project.rows("volatile") == [(n, n, 2 * n) for n in range(19)]


@pytest.mark.through_dbt
def test_a_repair_frees_no_key_of_which_a_copy_stays(project):
    files = "select id, n from stream read_files('landing', format => 'csv')"
    project.write("landing/1.csv", "id,n\n1,5\n2,1\n")
    project.write("landing/2.csv", "id,n\n1,5\n")
    project.models(once=streaming(files))
    project.run()
    project.rules(once=[unique("one", "id", "fail")])
    project.write("landing/2.csv", "id,n\n1,66\n")
    assert "(id is unique)" in repair(project, "reload", "once", "--file", "2.csv", exits=2)
    assert project.rows("once") == [(1, 5), (1, 5), (2, 1)]


@pytest.mark.through_dbt
def test_dbt_test_counts_the_duplicates_from_before_the_rule(project):
    project.source("rows", "id int, n string", "1, '1'", "1, '2'")
    actions = ("drop", "quarantine")
    project.models(**dict.fromkeys(actions, streaming(STREAM.replace("*", "id, int(n) as n"))))
    project.run()
    project.rules(**{a: [unique(f"one_{a}", "id", a), expect_type(f"whole_{a}", "n", "int")] for a in actions})
    project.insert("rows", "2, '1'", "2, '2'", "2, '3'")
    project.run()
    tested = project.dbt("test", "--store-failures")
    assert [(str(tested[f"one_{a}"].status), tested[f"one_{a}"].failures) for a in actions] == [("warn", 3)] * 2


def test_a_key_that_frozen_rows_could_share_with_others_cannot_leave_rows_out(project):
    project.source("rows", "id int, day int", "1, 1", "1, 1", "2, 5")
    rows, frozen = "select * from $s.rows", {"frozen_where": "day < 3"}
    project.models(
        crossing=view(rows, **frozen), by_day=view(rows, **frozen), by_key=view(rows, unique_key="id", **frozen)
    )
    keys = {"crossing": "id", "by_day": "day", "by_key": "id"}
    project.rules(**{name: [unique(f"one_{name}", key, "drop")] for name, key in keys.items()})
    assert "Set its on_violation to fail" in project.run(ok=False).error("crossing")
    project.rules(**{name: [unique(f"one_{name}", keys[name], "drop")] for name in ("by_day", "by_key")})
    project.sql("delete from $s.rows where day = 1", "insert into $s.rows values (1, 6)")
    project.run()
    assert project.rows("by_day") == [(1, 1), (1, 6), (2, 5)] and project.rows("by_key") == [(1, 1), (2, 5)]


@pytest.mark.through_dbt
def test_a_restate_puts_no_later_duplicate_in_the_place_of_the_first_row(project):
    def write(more="", n="n"):
        sql = f"select id, {n} as n{more} from stream read_files('landing', format => 'csv')"
        project.models(once=streaming(sql, deduplicate_by="id"), ruled=streaming(sql))

    def restate(name, exits=0):
        return repair(project, "restate", name, "--where", "true", exits=exits)

    write()
    project.rules(ruled=[unique("one", "id", "drop")])
    for number, rows in enumerate(("1,10\n2,20", "1,5")):
        project.write(f"landing/{number}.csv", f"id,n\n{rows}\n")
        project.run()
    for name in ("once", "ruled"):
        write(", -id as more")
        assert "applies to new input only" not in restate(name)
        assert project.rows(name) == [(1, 10, -1), (2, 20, -2)]
        write(", -id as more", "n * 100")
        assert "cannot tell which row came first for 1 key" in restate(name, exits=2)
    write(", -id as more")
    project.write("landing/2.csv", "id,n\n2,21\n")
    project.run()
    project.remove("landing/0.csv")
    for name in ("once", "ruled"):
        assert "later duplicates in the place of 2 rows" in restate(name, exits=2)
        assert project.rows(name, "id, n") == [(1, 10), (2, 20)]


@pytest.mark.through_dbt
def test_an_erasure_keeps_out_the_duplicates_that_were_never_stored(project):
    project.models(once=streaming("select * from stream read_files('landing', format => 'csv')", deduplicate_by="id"))
    project.write("landing/1.csv", "id,who,n\n1,ann,1\n2,bob,1\n")
    project.run()
    project.write("landing/2.csv", "id,who,n\n1,zed,2\n2,bob,2\n")
    project.run()
    for who in ("bob", "zed"):
        assert "keeps out 1 row of its input" in repair(project, "erase", "once", "--where", f"who = '{who}'")
    project.write("landing/3.csv", "id,who,n\n2,bob,1\n2,bob,2\n3,cy,1\n")
    assert "2 erased" in project.run()["once"].message
    repair(project, "unload", "once", "--file", "1.csv")
    assert project.rows("once", "id, who") == [(3, "cy")]
    for name in ("1", "2", "3"):
        project.remove(f"landing/{name}.csv")
    repair(project, "erase", "once", "--where", "who = 'cy'")
    assert project.rows("once") == []


@pytest.mark.through_dbt
def test_a_corrected_first_row_stays_first(project):
    files = "select id, n from stream read_files('landing', format => 'csv')"
    project.models(
        once=streaming(files, deduplicate_by="id", on_file_change="replace"),
        raw=streaming(files, on_file_change="replace"),
        below=streaming("select * from stream({{ ref('raw') }})", deduplicate_by="id"),
    )
    for name, rows in (("1", "1,6"), ("2", "1,1\n2,5"), ("1", "1,77\n2,0")):
        project.write(f"landing/{name}.csv", f"id,n\n{rows}\n")
        outcome = project.run(ok=None)
    for name in ("once", "below"):
        follow_advice(project, outcome.error(name))
        assert project.rows(name) == [(1, 77), (2, 5)]
