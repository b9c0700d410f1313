"""Streams that are written in Python give the tables that their SQL gives."""

import re
from itertools import count
from random import Random

import pytest

from tests.support.faults import crash_at_every_write
from tests.support.project import expect, expect_type, model
from tests.support.repairs import repair

STREAMING = 'dbt.config(materialized="streaming_table")\n'
SOURCES = (
    "version: 2\nsources: [{{name: raw, schema: {}, tables: [{{name: seen}}, {{name: clicked}}, {{name: names}}]}}]"
)
MARKED = "stream($s.{}) watermark ts delay of interval 3 minutes"
# Each has its SQL, and the same in Python.
MORE = {
    "sessions": (
        f"""select session_window.start, ad, count(distinct region) as n, sum(if(region = 'n', 2, 0)) as weight
        from {MARKED.format("seen")} where ad > 0 group by session_window(ts, '90 seconds'), ad""",
        """seen = dbt.stream(dbt.source("raw", "seen")).where("ad > 0")
groups = seen.withWatermark("ts", "3 minutes").groupBy(F.session_window(seen.ts, "90 seconds"), seen.ad)
weight = F.sum(F.when(seen.region == "n", 2).otherwise(0)).alias("weight")
return groups.agg(F.countDistinct("region").alias("n"), weight).select("session_window.start", "ad", "n", "weight")""",
    ),
    "joined_windows": (
        f"""select window.start, count(*) as n from (
          select c.ts from {MARKED.format("seen")} s join {MARKED.format("clicked")} c
          on s.ad = c.ad and c.ts >= s.ts and c.ts <= s.ts + interval 2 minutes
        ) group by window(ts, '2 minutes', '1 minute')""",
        """seen, clicked = dbt.stream(dbt.source("raw", "seen")), dbt.stream(dbt.source("raw", "clicked"))
bound = (seen.ad == clicked.ad) & clicked.ts.between(seen.ts, seen.ts + F.expr("interval 2 minutes"))
pairs = seen.withWatermark("ts", "3 minutes").join(clicked.withWatermark("ts", "3 minutes"), bound)
windows = pairs.select(clicked.ts).groupBy(F.window("ts", "2 minutes", "1 minute")).count()
return windows.select("window.start", F.col("count").alias("n"))""",
    ),
    "once": (
        f"select distinct ad, ts from {MARKED.format('seen')}",
        """seen = dbt.stream(dbt.source("raw", "seen")).withWatermark("ts", "3 minutes")
return seen.select("ad", "ts").dropDuplicates(["ad", "ts"])""",
    ),
    "regions": (
        "select distinct region from stream($s.seen)",
        """return dbt.stream(dbt.source("raw", "seen")).dropDuplicates(["region"]).select("region")""",
    ),
    "flows": (
        "select ad, region, ts from stream($s.seen) union all select ad, null, ts from stream($s.clicked)",
        """seen, clicked = dbt.stream(dbt.source("raw", "seen")), dbt.stream(dbt.source("raw", "clicked"))
return seen.unionByName(clicked.select("ts", "ad"), allowMissingColumns=True)""",
    ),
}


def patterns(project, documented, more):
    """Write the guide's models in both languages. Return their names, and a function that adds a batch."""
    project.source("seen", "ad int, region string, ts timestamp")
    project.source("clicked", "ad int, ts timestamp")
    project.write("models/sources.yml", SOURCES.format(project.schema))
    project.models(
        impressions=model("view", "select * from $s.seen where ad > 0"),
        clicks=model("view", "select * from $s.clicked"),
    )
    for name in ("windows", "join"):
        project.models(**{name: model("streaming_table", documented("streaming.md", name))})
        project.write(f"models/{name}_twin.py", documented("python.md", name))
    for name, (sql, python) in more.items():
        project.models(**{name: model("streaming_table", sql)})
        project.python_models(**{f"{name}_twin": STREAMING + python})
    random, numbers = Random(1), count()

    def grow():
        number = next(numbers)

        def time():
            return f"timestamp_seconds({3600 + 30 * (number * 16 + random.randint(-16, 16))})"

        project.insert(
            "seen",
            f"1, 'n', timestamp_seconds({2400 + number})",
            *(f"{random.randint(0, 4)}, '{random.choice('ns')}', {time()}" for _ in range(12)),
        )
        project.insert(
            "clicked",
            f"1, timestamp_seconds({2410 + number})",
            *(f"{random.randint(1, 4)}, {time()}" for _ in range(6)),
        )

    return ["windows", "join", *more], grow


