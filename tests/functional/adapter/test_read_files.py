"""read_files wherever dbt sends SQL."""

import json

import yaml

from tests.support.files import from_files
from tests.support.project import model


def test_read_files_in_models_sources_hooks_and_tests(slow_project):
    project = slow_project
    project.use(paths={"/Volumes/raw": "landing"})
    project.write("landing/a.csv", "Order ID|Amount (EUR)\n1|2.5\n")
    external = {"location": "/Volumes/raw", "file_format": "csv", "options": {"sep": "|", "header": True}}
    table = {"name": "orders", "external": external, "data_tests": [{"not_null": {"column_name": "`Order ID`"}}]}
    project.write("models/sources.yml", yaml.safe_dump({"sources": [{"name": "landing", "tables": [table]}]}))
    project.write("tests/positive.sql", "select * from read_files('landing') where `Amount (EUR)` < 0")
    hook = (
        f"create or replace table {project.schema}.hooked using delta as select count(*) n from read_files('landing')"
    )
    source = "{{ source('landing', 'orders') }}"
    project.models(
        whole=from_files("'landing/*.csv'", "table", post_hook=hook),
        viewed=model("view", f"select `Order ID` as id from {source}"),
        streamed=model("streaming_table", f"select o.* from stream({source}) as o"),
    )
    project.dbt("build")
    project.write("landing/b.csv", "Order ID|Amount (EUR)\n2|-1\n")
    assert project.run().response("streamed")["files_loaded"] == 1
    assert project.rows("whole") == project.rows("streamed") == [(1, 2.5, None), (2, -1.0, None)]
    assert [name for name, _ in project.columns("whole")[:2]] == ["Order ID", "Amount (EUR)"]
    assert project.version("whole") == 1, "replaced in one commit, and never dropped"
    assert project.rows("viewed") == [(1,), (2,)]
    assert project.rows("hooked") == [(2,)]

    assert project.dbt("test", "-s", "positive", ok=False)["positive"].failures == 1
    assert "2.5" in project.dbt("show", "--inline", f"select * from {source}").output
    project.dbt("docs", "generate", "--no-compile")
    catalog = json.loads((project.folder / "target/catalog.json").read_text())
    assert catalog["sources"]["source.shop.landing.orders"]["columns"]["Order ID"]["type"] == "bigint"


def test_a_table_that_failed_on_a_bad_value_builds_once_that_is_corrected(project):
    project.write("landing/a.csv", "id\n1\nx\n")
    project.models(whole=from_files("'landing', schema => 'id int'", "table"))
    assert "landing/a.csv, 'x' in column `id` is not a valid int" in project.run(ok=False).error("whole")
    project.write("landing/a.csv", "id\n1\n")
    project.run()
    assert project.rows("whole") == [(1,)]
