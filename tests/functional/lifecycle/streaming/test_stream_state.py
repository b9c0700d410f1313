"""Windows, joins and deduplication, against Spark's Structured Streaming fed the same batches."""

from collections import Counter
from datetime import datetime, timedelta
from random import Random

import pyspark
import pytest

from tests.support.project import in_order, model

A = "stream($s.a) watermark ts delay of interval 2 minutes a"
B = "stream($s.b) watermark ts delay of interval 1 minute b"
BOUND = "a.k = b.k and b.ts >= a.ts and b.ts <= a.ts + interval 3 minutes"
PAIRS = "a.id as a_id, b.id as b_id, a.k as a_k, b.k as b_k"
# Each is SQL for both, or ours and then Spark's with whether to drop its duplicates.
IN_CI = {
    "sliding": f"""select window(ts, '4 minutes', '2 minutes', '30 seconds') as w, k, count(*) as n, max(id) as top
        from {A} where v > 0 group by w, k""",
    "sessions": f"""select session_window.start, session_window.end, k, count(*) as n, sum(v) as v
        from {A} group by session_window(ts, '90 seconds'), k""",
    "full_join": f"select {PAIRS} from {A} full join {B} on {BOUND} and a.v <> 2",
    "deduplicated": (f"select distinct k, ts from {A}", f"select k, ts from {A}"),
}
IN_LONG_RUN = {
    "tumbling": f"""select window.start, k, percentile(v, 0.5) as median, sort_array(collect_set(v))[0] as least
        from {A} group by window(ts, '1 minute'), k having count(*) > 1""",
    "by_time": f"select ts, count(*) as n from {A} group by all",
    "in_cte": f"""with timed as (select id, k, ts as at from {A} where k <> 1),
        windowed as (select window(at, '2 minutes') as w, id from timed where id % 5 > 0)
        select w.end, count(*) as n from windowed group by w""",
    "computed": """select window.end, count(*) as n from stream($s.a)
        watermark ts + interval 7 seconds as later delay of interval 30 seconds group by window(later, '1 minute')""",
    "gaps": f"""select session_window(ts, if(k = 0, '30 seconds', '2 minutes')) as s, k, count(*) as n
        from {A} group by s, k""",
    "looked_up": f"""select window.start, name, sum(a.v) as v, count(n.k) as known
        from {A} left join $s.names n using (k) group by window(ts, '2 minutes'), name, k""",
    "rolled_up": f"""select window.start, sum(n) as n from (
        select window as minute, k, count(*) as n from {A} group by window(ts, '1 minute'), k
        ) group by window(minute, '3 minutes')""",
    "united": f"""select window.start, count(*) as n
        from (select ts from {A} union all select ts from {B}) group by window(ts, '2 minutes')""",
    "inner_join": f"""select {PAIRS} from {A} join {B} using (k)
        where b.ts between a.ts - interval 30 seconds and a.ts + interval 1 minute""",
    "left_join": f"select {PAIRS}, name from {A} left join {B} on {BOUND} left join $s.names n on n.k = b.k",
    "right_join": f"""select {PAIRS} from {A} right join {B}
        on a.k = b.k and b.ts > a.ts and b.ts - interval 2 minutes < a.ts""",
    "semi_join": f"select * from {A} left semi join {B} on {BOUND}",
    "same_time": f"select {PAIRS} from {A} left join {B} on a.ts = b.ts",
    "joined_windows": f"""select window.start, count(*) as n, count(clicked) as clicks
        from (select a.ts, b.id as clicked from {A} left join {B} on {BOUND}) group by window(ts, '2 minutes')""",
    "all_distinct": ("select distinct k, v from stream($s.a)", "select k, v from stream($s.a)"),
}
START = datetime(2024, 1, 1)


def random_batch(random, number, size=14):
    """Times lie on a coarse grid, so that many fall exactly on a window's edge, a bound or the watermark."""
    ids = range(number * size, number * size + size)
    times = [START + timedelta(seconds=30 * (number * 8 + random.randint(-9, 6))) for _ in ids]
    return [
        f"{id_}, {random.choice([0, 0, 1, 2])}, {random.randint(0, 3)}, timestamp '{time}'"
        for id_, time in zip(ids, times, strict=True)
    ]


