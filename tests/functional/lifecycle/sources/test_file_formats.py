"""What read_files makes of each format, and of files as people save them."""

import bz2
import gzip
import json
import os
from datetime import date, datetime
from decimal import Decimal

import pytest

from dbt.adapters.lakeflow.errors import LakeflowError
from tests.support.files import refusal, rescued, write_parquet, write_with_spark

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
    "title.csv": "Sales report\n\n" + CLEAN,
    "title again.csv": 'Sales report\nname;id;price\nZoë;1;1.5\n"a ""b"", c\nd";2;20.25',
    "padded title.csv": "Sales report,,\n,,\n" + CLEAN,
    "sep line.csv": 'sep=;\nid;name;price\n1;Zoë;1.5\n2;"a ""b"", c\nd";20.25',
    "trailing.csv": 'id,name,price,\n1,Zoë,1.5,\n2,"a ""b"", c\nd",20.25,\n',
    "trailing in rows.csv": 'id,name,price\n1,Zoë,1.5,\n2,"a ""b"", c\nd",20.25,\n',
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "sub/odd [1],{a}+%20 ${x} 'é'`.csv": CLEAN,
}
RECORDS = [{"id": 1, "at": {"city": "Zoë"}, "price": 1.5}, {"id": 2, "at": None, "price": 20}]


@pytest.mark.essential
def test_csv_as_people_save_it(slow_project):
    for name, content in {**AS_SAVED, "header only.csv": "id,name,price\n", "empty.csv": ""}.items():
        slow_project.write(f"csv/{name}", content)
    rows, (warning,) = slow_project.read("'csv'", "_metadata.file_name, *")
    names = sorted(name.removeprefix("sub/") for name in AS_SAVED)
    assert rows == [(name, *row, None) for name in names for row in CLEAN_ROWS]
    assert "Lines above the header were skipped, such as 'Sales report'" in warning


def test_large_csv_is_checked_line_by_line(project, monkeypatch):
    monkeypatch.setattr("dbt.adapters.lakeflow.sources.files.texts._SMALL", 0)
    for name in ("clean.csv", "crlf.csv", "title.csv"):
        project.write(f"csv/{name}", AS_SAVED[name])
    project.write("csv/one line each.csv", '\ufeff\r\nid;name;price\r\n3;"x;y";1\r\n')
    assert project.read("'csv'", "id, name, price")[0] == sorted([*CLEAN_ROWS * 3, (3, "x;y", 1.0)])
    project.write("csv/latin.csv", CLEAN.encode("cp1252"))
    assert "csv/latin.csv is not UTF-8" in refusal(project, "'csv'")
    project.write("csv/latin.csv", 'id,name,price\n1,2,"a\n2,3,4\n')
    assert "csv/latin.csv opens a quote" in refusal(project, "'csv'")


def test_inference_changes_no_value(slow_project):
    values = ("01234", "9223372036854775808", "1e5", "01/02/2024", "0.12345678901234567891", "+49", "2024-01")
    slow_project.write("a.csv", "Post Code,id (long),c,d,e,f,g,día,flag\n" + ",".join(values) + ",2024-01-31,TRUE\n")
    assert slow_project.read("'a.csv'")[0] == [(*values, date(2024, 1, 31), True, None)]
    slow_project.write("b.csv", "id\n1234567890123456789\n")
    assert slow_project.read("'b.csv'", "id")[0] == [(1234567890123456789,)]
    slow_project.write("a.json", '{"id": 12345678901234567891, "at": {"n": 12345678901234567891}, "zip": "01234"}')
    assert slow_project.read("'a.json'", "id, at.n, zip")[0] == [("12345678901234567891",) * 2 + ("01234",)]


