"""`copy_into` and `stream read_files`."""

import json
import os
from datetime import date

import duckdb

from tests.support.faults import intercept
from tests.support.project import model

CLEAN = 'id,name,price\n1,Zoë,1.5\n2,"a ""b"", c\nd",20.25\n'
CLEAN_ROWS = [(1, "Zoë", 1.5), (2, 'a "b", c\nd', 20.25)]
AS_SAVED = {
    "clean.csv": CLEAN,
    "byte order mark.csv": "\ufeff" + CLEAN,
    "crlf.csv": 'id,name,price\r\n1,Zoë,1.5\r\n2,"a ""b"", c\nd",20.25\r\n',
    "blank lines.csv": '\nid,name,price\n\n1,Zoë,1.5\n,,\n \n2,"a ""b"", c\nd",20.25\n\n',
    "semicolons.csv": 'id;name;price\n1;Zoë;1.5\n2;"a ""b"", c\nd";20.25',
    "tabs.csv": 'id\tname\tprice\n1\tZoë\t1.5\n2\t"a ""b"", c\nd"\t20.25\n',
    "reordered.csv": 'PRICE, id,Name\n1.5,1,Zoë\n20.25,2,"a ""b"", c\nd"\n',
    "sub/odd [1],{a}+%20 ${x} 'é'`.csv": CLEAN,
}
RECORDS = [{"id": 1, "at": {"city": "Zoë"}, "price": 1.5}, {"id": 2, "at": None, "price": 20}]


def from_files(arguments, materialized="streaming_table", columns="*", **config):
    stream = "stream " if materialized == "streaming_table" else ""
    return model(materialized, f"select {columns} from {stream}read_files({arguments})", **config)


def write_parquet(project, name, query):
    duckdb.sql(f"copy ({query}) to '{project.write(name, '')}' (format parquet)")


def test_each_file_is_loaded_once(slow_project, monkeypatch):
    project = slow_project
    project.write("landing/csv/a.csv", "id,day\n1,2024-01-01\n")
    project.write("landing/csv/_SUCCESS", "")
    project.write("landing/json/a.json", '{"id": 1}\n')
    write_parquet(project, "landing/parquet/at=a%3Ab+c/a.parquet", "select 1 as id, {'content-type': 'x'} as nested")
    project.models(
        copied=from_files("'landing/csv', format => 'csv', header => true", "copy_into"),
        from_json=from_files("'landing/json/*.json'", columns="*, _metadata.file_name"),
        from_parquet=from_files(f"'{project.folder}/landing/parquet', format => 'parquet'", columns="id, at, nested.*"),
    )
    first = project.run()
    assert first["copied"].message == "OK full: first build, +1 row from 1 file"

    late = project.write("landing/csv/sub/late.csv", "id,day\n2,2024-01-02\n")
    os.utime(late, (0, 0))
    project.write("landing/csv/a.csv", "id,day\n9,2024-09-09\n9,2024-09-09\n")
    for number in range(2, 27):
        project.write(f"landing/json/{number}.json", json.dumps({"id": number, "extra field": "x"}))
    write_parquet(project, "landing/parquet/b.parquet", "select 2 as id")
    opened = []

    def recording(node, sql, send):
        opened.extend([sql] if node == "copied" and sql.startswith("CREATE TEMPORARY VIEW") else [])
        return send()

    intercept(monkeypatch, recording)
    second = project.run()
    assert opened
    assert all("/csv/{sub/late.csv}'" in sql for sql in opened)
    assert {name: second.response(name)["files_loaded"] for name in second.results} == {
        "copied": 1,
        "from_json": 25,
        "from_parquet": 1,
    }
    assert "not loaded again (1), such as landing/csv/a.csv" in second.output
    assert project.rows("copied") == [(1, date(2024, 1, 1)), (2, date(2024, 1, 2))]
    assert project.rows("from_parquet") == [(1, "a:b+c", "x"), (2, None, None)]
    assert project.rows("from_json") == [(1, None, "a.json", None)] + [
        (number, None, f"{number}.json", "x") for number in range(2, 27)
    ]

    assert {result.message for result in project.run().results.values()} == {"OK no_op: no new files"}
    assert project.version("copied") == project.version("from_parquet") == 1
    assert len(project.hidden_tables()) == 3, "one ledger each, and no outbox"