def structured_streaming(engine, project, forms):
    """One batch of each query, from its checkpoint."""
    session, running = engine.session.newSession(), []
    for name, sql in forms.items():
        frame = session.sql((sql if isinstance(sql, str) else sql[1]).replace("$s", project.schema))
        writer = (frame if isinstance(sql, str) else frame.dropDuplicates()).writeStream.trigger(availableNow=True)
        folder = project.folder / "oracle" / name
        running.append(writer.option("checkpointLocation", f"{folder}.state").start(str(folder), format="parquet"))
    for query in running:
        query.awaitTermination()


@pytest.mark.essential
def test_deduplication_by_key_equals_that_of_structured_streaming(project, engine):
    random, rows = Random(3), "select * from stream($s.a) watermark ts delay of interval 2 minutes"
    project.source("a", "id int, ts timestamp, copy int")
    project.models(once=model("streaming_table", rows, deduplicate_by=["id"]))
    counts, folder, given = Counter(), project.folder / "oracle", 0
    for number in range(5):
        # A key comes again at other times. Within a batch only `copy` tells its rows apart, as that choice is free.
        times = {id_: START + timedelta(seconds=30 * (number * 5 + random.randint(-7, 5))) for id_ in range(12)}
        batch = [f"{id_}, timestamp '{times[id_]}', {copy}" for copy, id_ in enumerate(random.choices(range(12), k=14))]
        project.insert("a", *batch)
        response, given = project.run().response("once"), given + len(batch)
        counts.update({name: response.get(name, 0) for name in ("rows_late", "rows_duplicate", "rows_affected")})
        stream = engine.session.newSession().readStream.table(f"{project.schema}.a").withWatermark("ts", "2 minutes")
        writer = stream.dropDuplicatesWithinWatermark(["id"]).writeStream.trigger(availableNow=True)
        writer.option("checkpointLocation", f"{folder}.state").start(str(folder), format="parquet").awaitTermination()
        ours = project.rows("once", "id, ts")
        assert ours == in_order(project.sql(f"select id, ts from parquet.`{folder}`")), number
    assert counts["rows_late"] and counts["rows_duplicate"] and counts.total() == given
    assert len(ours) > 12 > len(project.sql(f"select * from {project.hidden('once__state')}"))


@pytest.mark.skipif(pyspark.__version__ < "4.2", reason="The oracle needs Spark's own SQL for streams.")
@pytest.mark.parametrize(
    ("forms", "batches", "seed"),
    [(IN_CI, 3, 0), *(pytest.param(IN_CI | IN_LONG_RUN, 4, seed, marks=pytest.mark.long) for seed in (1, 2))],
    ids=["some", "all", "all_again"],
)
@pytest.mark.essential
def test_rows_equal_those_of_structured_streaming(project, engine, forms, batches, seed):
    random = Random(seed)
    for name in "ab":
        project.source(name, "id int, k int, v int, ts timestamp")
    project.source("names", "k int, name string", "0, 'zero'", "1, 'one'")
    project.models(**{name: model("streaming_table", s if isinstance(s, str) else s[0]) for name, s in forms.items()})
    late, differing = Counter(), {}
    for number in range(batches):
        for name in "ab":
            project.insert(name, *random_batch(random, number))
        outcome = project.run()
        structured_streaming(engine, project, forms)
        for name in forms:
            assert outcome.refresh(name) == ("incremental" if number else "full")
            late[name] += outcome.response(name).get("rows_late", 0)
            ours = Counter(map(repr, project.sql(f"select * from $s.{name}")))
            theirs = Counter(map(repr, project.sql(f"select * from parquet.`{project.folder}/oracle/{name}`")))
            if ours != theirs:
                differing.setdefault(name, (number, ours - theirs, theirs - ours))
            assert ours or number < batches - 1, f"{name} gave no rows to compare"
    assert not differing
    assert late["deduplicated"] and late["full_join"], "no row was late"