def test_csv_options(project):
    def read(content, options, columns="* except (_rescued_data)"):
        project.write("a.csv", content)
        return project.read(f"'a.csv', {options}", columns)[0]

    assert read(CLEAN.encode("cp1252"), "encoding => 'windows-1252'") == CLEAN_ROWS
    assert read(CLEAN.encode("utf-16"), "encoding => 'UTF-16'") == CLEAN_ROWS
    assert read("a,b,c\n\n" + CLEAN, "skipRows => 2") == CLEAN_ROWS
    assert read(
        "# note, this\na||b\n# more\nNA||'x||y'\n", "sep => '||', comment => '#', quote => \"'\", nullValue => 'NA'"
    ) == [(None, "x||y")]
    for untidy in ("a,b\r\n1,x\n2,y\r\n", "a,b\n1,x\r\n2,y\n", 'a, b\n1, x\n2, "y"\n'):
        assert read(untidy, "format => 'csv'") == [(1, "x"), (2, "y")]
    assert read("1,2\n", "header => false", "_c1, _c0") == [(2, 1)]
    assert read("1,2\n", "schema => 'a int, b varchar(3)'", "*") == [(1, "2")]
    assert read("x,y\n1,2\n", "schema => 'a int, b int', header => true, enforceSchema => true", "*") == [(1, 2)]
    assert read("a,b\n1,2\n", "inferColumnTypes => false, schemaHints => 'b int, c date'") == [("1", 2, None)]
    assert read("a,b\n1,2\nx,3\n4\n", "schema => 'a int, b int', mode => 'DROPMALFORMED'", "*") == [(1, 2)]
    assert read("a\nnone\nup\n", "nanValue => 'none', positiveInf => 'up'", "string(a)") == [("Infinity",), ("NaN",)]
    with pytest.raises(LakeflowError, match="'3' is not a whole record"):
        read("a,b\n1,2\n3\n", "mode => 'FAILFAST'")
    assert read(
        "n;exact;day;at\n1.234,5;0,10;31.01.2024;31.01.2024 09:30\n",
        "locale => 'de-DE', dateFormat => 'dd.MM.yyyy', timestampFormat => 'dd.MM.yyyy HH:mm', "
        "schemaHints => 'exact decimal(4,2)'",
    ) == [(1234.5, Decimal("0.10"), date(2024, 1, 31), datetime(2024, 1, 31, 9, 30))]


@pytest.mark.essential
def test_what_cannot_be_read_is_refused_by_name(slow_project):
    cases = {
        "latin.csv": (CLEAN.encode("cp1252"), "latin.csv is not UTF-8 text. Save it as UTF-8, or name its encoding"),
        "latin.json": ('{"a": "é"}'.encode("cp1252"), "latin.json is not UTF-8 text"),
        "open.csv": ('id,note\n1,"a\n2,"b"\n', "open.csv opens a quote that it does not close"),
        "packed.csv": (gzip.compress(CLEAN.encode()), "packed.csv is compressed with gzip"),
        "two_ways.csv": ("a,b;c\n1,2;3\n", "two_ways.csv could be separated"),
        "late.csv": ("\n" * 40 + CLEAN, "late.csv has no record in its first lines"),
        "nothing.csv": ("", "/nothing.csv to take the columns from"),
        "header.csv": ("id,name\n", "/header.csv to take the columns from"),
        "cut.json": ('[\n{"id": 1},\n{"id', "cut.json has no valid JSON record to take the columns from: '[\\n{"),
        "notes.txt": ("Dear all\n", "The format of notes.txt cannot be told"),
        "a.xml": ("<a/>", "XML needs `rowTag`"),
    }
    for name, (content, message) in cases.items():
        slow_project.write(name, content)
        assert message in refusal(slow_project, f"'{name}'")
    assert "Say which with `sep`" in refusal(slow_project, "'two_ways.csv'")
    slow_project.write("done/_SUCCESS", "")
    (slow_project.folder / "bare").mkdir()
    for folder in ("done", "bare"):
        assert f"no records in {slow_project.folder / folder} " in refusal(slow_project, f"'{folder}', format => 'csv'")
    assert "Did you mean 'header'?" in refusal(slow_project, "'a.xml', heder => true")
    assert "`schema` is not valid" in refusal(slow_project, "'a.xml', schema => 'id integr'")


def test_a_filter_cannot_hide_a_bad_value(project):
    project.write("a.csv", "id\n1\nfifty\n")
    message = refusal(project, "'a.csv', schema => 'id int') where (id > 0", "count(*)")
    assert message.startswith("In a.csv, 'fifty' in column `id` is not a valid int. Nothing was loaded.")


