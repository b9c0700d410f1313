"""`frozen_where`."""

import pytest

from tests.support.project import expect, model, view

TOTALS = "select day, sum(n) as total{} from $s.rows group by day"
FROZEN = {"frozen_where": "day < current_date - 90", "refresh_policy": "incremental"}


def totals(project):
    return project.rows("totals", "datediff(current_date, day), total")


@pytest.mark.through_dbt
def test_frozen_rows_outlast_their_sources_and_every_way_of_rebuilding(project):
    project.source("rows", "day date, n int", "current_date - 100, 1", "current_date - 100, 2", "current_date, 4")
    project.models(totals=view(TOTALS.format(""), **FROZEN))
    project.run()
    project.sql("delete from $s.rows where n = 1")
    project.insert("rows", "current_date - 95, 8", "current_date, 16", "null, 32")
    outcome = project.run()
    assert outcome.refresh("totals") == "incremental" and "leaves out 1 row" in outcome.output
    kept = [(None, 32), (0, 20), (100, 3)]
    assert totals(project) == kept
    assert "equal: 2 rows outside its frozen region" in project.command("verify")

    project.models(totals=view(TOTALS.format(", count(*) as n"), **FROZEN))
    assert project.run().refresh("totals") == "full"
    assert (totals(project), project.rows("totals", "n")) == (kept, [(None,), (1,), (2,)])

    assert "would lose 1 frozen row" in project.run("--full-refresh", ok=False).error("totals")
    for edit, loss in (
        (view(TOTALS.format(", count(*) as n")), "would lose 1 frozen row"),
        (view("select day, count(*) as n from $s.rows group by day", **FROZEN), "frozen rows have in total"),
        (model("table", TOTALS.format("")), "may hold rows that exist nowhere else"),
        (view(TOTALS.format(""), frozen_where="dya < current_date"), "`frozen_where` is not valid"),
        (view(TOTALS.format(""), frozen_where="rand() < 1"), "cannot have rand()"),
    ):
        project.models(totals=edit)
        assert loss in project.run(ok=False).error("totals")
    assert totals(project) == kept

    project.models(totals=view(TOTALS.format("")))
    project.run("--vars", "{lakeflow_allow_data_loss: [totals]}")
    assert totals(project) == [(None, 32), (0, 20), (95, 8), (100, 2)]


@pytest.mark.essential
def test_a_region_that_moves_with_the_clock_keeps_what_it_reaches(project):
    project.source("rows", "at timestamp, n int", "timestamp '2020-01-01', 1")
    project.models(
        aging=view("select * from $s.rows", frozen_where="at < now()", refresh_policy="incremental_strict"),
        thawing=view("select * from $s.rows where n > 1", frozen_where="at > now()", allow_data_loss=True),
    )
    project.run()
    project.insert("rows", "now(), 2")
    project.sql("delete from $s.rows where n = 1")
    assert "rows have left its frozen region" in project.run()["thawing"].message
    assert (project.rows("aging", "n"), project.rows("thawing", "n")) == ([(1,)], [(2,)])


@pytest.mark.through_dbt
def test_a_key_follows_its_row_into_the_region_and_keeps_it_there(project):
    project.source("orders", "id int, status string, n int", "1, 'open', 1", "2, 'closed', 2", "3, 'open', 3")
    rows, closed = "select * from $s.orders", {"frozen_where": "status = 'closed'"}
    ways = {"refreshed": "incremental_strict", "ruled": "incremental_strict", "recomputed": "full"}

    def models(**key):
        project.models(**{name: view(rows, refresh_policy=way, **closed, **key) for name, way in ways.items()})

    models()
    project.rules(ruled=[expect("positive", "n > 0", "quarantine")])
    project.run()
    project.sql("update $s.orders set status = 'closed', n = 10 where id = 1")
    stopped = project.run(ok=False)
    assert all("Set `unique_key`" in stopped.error(name) for name in ways)

    models(unique_key="id")
    project.run()
    project.sql("update $s.orders set status = if(id = 3, 'closed', 'open'), n = n + 100")
    project.insert("orders", "4, 'closed', 4", "5, 'open', 5")
    assert project.run().refresh("refreshed") == "incremental"
    for name in ways:
        assert project.rows(name, "id, n") == [(1, 10), (2, 2), (3, 103), (4, 4), (5, 5)]
    assert project.command("verify").count("equal: 1 row outside its frozen region") == len(ways)


def test_a_column_that_frozen_rows_would_lose_is_named_with_the_way_to_keep_it(project):
    project.source("rows", "id int, k string", "1, 'kept'")
    project.models(old=view("select id, k from $s.rows", frozen_where="id < 5"))
    project.run()
    project.models(old=view("select bigint(id) as id, k as renamed from $s.rows", frozen_where="id < 5"))
    assert "have in k (to keep a column, select it under that name" in project.run(ok=False).error("old")
    project.models(old=view("select bigint(id) as id, k from $s.rows", frozen_where="id < 5"))
    project.run()
    assert project.rows("old") == [(1, "kept")]
