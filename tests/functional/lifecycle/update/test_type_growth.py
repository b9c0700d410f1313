"""A column's type grows with its values, and the models downstream grow with it."""

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.faults import crash_at_every_write, intercept
from tests.support.files import deliver, from_files, parquet, rescued
from tests.support.project import expect, model, view

PRICE = Decimal("19.99")
RAW = "stream({{ ref('raw') }})"


def lines(*records):
    return "\n".join(map(json.dumps, records))


def widens(project, table):
    return ("delta.enableTypeWidening", "true") in project.sql(f"show tblproperties {table}")


def test_a_later_fraction_widens_every_model_on_its_way(slow_project):
    project = slow_project
    changes = {"keys": "id", "sequence_by": "seq", "stored_as_scd_type": 2}
    project.models(
        raw=from_files("'landing'", columns="id, seq, amount"),
        lagging=model("streaming_table", f"select id, amount, amount / 2 as half from {RAW}"),
        unique=model("streaming_table", f"select distinct amount from {RAW}"),
        history=model("apply_changes", f"select * from {RAW}", **changes),
        total=view("select sum(amount) as total from {{ ref('history') }}", refresh_policy="incremental_strict"),
        counted=view("select count(*) as n from {{ ref('raw') }}", refresh_policy="incremental_strict"),
        audit=model("streaming_table", "select amount from stream({{ ref('raw') }}) with (readChangeFeed = true)"),
    )
    project.rules(raw=[expect("positive", "amount > 0", "quarantine")])
    deliver(project, {"landing/1.csv": "id,seq,amount\n1,1,10\n2,1,-5\n"})
    project.run()
    assert not widens(project, "$s.raw")
    deliver(project, {"landing/2.csv": "id,seq,amount\n1,3,20\n"})
    project.run("-s", "raw", "history")
    deliver(project, {"landing/3.csv": "id,seq,amount\n1,2.5,19.99\n3,1,101.0\n"})
    grown = project.run()

    assert {grown.refresh(name) for name in ("raw", "lagging", "unique", "history", "audit")} == {"incremental"}
    amounts = [(10,), (PRICE,), (20,), (101,)]
    assert [project.rows(name, "amount") for name in ("raw", "lagging", "unique", "audit")] == [amounts] * 4
    assert project.rows("lagging", "half") == [(5,), (9.995,), (10,), (50.5,)]
    assert project.rows("history", "amount, __START_AT, __END_AT")[:3] == [(10, 1, 2.5), (PRICE, 2.5, 3), (20, 3, None)]
    assert (project.rows("total"), project.rows("counted")) == ([(131 + PRICE,)], [(4,)])
    assert widens(project, "$s.raw")
    assert widens(project, project.hidden("history__journal"))

    project.sql("update $s.raw__quarantine set amount = 5.25")
    project.command("replay", "-s", "raw")
    assert project.run("-s", "total", "history").refresh("total") == "incremental"
    assert project.rows("total") == [(Decimal("136.25") + PRICE,)]


def test_the_debezium_example_takes_a_later_fraction_and_a_tombstone(slow_project, documented):
    def event(lsn, op, before, after):
        return {"before": before, "after": after, "op": op, "source": {"lsn": lsn}}

    project, first, second = slow_project, {"id": 1, "amount": 10}, {"id": 1, "amount": 19.99}
    project.models(customers=documented("cdc.md", "debezium"))
    deliver(project, {"landing/customers/1.json": lines(event(1, "c", None, first))})
    project.run()
    events = lines(event(2, "u", first, second), event(3, "d", second, None), None)
    deliver(project, {"landing/customers/2.json": events, "landing/customers/3.json": "null\n"})
    assert project.run().refresh("customers") == "incremental"
    assert project.rows("customers") == [(1, 10, 1, 2), (1, PRICE, 2, 3)]