def assert_twins(project, names):
    for name in names:
        assert project.columns(f"`{name}`") == project.columns(f"{name}_twin"), name
        project.assert_equals_query(f"{name}_twin", f"select * from $s.`{name}`")


@pytest.mark.parametrize(
    ("method", "batches"),
    [("connect", 2), *(pytest.param(m, 4, marks=pytest.mark.long) for m in ("session", "connect"))],
)
@pytest.mark.essential
def test_twins_of_the_patterns_of_lakeflows_guides(new_project, documented, method, batches):
    project = new_project(method)
    names, grow = patterns(project, documented, MORE)
    for number in range(batches):
        grow()
        outcome = project.run()
        assert_twins(project, names)
        for name in names:
            assert outcome.refresh(f"{name}_twin") == ("incremental" if number else "full")
            assert outcome.response(f"{name}_twin").get("rows_late") == outcome.response(name).get("rows_late"), name
    assert [name for name in names if not project.rows(f"`{name}`", "1")] == []
    assert outcome.response("join_twin")["rows_late"]


@pytest.mark.long
def test_a_stream_goes_on_over_the_other_method(new_project, documented, outputs):
    project = new_project("session")
    names, grow = patterns(project, documented, MORE)
    for method in ("session", "connect"):
        project.output = {"type": "lakeflow", "schema": project.schema, "threads": 4, **outputs[method]}
        project.use()
        grow()
        assert "edited" not in project.run().output
    assert_twins(project, names)


@pytest.mark.long
@pytest.mark.parametrize("method", ["session", "connect"])
def test_the_twins_survive_a_crash_at_each_write(new_project, documented, monkeypatch, method):
    project = new_project(method)
    names, grow = patterns(project, documented, {})
    grow()
    project.run()

    def prepare():
        grow()
        project.run("--select", *names)

    def check(twins):
        assert_twins(project, [name.removesuffix("_twin") for name in twins])

    crashes = crash_at_every_write(project, [f"{name}_twin" for name in names], monkeypatch, prepare, check)
    assert len(crashes["windows_twin"]) >= 5 and len(crashes["join_twin"]) >= 9