def test_files_as_people_save_them_give_the_clean_result(project):
    for name, text in AS_SAVED.items():
        project.write(f"csv/{name}", text)
    project.write("csv/header only.csv", "id,name,price\n")
    project.write("csv/empty.csv", "")
    documents = {
        "lines.json": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
        "marked.json": "\ufeff" + "\r\n".join(map(json.dumps, RECORDS)),
        "array.json": json.dumps(RECORDS),
        "indented.json": json.dumps(RECORDS, indent=2),
        "recased.json": "\n".join(json.dumps({k.upper(): v for k, v in record.items()}) for record in RECORDS),
        "object.json": json.dumps(RECORDS[0], indent=2),
    }
    for name, text in documents.items():
        project.write(f"json/{name}", text)
    project.write("codes/a.csv", "Post Code,id (long),product,flag\n01234,9223372036854775808,1e5,true\n")
    project.write("latin/a.csv", CLEAN.encode("cp1252"))
    project.models(
        from_csv=from_files("'csv'", columns="_metadata.file_name, *"),
        from_json=from_files(
            "'json', multiLine => true", columns="_metadata.file_name, id, at.city, price, _rescued_data"
        ),
        codes=from_files("'codes'", "copy_into"),
        latin=from_files("'latin'", "copy_into", format_options={"encoding": "windows-1252"}),
    )
    project.run()
    names = sorted(name.removeprefix("sub/") for name in AS_SAVED)
    assert project.rows("from_csv") == [(name, *row, None) for name in names for row in CLEAN_ROWS]
    assert project.rows("from_json") == [
        (name, *row, None)
        for name in sorted(documents)
        for row in [(1, "Zoë", 1.5), (2, None, 20.0)][: 1 if name == "object.json" else 2]
    ]
    assert project.rows("codes", "`Post Code`, `id (long)`, product, flag") == [
        ("01234", "9223372036854775808", "1e5", True)
    ]
    assert project.rows("latin") == CLEAN_ROWS

    project.run("--select", "codes", "--full-refresh")
    assert project.sql("show tblproperties $s.codes ('delta.enableChangeDataFeed')")[0][1] == "true"


def test_ambiguous_files_are_refused_by_name(project):
    cases = {
        "title": ("Sales report\n" + CLEAN, "The first line of title/a.csv does not name its columns"),
        "padded": ("Sales report,,\n" + CLEAN, "The first line of padded/a.csv does not name its columns"),
        "latin": (CLEAN.encode("cp1252"), "latin/a.csv is not UTF-8 text. Save it as UTF-8, or name its encoding"),
        "twice": ("id,ID\n1,2\n", "twice/a.csv has `id` twice"),
        "two_ways": ("a,b;c\n1,2;3\n", "Say which with `sep`"),
        "nothing": ("", "There are no records in"),
    }
    for name, (content, _) in cases.items():
        project.write(f"{name}/a.csv", content)
        project.models(**{name: from_files(f"'{name}'")})
    project.models(option=from_files("'title', heder => true"))
    refused = project.run(ok=False)
    for name, (_, message) in cases.items():
        assert message in refused.error(name)
    assert "Did you mean 'header'?" in refused.error("option")


def test_values_that_do_not_fit_are_rescued_or_fail_the_load(project):
    project.write("csv/1.csv", "id,qty\n1,5\n")
    project.write("json/1.json", '{"id": 1, "at": {"city": "a"}}\n')
    project.write("wider/1.csv", "id\n1\n")
    project.models(
        tolerant=from_files("'csv'"),
        strict=from_files("'csv'", "copy_into"),
        nested=from_files("'json'", columns="id, at.city, _rescued_data"),
        fixed=from_files("'wider'", "copy_into"),
        merging=from_files("'wider'", "copy_into", copy_options={"mergeSchema": True}),
    )
    project.run()
    project.write("csv/2.csv", "id,qty\n2,fifty\n3,007\n4,6,extra\n5,7\n")
    project.write("json/2.json", '{"id": 2, "at": {"city": "b", "zip": 1}}\n{"id": 3}{"id": 4}\n{"id": 5, "at')
    project.write("wider/2.csv", "id,note\n2,x\n")
    second = project.run(ok=False)

    def rescued(table):
        rows = project.rows(table)
        assert all(json.loads(row[-1])["_file_path"].split("/")[-1].startswith("2.") for row in rows if row[-1])
        return [(*row[:-1], *(json.loads(row[-1]).items() if row[-1] else ()))[:3] for row in rows]

    assert rescued("tolerant") == [
        (1, 5),
        (2, None, ("qty", "fifty")),
        (3, None, ("qty", "007")),
        (4, 6, ("_corrupt_record", "4,6,extra")),
        (5, 7),
    ]
    assert rescued("nested") == [
        (None, None, ("_corrupt_record", '{"id": 3}{"id": 4}')),
        (None, None, ("_corrupt_record", '{"id": 5, "at')),
        (1, "a"),
        (2, "b", ("at", '{"city":"b","zip":1}')),
    ]
    assert second.response("tolerant")["rows_rescued"] == second.response("nested")["rows_rescued"] == 3
    assert "tolerant: Rows with values that do not fit" in second.output
    assert "csv/2.csv" in second.error("strict")
    assert "no column `note`" in second.error("fixed")
    assert project.rows("strict") == [(1, 5)]
    assert project.rows("merging") == [(1, None), (2, "x")]

    project.write("csv/2.csv", "id,qty\n2,fifty\n")
    assert "'fifty' in column `qty` is no bigint" in project.run("-s", "strict", ok=False).error("strict")
    project.write("csv/2.csv", "id,qty\n2,50\n")
    project.run("-s", "strict")
    assert project.rows("strict") == [(1, 5), (2, 50)]