def test_the_same_files_give_the_same_table_in_one_run_and_in_two(slow_project):
    project = slow_project
    noon, cents = datetime(2024, 1, 2, 12), pa.decimal128(5, 2)
    pairs = {
        "pandas.parquet": (
            parquet(key=[1, 2], qty=[3, 10], share=[1, 2], price=pa.array([PRICE, None], cents)),
            parquet(
                key=[1.0, 3.0],
                qty=[9.0, None],
                share=[0.25, None],
                price=pa.array([Decimal("1.005"), None], pa.decimal128(4, 3)),
            ),
        ),
        "times.csv": ("n,at\n1,2024-01-01\n", "n,at\n2.5e-1,2024-01-02 12:00:00\n"),
        "nested.json": (lines({"at": {"n": [1], "Name": "a"}}), lines({"at": {"n": [2, 0.5], "name": "b"}})),
    }
    folders = {name.partition(".")[0]: name for name in pairs}
    project.models(**{f"{folder}_split": from_files(f"'{folder}'") for folder in folders})
    project.models(copied_split=from_files("'times'", "copy_into"))
    for number in range(2):
        deliver(project, {f"{folder}/{9 - number}{name}": pairs[name][number] for folder, name in folders.items()})
        if number:
            project.models(**{f"{folder}_whole": from_files(f"'{folder}'") for folder in folders})
        project.run()
    for folder in folders:
        assert project.columns(f"{folder}_split") == project.columns(f"{folder}_whole")
        project.assert_equals_query(f"{folder}_split", f"select * from $s.{folder}_whole")
    assert project.columns("pandas_whole")[:2] == [("key", "bigint"), ("qty", "bigint")]
    assert project.rows("pandas_whole") == [
        (1, 3, 1, PRICE, None),
        (1, 9, 0.25, Decimal("1.005"), None),
        (2, 10, 2, None, None),
        (3, None, None, None, None),
    ]
    assert (
        project.rows("times_whole", "n, at")
        == project.rows("copied_split")
        == [(0.25, noon), (1, datetime(2024, 1, 1))]
    )
    assert project.rows("nested_whole", "at.name, at.n[size(at.n) - 1]") == [("a", 1), ("b", 0.5)]


def test_moments_and_local_times_do_not_share_a_column_unasked(project):
    at = datetime(2024, 1, 1)
    zoned, local = (parquet(at=pa.array([at], pa.timestamp("us", zone))) for zone in ("UTC", None))
    deliver(project, {"landing/1.parquet": zoned, "landing/2.parquet": local})
    project.models(times=from_files("'landing'"))
    message = project.run(ok=False).error("times")
    assert "In landing/2.parquet, `at` is timestamp_ntz, and in the files before it is timestamp" in message
    project.models(times=from_files("'landing', schemaHints => 'at timestamp'"))
    assert project.run().response("times")["rows_affected"] == 2


def test_the_first_real_value_decides_the_type(slow_project):
    project = slow_project
    feed = "stream({{ ref('latest') }}) with (readChangeFeed = true)"
    project.models(
        raw=from_files("'json'", columns="id, seq, n, tags, at", liquid_clustered_by="id"),
        typed=from_files("'parquet'", "copy_into", partition_by="id"),
        texts=from_files("'csv'", columns="id, `paid on`"),
        lagging=model("streaming_table", f"select * from {RAW}"),
        latest=model("apply_changes", f"select * from {RAW}", keys="id", sequence_by="seq"),
        audit=model("streaming_table", f"select id, n, size(tags) as tags, _change_type as change from {feed}"),
        total=view("select count(n) as n from {{ ref('raw') }}", refresh_policy="incremental_strict"),
    )
    project.rules(raw=[expect("positive", "id > 0", "quarantine")])
    empty = {"n": None, "tags": [], "at": {}}
    deliver(
        project,
        {
            "json/1.json": lines({"id": 1, "seq": 1, **empty}, {"id": -1, "seq": 1, **empty}),
            "parquet/1.parquet": parquet(id=[1], note=[None], at=[None]),
            "csv/1.csv": "id,paid on\n1,\n",
        },
    )
    project.run()
    project.sql("alter table $s.raw set tblproperties (owner_team = 'a, b')")
    deliver(project, {"json/2.json": lines({"id": 1, "seq": 3, **empty, "tags": None}, {"id": 2, "seq": 3, **empty})})
    project.run("-s", "raw", "latest")
    project.sql("delete from $s.latest where id = 2")
    deliver(
        project,
        {
            "json/3.json": lines({"id": 3, "seq": 2, "n": 5, "tags": [7], "at": {"city": "Oslo"}}),
            "parquet/2.parquet": parquet(id=[2], note=["x"], at=[{"city": "Rome"}]),
            "csv/2.csv": "id,paid on\n2,2024-01-31\n",
        },
    )
    decided = project.run()

    assert {decided.refresh(name) for name in ("raw", "typed", "texts", "lagging", "latest", "audit")} == {
        "incremental"
    }
    assert "raw: Its table was written anew, with the same rows, to change `n` from string to bigint" in decided.output
    types = [("n", "bigint"), ("tags", "array<bigint>"), ("at", "struct<city:string>")]
    assert [project.columns(name)[2:5] for name in ("raw", "raw__quarantine", "lagging", "latest")] == [types] * 4
    columns = "id, n, to_json(tags), to_json(at)"
    rows = [(1, None, None, "{}"), (1, None, "[]", "{}"), (2, None, "[]", "{}"), (3, 5, "[7]", '{"city":"Oslo"}')]
    assert project.rows("raw", columns) == project.rows("lagging", columns) == rows
    assert project.rows("latest", columns) == [rows[0], rows[3]]
    assert project.rows("raw__quarantine", columns) == [(-1, None, "[]", "{}")]
    assert project.rows("audit") == [
        (1, None, None, "update_postimage"),
        (1, None, 0, "insert"),
        (1, None, 0, "update_preimage"),
        (2, None, 0, "delete"),
        (2, None, 0, "insert"),
        (3, 5, 1, "insert"),
    ]
    assert project.rows("total") == [(1,)]
    assert project.rows("typed", "id, note, at.city") == [(1, None, None), (2, "x", "Rome")]
    assert project.rows("texts") == [(1, None), (2, date(2024, 1, 31))]
    properties = dict(project.sql("show tblproperties $s.raw"))
    assert (properties["owner_team"], properties["clusteringColumns"]) == ("a, b", '[["id"]]')
    assert {result.adapter_response["refresh"] for result in project.run().results.values()} == {"no_op"}


