"""`dbt-lakeflow report`, opened in a real browser."""

import re

import pytest

from tests.support.browser import opened
from tests.support.project import expect, model

SCRIPT = "</script><script>document.title='run'</script><img src=x onerror=document.title='run'><b>"
YEAR = """
insert into $s__lakeflow.event_log by name
select uuid() as id, log.* except (id, origin, timestamp, details),
  from_json(to_json(map('table_name', '$s.m' || model)), ORIGIN) as origin,
  timestamp - make_dt_interval(0, (hours * 6) + 1) as timestamp,
  replace(details, '"failed_records": 2', '"failed_records": ' || (hours + model) % 3) as details
from (select * from $s__lakeflow.event_log where event_type = 'flow_progress') as log
cross join range(200) as models(model) cross join range(1456) as times(hours)
"""


def orders_with_a_quarantine(project):
    project.source("rows", "id int, note string", "1, 'fine'", "2, 'fine'", "3, 'fine'", "-1, null", f'-2, "{SCRIPT}"')
    rules = {SCRIPT: {"condition": "id > 0", "on_violation": "quarantine"}, "__proto__": "id < 9"}
    project.models(orders=model("streaming_table", "select * from stream($s.rows)", expectations=rules))


@pytest.mark.essential
def test_the_report_shows_the_figures_and_keeps_text_as_text(thrift_project):
    project = thrift_project
    orders_with_a_quarantine(project)
    project.models(
        strict=model("table", "select * from {{ ref('orders') }}"),
        later=model("view", "select * from {{ ref('strict') }}"),
        unbuilt=model("view", "select 1 as id"),
    )
    project.describe(orders={"description": SCRIPT}, strict={"data_tests": [expect("small", "id < 3", "fail")]})
    project.run("--exclude", "unbuilt", ok=False)
    assert "target/report.html" in project.command("report", "--sample-rows", "20")

    with opened(project.folder / "target/report.html") as page:
        assert [page.inner_text(f"#{tile} b") for tile in ("failing", "alerting", "waiting")] == ["1", "2", "2"]
        results = {"failed": "strict", "warned": "orders", "skipped": "later", "none": "unbuilt"}
        assert {
            result: page.text_content(f"#graph .node.{result} title").split(":")[0] for result in results
        } == results
        assert page.locator("#graph .edge").count() == 2
        assert "small (id < 3) is broken by 1 of 3 rows" in page.inner_text("#detail .problem")

        page.click("#graph .node.warned")
        page.wait_for_selector("#quarantine")
        assert "append\tfirst build, 2 quarantined\t+3" in page.inner_text("#history table")
        assert "quarantine\t60%\t2 of 5\t2" in page.inner_text("#rules table")
        for place in ("#detail > p", "#rules table", "#quarantine td:last-child >> text=script", "#attention"):
            assert SCRIPT in page.inner_text(place)
        page.click("text=By day")
        assert page.evaluate("document.querySelector('#rules .chart').data.map((trace) => trace.y)") == [[60], [100]]
        for chart in ("#history", "#rules"):
            (tick,) = page.locator(f"{chart} .xtick").all_text_contents()
            assert re.fullmatch(r"\d{4}-\d\d-\d\d", tick)
        assert page.locator("#rules .legendtext").first.text_content().startswith("</script><script>")
        assert page.title() == "shop (test): pipeline report"
        assert (page.locator("body img").count(), page.locator("script").count()) == (0, 3)

    project.command("report", "--output", str(project.folder / "bare.html"))
    facts = (project.folder / "bare.html").read_text().split('id="facts"')[1].split("</script>")[0]
    assert "One such row" not in facts and "fine" not in facts and '"waiting":2' in facts
    assert "is broken by 1 of 3 rows" in facts


@pytest.mark.long
def test_the_report_of_200_models_and_a_year_of_runs_stays_small(thrift_project):
    project = thrift_project
    orders_with_a_quarantine(project)
    project.run()
    inputs = {n: {n - 40, max(n - 41, n - 40 - n % 40)} if n >= 40 else () for n in range(200)}
    rules = {SCRIPT: "id > 0", "__proto__": "id < 9"}
    project.models(
        **{
            f"m{n}": model("materialized_view", "".join(f"{{{{ ref('m{i}') }}}}" for i in read), expectations=rules)
            for n, read in inputs.items()
        }
    )
    ((origin,),) = project.sql("select typeof(origin) from $s__lakeflow.event_log limit 1")
    project.sql(YEAR.replace("ORIGIN", repr(origin)))
    project.command("report")
    path = project.folder / "target/report.html"
    assert path.stat().st_size < 15_000_000

    with opened(path) as page:
        assert page.locator("#graph .node").count() == 201
        boxes = page.evaluate("[...document.querySelectorAll('#graph rect')].map((r) => r.getBoundingClientRect())")
        assert not any(
            a["x"] == b["x"] and 0 <= a["y"] - b["y"] < a["height"] for a in boxes for b in boxes if a is not b
        )
        page.fill("#search", "m160")
        page.click("#models a")
        page.check("#lineage")
        assert page.locator("#graph .node").count() == 5
        page.click("text=By day")
        assert sum(page.evaluate("document.querySelector('#history .chart').data[0].y")) == 1456
