"""What a flow's query is cut into, and what is refused."""

import pytest

from dbt.adapters.lakeflow.checkpoint.state import FlowsState, ModelState
from dbt.adapters.lakeflow.errors import ConfigError, StateError
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases, without_watermark_aliases
from dbt.adapters.lakeflow.sql.intervals import microseconds
from dbt.adapters.lakeflow.streaming.compile.plan import plan_flow
from dbt.adapters.lakeflow.streaming.compile.pushdown import with_streams_of_tables
from dbt.adapters.lakeflow.streaming.state_lookup import state_of

DELAY = "delay of interval 1 minute"
S, U = (f"stream({name}) watermark ts {DELAY}" for name in "su")
COUNTS = f"select window(ts, '1 minute') w, count(*) n from {S} group by w"


def plan(sql):
    return plan_flow(with_watermark_aliases(sql))


def flat(sql):
    return " ".join(sql.replace("`", "").split()).replace("( ", "(").replace(" )", ")").lower()


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("INTERVAL 3 Minutes", 180e6),
        ("interval '1 day 2 hours'", 93600e6),
        ("interval '1.5' second", 1.5e6),
        ("interval 1 month", None),
    ],
)
def test_intervals(text, length):
    assert microseconds(text) == length


@pytest.mark.parametrize(
    ("written", "batch"),
    [
        (f"stream(a.s) watermark ts {DELAY}", "stream(a.s) as s"),
        (
            f"stream s with (skipchangecommits) watermark ts {DELAY} as e join t",
            "stream s with (skipchangecommits) as e join t",
        ),
        (f"t, stream(s) as e watermark e.ts {DELAY} where x", "t, stream(s) as e where x"),
        (f"(select 1) watermark `ts` {DELAY} 30 seconds e", "(select 1) as e"),
        (f"c watermark f(a, b) as ts {DELAY} e", "(select *, f(a, b) as ts from c as e) as e"),
        ("t where watermark > delay", "t where watermark > delay"),
    ],
)
def test_a_watermark_leaves_a_plain_relation_in_a_batch(written, batch):
    assert (
        flat(without_watermark_aliases(with_watermark_aliases(f"select watermark from {written}")))
        == f"select watermark from {batch}"
    )


@pytest.mark.parametrize(
    ("sql", "pushed"),
    [
        ("select * from stream v", "select * from (select a from stream(s.t) where a in (select 1 from u)) as v"),
        (
            "with c as (select * from t), d as (with e as (select * from c) select * from e) "
            "select * from stream(d) x join c",
            "with c as (select * from t) select * from (with e as (select * from c) select * from (select * from "
            "(select * from stream(t)) as c) as e) x join c",
        ),
        (
            "with c as (select * from stream t) select * from stream(c)",
            "with c as (select * from stream t) select * from c",
        ),
        (
            "with c as (select 1 from t union all select 2 from read_files('p')) select * from stream c",
            "select * from (select 1 from stream(t) union all select 2 from stream(read_files('p'))) as c",
        ),
        (
            "with t as (select * from s.t) select * from stream t with (skipChangeCommits)",
            "select * from (select * from stream(s.t) with (skipchangecommits = 'true')) as t",
        ),
    ],
)
def test_a_stream_is_pushed_down_to_tables(sql, pushed):
    views = {"v": "select a from s.t where a in (select 1 from u)"}
    assert flat(with_streams_of_tables(sql, lambda name: views.get(str(name)))) == pushed


def test_a_stream_of_a_join_is_not_guessed():
    with pytest.raises(ConfigError, match="`c` has a join"):
        with_streams_of_tables("with c as (select * from t join u) select * from stream(c)", lambda _: None)
    with pytest.raises(ConfigError, match="`t` means one thing inside `c`"):
        with_streams_of_tables("with c as (select * from t), t as (select 1) select * from stream c", lambda _: None)


