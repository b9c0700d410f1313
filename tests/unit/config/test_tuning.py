"""Hints, the columns that `auto` clustering goes by, and which statements may be sent again."""

import pytest

from dbt.adapters.lakeflow.config.column_uses import uses_in
from dbt.adapters.lakeflow.sql.dialect.hints import with_hints_in_place
from dbt.adapters.lakeflow.sql.effects import is_idempotent, only_reads, only_sets_up_session
from dbt.adapters.lakeflow.sql.names import TableName


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("select a, /*+ B(t) */ b from t", "select /*+ B(t) */ a, b from t"),
        ("select distinct /*+ B(t) */ a from t", "select /*+ B(t) */ distinct a from t"),
        ("select /*+ A */ (select 1), f(x /*+ B */) from t", "select /*+ B */ /*+ A */ (select 1), f(x ) from t"),
        ("select 1 from (select a /*+ B */ from t)", "select 1 from (select /*+ B */ a from t)"),
        ("select 1 union select 2 /*+ B */ from t", "select 1 union select /*+ B */ 2 from t"),
        ("select /*+ B */ a, '/*+ C */' -- /*+ D */\nfrom t", None),
        ("/*+ B */ insert into t values (1)", None),
    ],
)
def test_a_hint_is_moved_to_its_select(written, sent):
    assert with_hints_in_place(written).split() == (sent or written).split()


@pytest.mark.parametrize(
    ("reader", "uses"),
    [
        ("{{ config(a={'b': {'c': 1}}) }} select 1 from @ where a >= '{{ var('x') }}' and b is null", "a:3 b:3"),
        ("select 1 from @ f join {{ ref('u') }} u on f.k = u.j where u.x = 1 and f.y between 1 and 2", "k:1 y:3"),
        ("with f as (select a as b, c + 1 as d from @) select 1 from f where b in (1) and d = 2", "a:3"),
        ("select 1 from @ {% if x %} where a > (select max(a) from {{ this }}) {% else %} where z {% endif %}", "a:3"),
        ("select a = 1 from stream(t) join @ using (k)", "k:1"),
        ("select 1 from stream(@) where a = 1", ""),
        ("select from from @", ""),
    ],
)
def test_the_columns_that_a_reader_uses(reader, uses):
    found = uses_in(reader.replace("@", "{{ ref('facts') }}"), "facts", "reader")
    assert sorted(f"{use.column}:{use.weight}" for use in found) == uses.split()


@pytest.mark.parametrize(
    ("sql", "may_repeat"),
    [
        ("/* dbt */ with a as (select 'insert') select * from a", True),
        ("create or replace temporary view v as select 1", True),
        ("create or replace table s.t using delta as select * from raw.t", True),
        ("drop view if exists s.t", True),
        ("with a as (select 1) insert into t select * from a", False),
        ("from a insert into t select *", False),
        ("create or replace view `S`.t as select 1", True),
        ("create or replace table s.log as select * from s.view_of_log union all select 1", False),
        ("set var cutoff = (select max(ts) from t)", False),
        ("create table t as select 1", False),
        ("begin insert into t values (1); end", False),
        ("select 'never closed", False),
    ],
)
def test_only_what_cannot_write_twice_is_sent_again(sql, may_repeat):
    assert (only_reads(sql) or only_sets_up_session(sql) or is_idempotent(sql, TableName.of("s", "t"))) == may_repeat