@pytest.mark.essential
def test_json_in_every_shape(slow_project):
    documents = {
        "lines.json": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
        "marked.json": "\ufeff" + "\r\n".join(map(json.dumps, RECORDS)),
        "array.json": json.dumps(RECORDS),
        "indented.json": json.dumps(RECORDS, indent=2),
        "objects.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "recased.json": "\n".join(json.dumps({k.upper(): v for k, v in record.items()}) for record in RECORDS),
        "packed.json.gz": gzip.compress(json.dumps(RECORDS, indent=2).encode()),
    }
    for name, text in documents.items():
        slow_project.write(f"json/{name}", text)
    expected = [(name, *row, None) for name in sorted(documents) for row in [(1, "Zoë", 1.5), (2, None, 20.0)]]
    for option in ("true", "false"):
        columns = "_metadata.file_name, id, at.city, price, _rescued_data"
        assert slow_project.read(f"'json', multiLine => {option}", columns)[0] == expected


def test_a_json_document_is_told_from_lines_with_a_bad_one(project):
    documents = {
        "indented": '{"all": [\n  {"id": 1},\n  {"id": 2}\n]}\n',
        "flush": '{"all": [\r\n{"id": 1},\r\n{"id": 2}\r\n]}',
        "wrapped": '{"all": [{"id": 1},\n{"id": 2}]}',
        "late": '{"all":\n[{"id": 1}, {"id": 2}]}',
    }
    for name, text in documents.items():
        project.write(f"documents/{name}.json", text)
    whole = project.read("'documents'", "to_json(`all`), _rescued_data")[0]
    assert whole == [('[{"id":1},{"id":2}]', None)] * len(documents)

    columns = "id, get_json_object(_rescued_data, '$._corrupt_record')"
    cut, cut_document = '{"id": 9, "note":', '{"all": [\n  {"id": 8},\n  {"id": 9}'
    project.write("lines/first.json", f'{cut}\n{{"id": 1}}\n{{"id": 2}}\n')
    project.write("lines/second.json", '{"id": 3}\r\nno record\r\n{"id": 4}\r\n')
    project.write("lines/logged.json", '[INFO] started\n{"id": 5}\n')
    project.write("lines/document.json", cut_document)
    assert project.read("'lines'", columns)[0] == [
        *((None, text) for text in ("[INFO] started", "no record", cut_document, cut)),
        *((number, None) for number in (1, 2, 3, 4, 5)),
    ]
    project.write("wide.json", '{"id": 1}\n{"id": 2}\n{"id'.encode("utf-16"))
    assert project.read("'wide.json', encoding => 'UTF-16'", columns)[0] == [(None, '{"id'), (1, None), (2, None)]


def test_json_options_and_nested_types(project):
    def read(content, options, columns):
        project.write("a.json", content)
        return project.read(f"'a.json', {options}", columns)[0]

    assert read('{"a": "é"}\n{"a": "x"}'.encode("utf-16"), "encoding => 'UTF-16'", "a") == [("x",), ("é",)]
    assert read("{a: 1} // note", "allowComments => true, allowUnquotedFieldNames => true", "a") == [(1,)]
    as_python_writes = json.dumps([{"a": 1.5}, {"a": float("nan")}, {"a": float("-inf")}], indent=2)
    assert read(as_python_writes, "format => 'json'", "string(a + 1)") == [("-Infinity",), ("2.5",), ("NaN",)]
    assert read('{"a": [1]}', "singleVariantColumn => 'v'", "to_json(v)") == [('{"a":[1]}',)]
    assert read('{"a": 1.50, "b": {"c": true}}', "primitivesAsString => true", "a, b.c") == [("1.5", "true")]
    nested = '{"at": {"day": "2024-01-31", "a\\"b": [{"n": 1}, {"n": "x"}], "tags": {"k": 1}}}'
    hints = """schemaHints => 'at.day date, at.`a"b`.element.n int, at.tags map<string, int>'"""
    assert rescued(read(nested, hints, """at.day, to_json(at.`a"b`), at.tags.k, _rescued_data""")) == [
        (
            date(2024, 1, 31),
            '[{"n":1},{}]',
            1,
            {"at": '{"a\\"b":[{"n":1},{"n":"x"}],"day":"2024-01-31","tags":{"k":1}}'},
        )
    ]
    # A path starts anew below a list, and below a name that it cannot hold.
    leaves = {"plain": {"in": {"n": 1}}, "a.b": {"in": {"n": 2}}, "list": [{"in": {"n": 3}}]}
    cast_failures = [{"plain": {"in": 4}}, {"a.b": {"in": {"n": "x"}}}, {"list": [{"in": {"other": 5}}]}]
    inner = "struct<in: struct<n: int>>"
    schema = f"schema => 'id int, at struct<plain: {inner}, `a.b`: {inner}, list: array<{inner}>>'"
    lines = "\n".join(json.dumps({"id": n, "at": at}) for n, at in enumerate([leaves, {"plain": None}, *cast_failures]))
    columns = "id, at.plain.in.n, at.`a.b`.in.n, at.list[0].in.n, lost is not null"
    assert read(lines, f"{schema}, rescuedDataColumn => 'lost'", columns) == [
        (0, 1, 2, 3, False),
        (1, None, None, None, False),
        *((n, None, None, None, True) for n in (2, 3, 4)),
    ]