@pytest.mark.parametrize(
    ("sql", "operators"),
    [
        ("select explode(a) from stream(s) where k in (select max(k) from t)", []),
        ("select * from stream(s) left join (select k, count(*) n from t group by k) c using (k)", []),
        ("select * from t right join stream(s) using (k) order by k", []),
        (f"select * from {S} left anti join t using (k)", []),
        ("with c as (select * from stream(s)) select * from c union all select * from stream read_files('p')", []),
        ("select a from stream(s) union select a from stream(u)", ["Distinct"]),
        (f"select distinct n from ({COUNTS})", ["Aggregate", "Distinct"]),
        (f"select * from {S} join {U} using (ts)", ["JoinedRows"]),
        (f"select count(*) from {S} join {U} on s.ts = u.ts group by window(s.ts, '1 hour')", ["Aggregate"]),
        ("select any(a) from stream(s)", None),
        (f"select date(ts), count(*) from {S} group by 1 limit 3", None),
    ],
)
def test_queries_that_can_be_streamed(sql, operators):
    found = plan(sql)
    assert (None if found.is_open_ended else [type(each).__name__ for each in found.operators.values()]) == operators


@pytest.mark.parametrize(
    ("sql", "construct"),
    [
        ("select row_number() over (order by a) from (select * from stream(s))", r"function row_number\(\)"),
        (f"select *, rank() over (order by n) from ({COUNTS})", r"function rank\(\)"),
        ("select * from stream(s) limit 5", "LIMIT"),
        ("select * from stream(s) join t using (k) pivot (sum(a) for b in (1, 2))", "PIVOT"),
        ("select * from t left join stream(s) using (k)", "LEFT JOIN"),
        ("select * from stream(s) full join t using (k)", "FULL JOIN"),
        (f"select * from {S} join stream(u) using (k)", "without a watermark on each"),
        (f"select * from {S} join {U} using (k)", "no time bound"),
        (f"select * from {S} join {U} on u.ts > s.ts", "no time bound"),
        (f"select * from {S} join {U} on u.ts > s.ts or u.ts < s.ts", "no time bound"),
        (f"select * from {S} left join {U} using (k) where u.ts = s.ts", "no time bound"),
        (f"select * from {S} anti join {U} using (ts)", "ANTI JOIN"),
        ("select * from t where k in (select k from stream(s))", "subquery"),
        ("select a from stream(s) except select a from t", "EXCEPT"),
        (f"select count(*) from {S} group by ts, rollup(k)", "ROLLUP"),
    ],
)
def test_queries_with_no_right_answer_are_named(sql, construct):
    with pytest.raises(ConfigError, match=f"{construct}.*materialized_view"):
        plan(sql)


@pytest.mark.parametrize(
    ("edited", "changed"),
    [
        (
            COUNTS.replace("group", "where k > 0 group").replace(" n ", " n, count(*) * 2 twice ") + " having n > 1",
            None,
        ),
        (COUNTS.replace("'1 minute'", "'2 minutes'"), "grouping"),
        (COUNTS.replace("count(*)", "sum(k)"), "an aggregate"),
        (COUNTS.replace(DELAY, "delay of interval 2 minutes"), "watermark"),
        (COUNTS.replace(DELAY, "delay of interval 60 seconds"), None),
        ("select * from stream(s)", "grouping"),
    ],
)
def test_an_edit_keeps_state_only_if_it_still_fits(edited, changed):
    stored = state_of(["s"], plan(COUNTS).signature, None)
    last = ModelState("", flows=FlowsState(stateful=[stored]))
    if changed is None:
        assert state_of(["s"], plan(edited).signature, last) is stored
    else:
        with pytest.raises(StateError, match=f"{changed}.*--full-refresh"):
            state_of(["s"], plan(edited).signature, last)


def test_sql_that_cannot_be_written_back_is_refused_in_words():
    with pytest.raises(ConfigError, match=r"cannot write back.*model of its own"):
        plan("select distinct k from stream(s) for update")


@pytest.mark.parametrize("step", ["select distinct k", "limit 3", "except distinct select 1"])
def test_a_pipe_that_may_need_other_rows_is_refused(step):
    with pytest.raises(ConfigError, match="pipe syntax"):
        plan(f"select * from stream(s) |> {step}")


def test_state_goes_with_what_a_key_stands_for_and_with_the_order_of_a_join():
    grouped = f"select window(ts, '1 minute') w, upper(k) r, count(*) from {S} group by w, r"
    assert plan(grouped).signature != plan(grouped.replace("upper", "lower")).signature
    joined = f"with a as (select * from {S}), b as (select * from {U}) select * from {{}} join {{}} using (ts)"
    before, after = plan(joined.format(*"ab")), plan(joined.format(*"ba"))
    assert (before.reads, after.reads) == ([0, 1], [1, 0])
    last = ModelState("", flows=FlowsState(stateful=[state_of("su", before.signature, None)]))
    with pytest.raises(StateError, match="their order"):
        state_of("us", after.signature, last)
