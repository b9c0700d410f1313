"""Which columns of its tables a query has a use for."""

import pytest

from dbt.adapters.lakeflow.sql.parsing import parse
from dbt.adapters.lakeflow.sql.unused_columns import names_that_matter


@pytest.mark.parametrize(
    ("sql", "matters"),
    [
        ("with t as (select * from s.t) select id, count(*) from t group by id", False),
        ("select id from (select t.* from s.t join s.u using (id)) where exists (select * from s.v)", False),
        ("select id from s.t where AUDIT is null", True),
        ("select id from (select distinct * from s.t)", True),
        ("select id from (select * from s.t group by all)", True),
        ("select id from (select * from s.t union select * from s.u)", True),
        ("select id from ((select * from s.t) union all (select * from s.u))", True),
        ("select id from (select * from s.t order by all limit 1)", True),
        ("select id from ((select * from s.t) order by 2 limit 1)", True),
        ("select id from s.u where (id, n) in (select * from s.t)", True),
        ("select id from (select * from s.t order by (2) limit 1)", True),
        ("select count(*, n) as id from s.t", True),
        ("select hash(*) as id from s.t", True),
        ("select count(distinct *) as id from s.t", True),
        ("select id from s.t as t(n, id)", True),
        ("select id from s.t natural join s.u", True),
        ("select id from s.t pivot (sum(n) for k in (1 as id))", True),
    ],
)
def test_a_column_that_the_result_lacks_matters_if_it_is_named_or_taken_with_the_others(sql, matters):
    names = names_that_matter(sql, parse(sql).tree, ["id"])
    assert (names is None or "audit" in names) == matters
