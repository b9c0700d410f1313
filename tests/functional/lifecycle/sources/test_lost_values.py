"""A value that does not fit its column is kept raw in a table, or it stops the update."""

from datetime import date

from tests.support.files import deliver, from_files, rescued
from tests.support.project import expect, expect_type, model

FILES = "stream read_files('landing')"


def stream(columns, rest=""):
    return model("streaming_table", f"select {columns} from {FILES} {rest}")


def changes(columns, source=FILES, **config):
    config = {"keys": "id", "sequence_by": "seq", "apply_as_deletes": "op = 'D'", **config}
    return model("apply_changes", f"select {columns} from {source}", **config)


def test_raw_text_that_would_be_kept_nowhere_stops_the_update(slow_project):
    project = slow_project
    losing = {
        "selected": stream("id, zip"),
        "filtered": stream("*", "where zip > 0"),
        "summed": stream("sum(zip) as total"),
        "unstored": changes("*", except_column_list=["_rescued_data"]),
    }
    project.models(
        **losing,
        unread=stream("id"),
        elsewhere=stream("id, zip", "where id = 1"),
        extracted=stream("coalesce(string(zip), get_json_object(_rescued_data, '$.zip')) as zip"),
    )
    deliver(project, {"landing/1.csv": "id,seq,op,zip\n1,1,I,10115\n"})
    project.run()
    deliver(project, {"landing/2.csv": "id,seq,op,zip\n2,2,I,A17\n"})
    stopped = project.run(ok=False)
    for name in losing:
        assert "In landing/2.csv, 'A17' in column `zip` is not a valid bigint" in stopped.error(name)
        assert "`_rescued_data` too" in stopped.error(name)
    assert {name for name, status in stopped.statuses().items() if status == "error"} == set(losing), stopped.output
    assert project.rows("unread") == [(1,), (2,)]
    assert project.rows("elsewhere") == [(1, 10115)]
    assert project.rows("extracted") == [("10115",), ("A17",)]

    project.models(
        selected=stream("id, zip, _rescued_data as raw"),
        filtered=stream("*", "where zip > 0 or _rescued_data is not null"),
    )
    project.rules(unstored=[expect("whole", "_rescued_data is null", "quarantine")])
    project.run("-s", "selected", "filtered", "unstored")
    for table, column in (
        ("selected", "raw"),
        ("filtered", "_rescued_data"),
        ("unstored__quarantine", "_rescued_data"),
    ):
        assert rescued(project.rows(table, f"id, {column}"))[-1] == (2, {"zip": "A17"})


def test_a_broken_record_stops_a_table_and_a_hook_that_would_not_keep_it(project):
    project.write("landing/1.csv", "id,note\n1,a\n2,b,c\n3,d\n")
    narrow = "select id, note from read_files('landing')"
    project.source("log", "id int, note string")
    project.models(
        narrow=model("table", narrow),
        whole=from_files("'landing'", "table"),
        hooked=model("view", "select 1 as id", post_hook=f"insert into {project.schema}.log {narrow}"),
    )
    stopped = project.run(ok=False)
    for name in ("narrow", "hooked"):
        assert "In landing/1.csv, '2,b,c' is not a whole record" in stopped.error(name)
    assert project.rows("log") == []
    assert rescued(project.rows("whole"))[1] == (2, "b", {"_corrupt_record": "2,b,c"})


