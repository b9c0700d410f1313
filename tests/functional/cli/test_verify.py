"""`dbt-lakeflow verify`."""

import pytest

from tests.support.project import expect, view


@pytest.mark.essential
def test_verify_finds_a_view_that_was_tampered_with(thrift_project):
    project = thrift_project
    project.source("rows", "id int, x double", "1, 0.1", "2, 0.1", "3, 0.1", "4, -1")
    project.models(
        summed=view("select id % 2 as odd, sum(x) as total from $s.rows group by 1"),
        tied=view("select id from $s.rows order by x desc limit 1"),
        ruled=view("select * from $s.rows"),
        lucky=view("select id, rand() as luck from $s.rows"),
    )
    project.rules(ruled=[expect("positive", "x > 0", "drop")])
    project.run()
    # None of these makes a view wrong: a later change to a source, a float's last digits, another of the tied rows.
    project.insert("rows", "5, 9")
    project.sql("update $s.summed set total = total + 1e-15", "update $s.tied set id = id % 3 + 1")
    told = project.command("verify")
    assert "summed [materialized_view] equal: 2 rows" in told
    assert "tied [materialized_view] equal: 1 row" in told
    assert "ruled [materialized_view] equal: 3 rows" in told
    assert "lucky [materialized_view] skipped: rand() may give another result each time" in told

    project.sql("update $s.summed set total = 7 where odd = 1", "update $s.tied set id = 4")
    project.insert("ruled", "1, 0.1")
    told = project.command("verify", exits=1)
    assert "summed [materialized_view] differs: 1 missing and 1 unexpected" in told
    assert 'Unexpected: {"odd":1,"total":7.0}' in told
    assert "tied [materialized_view] differs" in told
    assert "ruled [materialized_view] differs: 0 missing and 1 unexpected" in told
    assert not [name for name in project.hidden_tables() if "verify" in name]
    assert "No materialized_view model is selected" in project.command("verify", "--select", "nothing", exits=2)
