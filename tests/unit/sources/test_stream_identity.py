"""Splitting a query into its flows, and recognising their streams."""

from dataclasses import replace

import pytest

from dbt.adapters.lakeflow.checkpoint.state import Backfill, Stream
from dbt.adapters.lakeflow.errors import StateError
from dbt.adapters.lakeflow.sources.streams import recognise
from dbt.adapters.lakeflow.sql.extensions.flows import Flow, inputs_of, split_flows
from dbt.adapters.lakeflow.streaming import backfills


@pytest.mark.parametrize(
    "sql",
    [
        "select 'union all' -- union all",
        "select * from (select 1 union all select 2)",
        "select 1 union all select 2 union select 3",
        "select 1 union all select 2 except (select 3)",
    ],
)
def test_queries_that_are_one_flow(sql):
    assert split_flows(sql) == [Flow(None, sql)]


def test_each_flow_has_the_inputs_that_it_reaches():
    flows = split_flows("""
        with live (x) as (select * from stream(s.a)), b as (select * from s.b), c as (select * from b join s.d)
        (select * except (y) from live)
        union all /* flow: the past */ select live from c where x in (from_json(z, 'int'), (select 1 from s.e))
        union all select 1""")
    assert [flow.name for flow in flows] == [None, "the past", None]
    assert [sorted(map(str, inputs_of(flow.sql))) for flow in flows] == [["s.a"], ["s.b", "s.d", "s.e"], []]


@pytest.mark.parametrize(
    ("known", "written", "keys"),
    [
        ([Stream("a")], [Stream("a", "x")], ["a"]),
        ([Stream("a", "x", "#1")], [Stream("a")], ["a#1"]),
        ([Stream("a")], [Stream("a", "x"), Stream("a"), Stream("a", "y")], ["a#1", "a", "a#2"]),
        ([Stream("a")], [Stream("a", definition="new"), Stream("a", "x")], ["a#1", "a"]),
        ([Stream("a", removed=True)], [Stream("a", "x")], ["a"]),
        ([Stream("a")], [Stream("b", "x")], ["b"]),
        ([Stream("a", removed=True), Stream("b")], [Stream("b"), Stream("c")], ["b", "c"]),
        ([Stream("a", "x", removed=True), Stream("b")], [Stream("a", "x")], ["a"]),
    ],
)
def test_a_stream_keeps_its_progress_or_is_plainly_new(known, written, keys):
    found = recognise(written, known)
    assert [found[stream].key for stream in written] == keys


@pytest.mark.parametrize(
    ("known", "written"),
    [
        ([Stream("a", "x")], [Stream("a", "y")]),
        ([Stream("a")], [Stream("b")]),
        ([Stream("a", "x")], [Stream("b", "x")]),
        ([Stream("a", definition="old")], [Stream("a", "x"), Stream("a", "y")]),
        ([Stream("a", definition="old", removed=True), Stream("b")], [Stream("a", "x"), Stream("b")]),
        ([Stream("a", "x", removed=True), Stream("b")], [Stream("a"), Stream("b")]),
        ([Stream("a", "x"), Stream("a", None, "#1", removed=True)], [Stream("a")]),
    ],
)
def test_an_edit_that_could_repeat_rows_is_refused(known, written):
    with pytest.raises(StateError, match="full-refresh"):
        recognise(written, known)


@pytest.mark.parametrize(
    ("streams", "done"),
    [([], [Backfill("x", ["a"], "old")]), ([], [Backfill(None, ["a"], "old")]), ([Stream("a", "y")], [])],
)
def test_a_named_backfill_is_new_only_once_the_old_flow_has_gone(streams, done):
    new = [Backfill("y", ["a"], "new")]
    assert backfills.recognise(new, done) == [None]
    with pytest.raises(StateError, match="may repeat rows"):
        backfills.refuse_repeats({"b"}, streams, new, done)
    streams, done = ([replace(flow, removed=True) for flow in flows] for flows in (streams, done))
    backfills.refuse_repeats({"b"}, streams, new, done)


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("/* flow: eu */ with a as (select 1) select * from a union all select 2", ["eu", None]),
        ("/* flow: all */ with a as (select 1) /* flow: eu */ select * from a union all select 2", ["eu", None]),
        ("-- /* flow: old */\n/* flow: new */ select 1 union all /* /* flow: off */ */ select 2", ["new", None]),
        ("select '/* flow: text */' union all select 2 /*flow:last*/", [None, "last"]),
        ("select minus from a union all select t.except, b as intersect from t", [None, None]),
        ("select 1 union all select 2 minus select 3", [None]),
    ],
)
def test_flows_are_split_and_named_as_written(sql, names):
    assert [flow.name for flow in split_flows(sql)] == names
