"""Which columns of the files a query passes on."""

import pytest

from dbt.adapters.lakeflow.sql.lineage import Lineage

FILES = "stream read_files('landing')"


@pytest.mark.parametrize(
    ("sql", "name", "origins"),
    [
        (f"select * from {FILES}", "Amount", "amount"),
        (f"select date, cast(ts as date) as day from {FILES}", "date", "date"),
        (f"select cast(ts as date) as day from {FILES}", "day", ""),
        (f"select amt amount from {FILES}", "amount", "amt"),
        (f"select amount * 2 amount from {FILES}", "amount", ""),
        (f"select a as b, b as a from {FILES}", "a", "b"),
        (f"with f as (select `Amt` as n from {FILES}) select t.n as amount from (select * from f) t", "amount", "amt"),
        (f"select r.name from {FILES} f join regions r using (id)", "name", ""),
        (f"select f.*, r.name from {FILES} f join regions r using (id)", "id", "id"),
        (f"select id, a as n from {FILES} union all select id, b from read_files('old')", "n", "a b"),
        (f"select amt as n, _metadata.file_name from {FILES} watermark at delay of interval 1 minute", "n", "amt"),
    ],
)
def test_origins(sql, name, origins):
    assert Lineage(sql).origins(name) == set(origins.split())