@pytest.mark.parametrize("method", ["session", "connect"])
def test_files_functions_rules_and_changes(new_project, method):
    project = new_project(method)
    project.source("names", "id int, name string", "1, 'ann'", "2, 'bob'")
    project.write("models/sources.yml", SOURCES.format(project.schema))
    project.write("landing/1.csv", "id,amount\n1,5\n2,x\n")
    project.python_models(
        raw=STREAMING
        + """files = dbt.stream(dbt.read_files("landing", format="csv", header=True))
return files.select(F.col("*"), F.col("_metadata.file_name").alias("file"))""",
        named=STREAMING
        + """
@F.pandas_udf("int")
def inverse(amounts):
    return amounts.map(lambda amount: 100 // int(amount))
raw, names = dbt.stream(dbt.ref("raw")), dbt.source("raw", "names")
joined = raw.join(names, raw.id == names.id).select(raw.id, F.udf(str.upper)(names.name).alias("name"), "amount")
shares = joined.withColumn("share", inverse("amount"))
return shares.mapInPandas(lambda parts: parts, shares.schema)""",
        latest="""dbt.config(materialized="apply_changes", keys="id", sequence_by="file", stored_as_scd_type=2)
return dbt.stream(dbt.ref("raw")).select("id", "amount", "file")""",
    )
    project.rules(raw=[expect_type("whole", "amount", "int")], named=[expect("small", "share < 50", "quarantine")])
    project.run()
    project.write("landing/2.csv", "id,amount,note\n1,2,new\n2,10,\n")
    second = project.run()
    assert {second.refresh(name) for name in second.results} == {"incremental"}
    assert project.rows("raw", "id, amount, note, file") == [
        (1, 2, "new", "2.csv"),
        (1, 5, None, "1.csv"),
        (2, 10, None, "2.csv"),
    ]
    assert "_metadata" not in dict(project.columns("raw")) and project.rows("raw__quarantine", "amount") == [("x",)]
    assert project.rows("named") == [(1, "ANN", 5, 20), (2, "BOB", 10, 10)]
    assert project.rows("named__quarantine", "id, share") == [(1, 50)]
    assert project.rows("latest", "id, amount, __END_AT") == [(1, 2, None), (1, 5, "2.csv"), (2, 10, None)]

    project.write("landing/3.csv", "id,amount\n1,0\n")
    failed = project.run(ok=False).error("named")
    assert "Line 7 of models/named.py raised ZeroDivisionError" in failed
    project.write(
        "models/named.py",
        (project.folder / "models/named.py").read_text().replace("int(amount)", "(int(amount) or 25)"),
    )
    last = project.run()
    assert last["named"].message == "OK incremental: +1 row" and "were edited" in last.output
    assert last.refresh("latest") == "no_op" and last.response("latest")["statements"] <= 4

    project.sql("delete from $s.names where id = 2")
    assert "which it joins, may have lost" in project.run("-s", "named", "-f", ok=False).error("named")


@pytest.mark.long
def test_repairs_reach_through_python(new_project):
    project = new_project("session")
    project.write("landing/1.csv", "id,email\n1,a\n2,b\n")
    project.python_models(
        raw=STREAMING + 'return dbt.stream(dbt.read_files("landing", format="csv")).withColumn("n", F.col("id") * 2)',
        below=STREAMING
        + 'return dbt.stream(dbt.ref("raw")).select("id", F.col("email").alias("to"), F.upper("email").alias("up"))',
    )
    project.run()
    project.write("landing/2.csv", "id,email\n3,c\n")
    project.run()
    assert "no_op" in project.command("explain")
    repair(project, "unload", "raw", "--file", "2.csv")
    project.run()
    assert project.rows("below") == [(1, "a", "A"), (2, "b", "B")]
    repair(project, "erase", "raw", "--where", "email = 'a'")
    assert project.rows("below") == [(2, "b", "B")]
    project.write("landing/3.csv", "id,email\n4,d\n")
    project.command("watch", "--rounds", "2", "--interval", "0")
    assert project.rows("below", "id") == [(2,), (4,)]


# Each has the same rows as over a plain DataFrame. A later row closes the windows.
IDIOMS = {
    "filtered": "marked.withColumn('ad', F.col('ad') * 100).where(seen.ad < 2)",
    "joined": "marked.join(names, seen.ad == names.ad).select(seen.ad, names.region)",
    "dropped": "seen.dropDuplicates(['ad']).drop(region)",
    "forked": "marked.where(seen.ad == 1).union(seen.where(seen.ad == 2).withWatermark('ts', '1 minute')).distinct()",
    "split": "seen.where('ad = 1').union(seen.where('ad = 2'))",
    "named": "minutes.agg(F.max(F.struct(seen.ad.alias('a'), F.lit(1).alias('b'))).alias('s'), F.expr('count(*) as n'))"
    ".where('s.a < 3').select(F.to_json('s').alias('s'), 'n', F.window_time('window').alias('last'))",
    "chained": "minutes.count().groupBy(F.window('window', '5 minutes')).agg(F.sum('count').alias('n')).where('n > 1')",
    "keyed": "marked.join(other, ['ad', 'ts']).select(other.ad, region)",
}
IDIOMS_START = """dbt.config(materialized="{}")
seen, names, other = {}(dbt.source("raw", "seen")), dbt.source("raw", "names"), {}(dbt.source("raw", "clicked"))
region, other, marked = seen.region, other.withWatermark("ts", "1 minute"), seen.withWatermark("ts", "1 minute")
minutes = marked.groupBy(F.window("ts", "1 minute"))
return """


