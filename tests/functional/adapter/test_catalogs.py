"""Three-part names, and sources in other catalogs."""

import os
import subprocess

import yaml

from dbt.adapters.lakeflow.spark.local.jars import spark_submit
from tests.support.project import model, view
from tests.support.servers.broker import java_tool


def test_a_source_in_a_second_catalog_feeds_a_stream_and_a_view(thrift_project, engine, request):
    project, source = thrift_project, request.config.rootpath / "tests/fixtures/ArchiveCatalog.java"
    jars = os.pathsep.join(map(str, (spark_submit().parents[1] / "jars").glob("*.jar")))
    # A JRE may have the compiler without its launcher. The folder is on the running engine's class path.
    compiler = [java_tool("java"), "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none", "-cp", jars]
    subprocess.run([*compiler, "-d", engine.config.kafka_classes, source], check=True)
    catalogs = {
        "spark.sql.catalog.archive": "ArchiveCatalog",
        "spark.sql.catalog.sales": "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog",
        "spark.sql.catalog.sales.url": "jdbc:derby:memory:sales;create=true",
    }
    project.use(catalog="spark_catalog", server_side_parameters=catalogs)
    project.sql(*(f"set {key}=`{value}`" for key, value in catalogs.items()), "create table sales.APP.rates (n int)")
    project.sql("create schema $s_archive", "create table $s_archive.rows using delta as select 1 as id")
    # The same name in the session catalog, which must not be taken for it.
    project.source("rows", "id int", "100")
    sources = [
        {"name": "old", "database": "{{ var('catalog') }}", "schema": project.schema, "tables": [{"name": "rows"}]},
        {"name": "sales", "database": "sales", "schema": "APP", "tables": [{"name": "rates"}]},
    ]
    project.write("models/sources.yml", yaml.safe_dump({"sources": sources}))
    project.models(
        streamed=model("streaming_table", "select id, '{{ this }}' as own from stream({{ source('old', 'rows') }})"),
        total=view("select sum(id) as total from {{ source('old', 'rows') }}", refresh_policy="incremental"),
        merged=model("incremental", "select id from {{ ref('streamed') }}", unique_key="id"),
        rates=view("select count(*) as n from {{ source('sales', 'rates') }}"),
    )
    project.run("--vars", "{catalog: archive}")
    project.sql("insert into $s_archive.rows values (2)", "insert into sales.APP.rates values (1)")
    second = project.run("--vars", "{catalog: archive}")
    assert [second.refresh(name) for name in ("streamed", "total", "rates")] == ["incremental", "incremental", "full"]
    own = f"spark_catalog.{project.schema}.streamed"
    assert project.rows("streamed") == [(1, own), (2, own)]
    assert [project.rows(name) for name in ("total", "merged", "rates")] == [[(3,)], [(1,), (2,)], [(1,)]]
    assert project.version("merged") == 1
