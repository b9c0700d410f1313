"""How much a refresh reads, by Spark's own metrics, and when `auto` recomputes instead."""

import re

import pytest

from tests.support.project import view
from tests.support.scans import Scans

ROWS, FILES = 400_000, 100
FACTS = "select id, id div 20 as customer, hash(id) % 50 as product, xxhash64(id) % 1000000000 as amount from range({})"
VIEWS = {
    "aggregated": "select product, count(*) as n, sum(amount) as total from $s.facts group by product",
    "joined": "select f.*, p.name from $s.facts f join $s.products p using (product)",
    "windowed": "select *, sum(amount) over (partition by customer order by id) as running from $s.facts",
    "extremes": "select customer, min(amount) as low, max(amount) as high from $s.facts group by customer",
}


@pytest.mark.long
def test_a_small_change_reads_a_small_part_of_the_facts(project, engine):
    fed = "using delta tblproperties (delta.enableChangeDataFeed = true)"
    project.sql(
        f"create table $s.facts {fed} as {FACTS.format(f'0, {ROWS}, 1, {FILES}')}",
        f"create table $s.products {fed} as select id as product, string(id) as name from range(-50, 50)",
    )
    project.models(**{name: view(sql) for name, sql in VIEWS.items()})
    project.models(recomputed=view(VIEWS["aggregated"], refresh_policy="full"))
    project.run()
    change = ROWS // 1000
    project.sql(
        f"insert into $s.facts {FACTS.format(f'{ROWS}, {ROWS + change // 2}')}",
        f"update $s.facts set amount = amount + 1 where id between 390000 and {390000 + change // 4}",
        f"delete from $s.facts where id between 391000 and {391000 + change // 4}",
    )
    size = project.sql("describe detail $s.facts")[0][10]
    shares = {}
    for name in (*VIEWS, "recomputed"):
        scans = Scans(engine.session)
        assert project.run("--select", name).refresh(name) == ("incremental" if name in VIEWS else "full")
        shares[name] = scans.file_bytes(project.location("facts")) / size + scans.change_feed_rows() / ROWS
    assert shares.pop("recomputed") > 0.99
    assert all(0 < share < 0.05 for share in shares.values()), shares
    digest = "select count(*), bit_xor(xxhash64(*)) from ({})"
    for name, sql in VIEWS.items():
        assert project.sql(digest.format(f"select * from $s.{name}")) == project.sql(digest.format(sql))


def test_auto_recomputes_when_that_is_cheaper(project, monkeypatch):
    # On so slow an engine, these few rows weigh as much as a large table does on a real one.
    monkeypatch.setattr("dbt.adapters.lakeflow.ivm.cost._READ_RATE", 2000)
    monkeypatch.setattr("dbt.adapters.lakeflow.ivm.cost._WRITE_RATE", 1000)
    monkeypatch.setattr("dbt.adapters.lakeflow.ivm.statistics._LEAST_TABLE_BYTES", 1)
    fed = "using delta tblproperties (delta.enableChangeDataFeed = true)"
    project.sql(f"create table $s.facts {fed} as {FACTS.format(10_000)}")
    sql = "select id, amount from $s.facts"
    project.models(chosen=view(sql), insisted=view(sql, refresh_policy="incremental"))
    project.run()
    project.sql("update $s.facts set amount = amount + 1")
    outcome = project.run()
    reason = outcome.response("chosen")["reason"]
    assert re.fullmatch(r"a recompute is cheaper \(about \d+ s to recompute, \d+ s to refresh\)", reason)
    assert outcome.refresh("insisted") == "incremental"
    assert project.rows("chosen") == project.rows("insisted") == project.rows("facts", "id, amount")
    project.insert("facts", "-1, 0, 0, 0")
    assert project.run("--select", "chosen").response("chosen")["technique"] == "append_only"