@pytest.mark.parametrize("method", ["session", pytest.param("connect", marks=pytest.mark.long)])
def test_columns_keep_their_meaning_across_an_operator(new_project, method):
    project = new_project(method)
    times = [f"timestamp_seconds({seconds})" for seconds in (10, 20, 900)]
    project.source("seen", "ad int, region string, ts timestamp", *(f"{n + 1}, 'n', {t}" for n, t in enumerate(times)))
    project.source("clicked", "ad int, ts timestamp", f"1, {times[0]}")
    project.source("names", "ad int, region string", "1, 'named'")
    project.write("models/sources.yml", SOURCES.format(project.schema))
    for name, code in IDIOMS.items():
        streamed = IDIOMS_START.format("streaming_table", "dbt.stream", "dbt.stream") + code
        plain = re.sub(r"\.withWatermark\(.*?\)", "", IDIOMS_START.format("table", "", "") + code)
        project.python_models(**{name: streamed, f"{name}_twin": plain})
    project.run()
    assert_twins(project, IDIOMS)
    assert all(project.rows(name, "1") for name in IDIOMS)


CONSTANTS = """import datetime as dt, decimal, numpy
dbt.config(materialized="{}")
seen, other = ({}(dbt.source("raw", "seen")).withWatermark("ts", "1 minute") for _ in "ab")
constants = [
    dt.date(2020, 1, 2),
    dt.datetime(2020, 1, 2, 3, 4, 5, 6, dt.timezone(dt.timedelta(hours=2))),
    dt.datetime(1960, 1, 2, 3, 4, 5, 6),
    decimal.Decimal("-123456789012.50"),
    b"'\\xff",
    numpy.int64(1),
    numpy.float32(0.1),
    2**40,
    float("-inf"),
]
values = [F.lit(each) for each in constants] + [F.lit(dt.timedelta(days=-1, microseconds=5)).cast("string")]
return """
WITH_CONSTANTS = {
    "grouped": "seen.groupBy(F.window('ts', '1 minute')).agg(F.max('ad').alias('ad'), "
    "*(F.max(value).alias(f'c{n}') for n, value in enumerate(values))).where('ad < 3')",
    "called": "seen.groupBy(F.window('ts', '1 minute')).agg(F.max('ad').alias('ad'), "
    "F.approx_count_distinct('ad', 0.1).alias('n'), F.max(seen.ad.isin([])).alias('listed'), "
    "F.max(F.timestamp_add('hour', 'ad', 'ts')).alias('later')).where('ad < 3')",
    "mapped": "seen.groupBy(F.window('ts', '1 minute')).agg({'ad': 'sum'}).toDF('window', 'ad').where('ad < 3')",
    "joined": "seen.join(other, (seen.ad < other.ad) & other.ts.between(seen.ts, seen.ts + dt.timedelta(minutes=2)))"
    ".select(seen.ad, other.ts)",
}


@pytest.mark.parametrize("method", ["session", "connect"])
def test_constants_keep_their_type_in_a_grouping_and_a_join(new_project, method):
    project = new_project(method)
    project.source("seen", "ad int, ts timestamp", *(f"{n}, timestamp_seconds({n**6})" for n in (1, 2, 3)))
    project.write("models/sources.yml", SOURCES.format(project.schema))
    for name, code in WITH_CONSTANTS.items():
        project.python_models(**{name: CONSTANTS.format("streaming_table", "dbt.stream") + code})
        project.python_models(**{f"{name}_twin": CONSTANTS.format("table", "") + code})
    project.run()
    assert_twins(project, ["grouped", "called", "mapped"])
    assert project.rows("grouped", "ad") == [(1,), (2,)]
    assert project.rows("joined", "ad, unix_seconds(ts)") == [(1, 2**6)]