def test_a_row_written_while_a_table_is_retyped_stays(project, monkeypatch):
    project.models(raw=from_files("'landing'", columns="id, n"))
    deliver(project, {"landing/1.csv": "id,n\n1,\n"})
    project.run()
    deliver(project, {"landing/2.csv": "id,n\n2,5\n"})

    def writing(node, sql, send):
        if sql.startswith("CREATE OR REPLACE TABLE") and node == "raw":
            project.insert("raw", "7, null")
        return send()

    intercept(monkeypatch, writing)
    project.run()
    assert project.rows("raw") == [(1, None), (2, 5), (7, None)]


@pytest.mark.long
def test_types_grow_through_a_crash_at_every_write(slow_project, monkeypatch):
    project, delivered = slow_project, []
    project.models(
        raw=from_files("'landing'"),
        latest=model("apply_changes", "select * from stream read_files('landing')", keys="id", sequence_by="id"),
    )
    project.rules(**dict.fromkeys(("raw", "latest"), (expect("positive", "id > 0", "quarantine"),)))

    def add(**values):
        delivered.append({"id": len(delivered) + 1, **values})
        deliver(project, {f"landing/{len(delivered)}.json": lines(delivered[-1], {**delivered[-1], "id": -1})})

    def prepare():
        whole, empty = f"whole{len(delivered)}", f"empty{len(delivered)}"
        add(**{whole: 1, empty: None})
        project.run()
        add(**{whole: 0.5, empty: 2})

    def check(names):
        expected = [{key: value for key, value in row.items() if value is not None} for row in delivered]
        for name in names:
            assert [json.loads(row) for _, row in project.rows(name, "id, to_json(struct(*))")] == expected
            assert len(project.rows(f"{name}__quarantine", "id")) == len(expected)

    crashes = crash_at_every_write(project, ["raw", "latest"], monkeypatch, prepare, check)
    for statements in crashes.values():
        assert any(sql.startswith("CREATE OR REPLACE TABLE") for sql in statements)
        assert any("ALTER COLUMN" in sql for sql in statements)


def test_folders_elements_and_points_that_look_different_later(slow_project):
    project = slow_project
    project.models(
        dated=from_files("'dated'", "copy_into"),
        zips=from_files("'zips'"),
        xml=from_files("'xml', rowTag => 'o'"),
        german=from_files("'german'"),
    )
    first = "<tag>x</tag><name>Ann</name><n>1</n><at z='1'>Oslo</at><all>a</all><all>b</all>"
    deliver(
        project,
        {
            "dated/month=12/day=31/a.csv": "id\n1\n",
            "zips/zip=10115/a.csv": "id\n1\n",
            "xml/1.xml": f"<r><o>{first}</o></r>",
            "german/1.csv": "amount;qty\n19,99;5\n",
        },
    )
    project.run()
    rich = "<tag>y</tag><tag>z</tag><name lang='fr'>Bo</name><n>2</n><n>3</n>"
    plain = "<tag>w</tag><name>Cy</name><n>4</n><at>Rome</at><all>c</all>"
    deliver(
        project,
        {
            "dated/month=01/day=01/b.csv": "id\n2\n",
            "zips/zip=01234/a.csv": "id\n2\n",
            "xml/2.xml": f"<r><o>{rich}</o><o>{plain}</o></r>",
            "german/2.csv": "amount;qty\n20;1.200\n",
        },
    )
    assert "`locale`" in project.run().output
    assert project.rows("dated") == [(1, 12, 31), (2, 1, 1)]
    assert rescued(project.rows("zips")) == [(1, 10115, None), (2, None, {"zip": "01234"})]
    assert rescued(project.rows("xml", "tag, name, n, at._VALUE, all[0], _rescued_data")) == [
        ('["y","z"]', '{"_VALUE":"Bo","_lang":"fr"}', 2, None, None, {"n": '["2","3"]'}),
        ("w", "Cy", 4, "Rome", "c", None),
        ("x", "Ann", 1, "Oslo", "a", None),
    ]
    assert rescued(project.rows("german")) == [("19,99", 5, None), ("20", None, {"qty": "1.200"})]
