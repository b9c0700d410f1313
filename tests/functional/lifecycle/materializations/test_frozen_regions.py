"""`frozen_where`."""

import pytest

from tests.support.project import model, view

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