def test_a_key_that_does_not_fit_never_becomes_null(slow_project):
    project = slow_project
    upstream = "stream({{ ref('raw') }})"
    project.models(raw=stream("*"), direct=changes("*"), below=changes("id, seq, op", upstream))
    deliver(project, {"landing/1.csv": "id,seq,op\n101,1,I\n102,2,I\n"})
    project.run()
    deliver(project, {"landing/2.csv": "id,seq,op\n0103,3,I\nA104,4,I\n101.0,5,D\n"})
    stopped = project.run(ok=False)
    for name in ("direct", "below"):
        assert "landing/2.csv, '0103' in column `id` is not a valid bigint" in stopped.error(name)
        assert project.rows(name, "id") == [(101,), (102,)]

    assert "`expect_type` test" in stopped.error("direct")
    assert "`not_null` test" in stopped.error("below")
    has_key = {"not_null": {"arguments": {"column_name": "id"}, "config": {"on_violation": "quarantine"}}}
    project.rules(direct=[expect_type("is_id", "id", "bigint")], below=[has_key])
    project.run("-s", "direct", "below")
    assert project.rows("direct", "id") == [(102,), (103,)]
    assert project.rows("direct__quarantine", "id") == [("A104",)]
    assert project.rows("below", "id") == [(102,)]
    assert project.rows("below__quarantine", "seq") == [(3,), (4,)]


def test_expect_type_sees_every_value_and_quarantines_by_default(slow_project):
    project = slow_project
    project.models(
        keyword=stream("id, date, cast(ts as date) as day"),
        bare_alias=model("streaming_table", f"with f as (select id, amt amount from {FILES}) select f.* from f"),
        rebuilt=from_files("'landing'", "table", columns="id, (amt) as amount"),
    )
    amounts = [expect_type("is_float", "amount", "float")]
    project.rules(
        keyword=[expect_type("is_date", "date", "date")],
        bare_alias=amounts,
        rebuilt=[expect_type("is_int", "amount", "int")],
    )
    deliver(project, {"landing/1.csv": "id,date,ts,amt\n1,2024-01-05,,5\n"})
    project.run()
    deliver(project, {"landing/2.csv": "id,date,ts,amt\n2,2024-01-05 is wrong,,many\n3,2024,,1e50\n"})
    project.run()
    assert project.rows("keyword", "date") == [(date(2024, 1, 5),)]
    assert project.rows("keyword__quarantine", "date") == [("2024",), ("2024-01-05 is wrong",)]
    for name in ("bare_alias", "rebuilt"):
        assert project.rows(name) == [(1, 5)]
        assert project.rows(f"{name}__quarantine", "amount") == [("1e50",), ("many",)]


def test_a_value_outside_the_scope_of_expect_type_is_not_lost(project):
    project.source("facts", "id int, amount string", "1, 'many'", "2, '5'", "3, null")
    project.models(typed=model("streaming_table", "select * from stream($s.facts)"))
    project.rules(typed=[expect_type("is_int", "amount", "int", where="id = 1")])
    project.run()
    project.insert("facts", "4, 'few'")
    assert "Remove `where` to quarantine such rows too" in project.run(ok=False).error("typed")

    project.rules(typed=[expect_type("is_int", "amount", "int")])
    project.run()
    assert project.rows("typed") == [(2, 5), (3, None)]
    assert project.rows("typed__quarantine", "amount") == [("few",), ("many",)]


def test_numerals_of_different_lengths_do_not_order_events(slow_project):
    project = slow_project
    events = {
        "decimal": ("9", "10"),
        "lsn": ("F/FFFFFFF0", "10/00000010"),
        "binlog": ("mysql-bin.000003:99", "mysql-bin.000003:100"),
        "padded": ("09", "10"),
        "times": ("2024-01-01 10:00:00.5", "2024-01-01 10:00:00.75"),
    }
    project.models(**{name: changes(f"id, op, {name} as seq") for name in events})
    for number in range(2):
        record = ", ".join(f'"{name}": "{values[number]}"' for name, values in events.items())
        deliver(project, {f"landing/{number}.json": f'{{"id": 1, "op": "U", {record}}}'})
        outcome = project.run(ok=not number)
    for name in ("decimal", "lsn", "binlog"):
        assert "numerals of different lengths: {!r} and {!r}".format(*events[name]) in outcome.error(name)
        assert "cast(x as bigint)" in outcome.error(name)
    for name in ("padded", "times"):
        assert project.rows(name, "seq") == [(events[name][1],)]