REFUSED = {
    "exited": ("__import__('sys').exit('no input')", "raised SystemExit: no input"),
    "formatted": ("session.sql('select * from {rows}', rows=rows)", "stream.join(table)"),
    "limited": ("rows.limit(1)", "limit() on a stream needs all rows"),
    "counted": ("rows.withColumn('n', F.lit(rows.count()))", "count() on a stream"),
    "summed": ("rows.select(F.sum('ad')).where('true')", "An aggregate outside groupBy()"),
    "ranked": ("rows.selectExpr('*', 'row_number() over (order by ad) as n')", "A window function"),
    "applied": ("rows.groupBy('ad').applyInPandas(print, 'ad int')", "applyInPandas() on the groups"),
    "folded": ("rows.groupBy(F.transform(F.array('ad'), lambda n: n)).count()", "cannot be written as SQL"),
    "reversed": ("session.range(1).crossJoin(rows)", "stream.join(table)"),
    "kept": ("rows.join(session.range(1), F.lit(True), 'right')", "A RIGHT JOIN with a table"),
    "mixed": ("rows.union(session.range(1))", "would add the table's rows again"),
    "misspelt": ("rows.select('add').where('true')", "`add` cannot be resolved"),
    "raised": ("rows.where(1 / 0)", "raised ZeroDivisionError"),
    "replaced": ("rows.select((rows.ad * 2).alias('ad')).distinct().select(rows.ad)", "`ad` has been replaced"),
    "delayed": ("rows.withWatermark('ts', '1 month')", "delay cannot be '1 month'"),
}


@pytest.mark.parametrize("method", ["session", "connect"])
@pytest.mark.essential
def test_what_needs_all_rows_is_refused_with_its_line(new_project, method):
    project = new_project(method)
    project.source("seen", "ad int, ts timestamp", "1, now()")
    project.write("models/sources.yml", SOURCES.format(project.schema))
    start = STREAMING + 'rows = dbt.stream(dbt.source("raw", "seen"))\n'
    project.python_models(
        **{name: f"{start}result = {code}\nreturn result" for name, (code, _) in REFUSED.items()},
        total=start + "return rows.groupBy('ad').count()",
        whole=STREAMING + 'return dbt.source("raw", "seen")',
        view=start.replace("streaming_table", "materialized_view") + "return rows",
    )
    outcome = project.run(ok=False)
    for name, (_, cause) in REFUSED.items():
        assert f"Line 5 of models/{name}.py" in outcome.error(name) and cause in outcome.error(name)
    assert "no window" in outcome.error("total") and "must return a stream" in outcome.error("whole")
    assert "Line 4 of models/view.py: Only a streaming_table" in outcome.error("view")
    assert [row[1] for row in project.sql("show tables in $s")] == ["seen"]


@pytest.mark.essential
def test_thrift_says_that_it_cannot_run_python(thrift_project):
    thrift_project.python_models(rows=STREAMING + 'return dbt.stream(dbt.read_files("landing"))')
    assert "Thrift carries only SQL" in thrift_project.run(ok=False).error("rows")


@pytest.mark.parametrize("method", ["session", "connect"])
def test_a_udf_straight_over_a_table_ends(new_project, method):
    project = new_project(method)
    project.source("names", "name string", "'ann'")
    project.write("models/sources.yml", SOURCES.format(project.schema))
    code = '(dbt.source("raw", "names")).select(F.udf(lambda name: name.upper())("name").alias("name"))'
    project.python_models(
        streamed=f"{STREAMING}return dbt.stream{code}", built=f'dbt.config(materialized="table")\nreturn {code}'
    )
    project.run()
    assert project.rows("streamed") == project.rows("built") == [("ANN",)]