@pytest.mark.parametrize("format_", ["parquet", "orc", "org.apache.spark.sql.avro.AvroFileFormat"])
@pytest.mark.essential
def test_files_with_types_of_their_own_are_matched_by_name(slow_project, format_):
    queries = (
        "select 1 as id, named_struct('a', 1, 'b', 2) as at",
        "select 'x' as note, named_struct('b', 4, 'a', 3, 'c', 5) as at, 5000000000 as id",
    )
    for number, query in enumerate(queries):
        write_with_spark(slow_project, f"landing/{number}", format_, query)
    columns = "id, at.a, at.b, at.c, note, _rescued_data"
    expected = [(1, 1, 2, None, None, None), (5_000_000_000, 3, 4, 5, "x", None)]
    assert slow_project.read("'landing'", columns)[0] == expected
    too_large = refusal(slow_project, "'landing', schema => 'id int'")
    assert "landing/1, '5000000000' in column `id` is not a valid int" in too_large

    slow_project.write("landing/2", (slow_project.folder / "landing/0").read_bytes()[:-20])
    rows, (warning,) = slow_project.read("'landing', ignoreCorruptFiles => true", columns)
    assert rows == expected
    assert "landing/2" in warning


@pytest.mark.essential
def test_xml_text_and_binary_files(slow_project):
    project = slow_project
    project.write("xml/a.xml", '<all><o id="1"><zip>01234</zip><at><city>Zoë</city></at></o><o id="2"/></all>')
    assert project.read("'xml', rowTag => 'o'", "_id, zip, at.city")[0] == [(1, "01234", "Zoë"), (2, None, None)]
    assert "has no <order> element" in refusal(project, "'xml', rowTag => 'order'")
    project.write("xml/b.xml", "<all><o><zip>1</o></all>")
    assert "xml/b.xml cannot be read as XML" in refusal(project, "'xml', rowTag => 'o'")

    project.write("a.txt", "é\r\n\r\nb\r\n")
    project.write("b.txt", "é\r\n\r\nb\r\n".encode("cp1252"))
    for arguments in ("'a.txt'", "'b.txt', encoding => 'windows-1252'"):
        assert project.read(f"{arguments}, format => 'text'")[0] == [("",), ("b",), ("é",)]
    assert project.read("'b.txt', format => 'binaryFile'", "length, hex(content)")[0] == [(8, "E90D0A0D0A620D0A")]


def test_choosing_files_and_folder_columns(project):
    names = ("top.csv", "day=2024-01-01/a.csv", "day=2024-01-02/b.tsv", "_staging/c.csv", ".d.csv")
    for number, name in enumerate(names):
        os.utime(project.write(f"landing/{name}", f"id\n{number}\n"), (86_400 * number,) * 2)

    def ids(arguments):
        return [number for (number,) in project.read(arguments, "id")[0]]

    assert project.read("'landing'", "id, day")[0] == [(0, None), (1, date(2024, 1, 1)), (2, date(2024, 1, 2))]
    assert project.read("'landing/*/*.csv', partitionColumns => ''")[0] == [(1, None)]
    assert ids("'landing', fileNamePattern => '*.csv'") == [0, 1]
    assert ids("'landing', recursiveFileLookup => false") == [0]
    assert ids("'landing', modifiedAfter => '1970-01-01T12:00:00Z', modifiedBefore => date '1970-01-03'") == [1]
    write_parquet(project, "landing/e.parquet", "select 1 as id")
    assert "The formats differ" in refusal(project, "'landing'")