def test_a_table_can_exist_before_any_file_arrives(project):
    project.models(
        with_schema=from_files("'later', schema => 'id int, day date'"),
        declared=from_files("'later'", "copy_into"),
        downstream=model("materialized_view", "select count(*) as n from {{ ref('declared') }}"),
    )
    columns = [{"name": "id", "data_type": "int"}, {"name": "day", "data_type": "date"}]
    project.describe(declared={"columns": columns})
    project.run()
    assert project.run().refresh("declared") == "no_op"
    assert project.rows("with_schema") == []
    assert project.rows("downstream") == [(0,)]

    project.write("later/a.csv", "id,day\n0100,2024-01-01\n")
    project.run()
    assert project.rows("with_schema") == project.rows("declared") == [(100, date(2024, 1, 1))]
    assert project.columns("declared") == [("id", "int"), ("day", "date")]

    project.write("later/b.csv", "id,day\n1.5,2024-01-01\n")
    refused = project.run(ok=False)
    for name in ("with_schema", "declared"):
        assert "later/b.csv, '1.5' in column `id` is no int" in refused.error(name)


def test_a_file_that_vanishes_after_listing_is_not_recorded(project, monkeypatch):
    project.write("landing/a.csv", "id\n1\n")
    flaky = project.write("landing/b.csv", "id\n2\n")
    project.models(loaded=from_files("'landing'", "copy_into"))

    def vanishing(node, sql, send):
        if sql.startswith("CREATE TEMPORARY VIEW"):
            flaky.unlink(missing_ok=True)
        return send()

    with monkeypatch.context() as patch:
        intercept(patch, vanishing)
        assert project.run().response("loaded")["files_loaded"] == 1
    project.write("landing/b.csv", "id\n2\n")
    project.run()
    assert project.rows("loaded") == [(1,), (2,)]


def test_rows_that_cannot_be_rebuilt_are_protected(project):
    project.write("landing/a.csv", "id\n1\n")
    project.write("landing/b.csv", "id\n2\n")
    project.source("existing", "id int", "7")
    project.models(archived=from_files("'landing'", columns="id"), existing=from_files("'landing'", "copy_into"))
    assert "adopt_existing" in project.run(ok=False).error("existing")
    project.models(existing=from_files("'landing'", "copy_into", adopt_existing=True))
    project.run("-s", "existing")
    assert project.rows("existing") == [(1,), (2,), (7,)]
    assert json.loads(project.sql("describe history $s.existing")[1][13])["lakeflow_record"]["sequence"] == 1

    assert "what others have written" in project.run("--full-refresh", "-s", "existing", ok=False).error("existing")
    assert "lakeflow_validate" in project.run("-s", "existing", "--vars", "{lakeflow_validate: all}", ok=False).output
    project.remove("landing/a.csv")
    refused = project.run("--full-refresh", ok=False)
    assert "such as landing/a.csv" in refused.error("archived")
    assert project.rows("archived") == [(1,), (2,)]

    project.sql(
        "restore table $s.archived to version as of 0",
        "create or replace table $s.existing using delta as select 1 as id",
    )
    assert "cannot be proved" in project.run("-s", "existing", ok=False).error("existing")
    for sql in (
        from_files("'elsewhere'"),
        model("table", "select 1 as id"),
        model("materialized_view", "select 1 as id"),
    ):
        project.models(archived=sql)
        assert "such as landing/a.csv" in project.run("--full-refresh", "-s", "archived", ok=False).error("archived")
    project.models(archived=from_files("'landing'", columns="id"))
    project.run("--full-refresh", "--vars", "{lakeflow_allow_data_loss: [archived, existing]}")
    assert project.rows("archived") == project.rows("existing") == [(2,)]
    assert len(project.hidden_tables()) == 2, "the ledgers from before the full refresh are gone"
