"""A dbt project on disk, and the real dbt command to run it with."""

import io
import shutil
import sys
from collections import Counter
from contextlib import closing, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent, indent

import yaml
from click.testing import CliRunner
from dbt.cli.main import dbtRunner

from dbt.adapters.lakeflow.cli.main import main
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.credentials import LakeflowCredentials
from dbt.adapters.lakeflow.errors import ConnectionLost
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.dialect.qualify import without_qualify

DBT = str(Path(sys.executable).with_name("dbt"))


@dataclass
class Outcome:
    success: bool
    results: dict
    output: str

    def __getitem__(self, name):
        return self.results[name]

    def response(self, name):
        return self[name].adapter_response

    def refresh(self, name):
        return self.response(name)["refresh"]

    def statuses(self):
        return {name: str(result.status) for name, result in self.results.items()}

    def error(self, name):
        assert str(self[name].status) == "error", f"{name} did not fail: {self[name].message}"
        assert "\tat " not in self[name].message
        return self[name].message


def model(materialized, sql, **config):
    settings = "".join(f", {key}={value!r}" for key, value in config.items())
    return f"{{{{ config(materialized={materialized!r}{settings}) }}}}\n{dedent(sql)}"


def view(sql, **config):
    return model("materialized_view", sql, **config)


def expect(name, condition, on_violation=None, **config):
    if on_violation:
        config["on_violation"] = on_violation
    return {"expect": {"name": name, "arguments": {"condition": condition}, "config": config}}


def unique(name, column, on_violation, **config):
    config["on_violation"] = on_violation
    return {"unique": {"name": name, "arguments": {"column_name": column}, "config": config}}


def expect_type(name, column, type_, on_violation=None, **config):
    arguments = {"column_name": column, "type": type_}
    config |= {"on_violation": on_violation} if on_violation else {}
    return {"expect_type": {"name": name, "arguments": arguments, "config": config}}


def in_order(rows):
    return sorted(map(tuple, rows), key=lambda row: [(value is not None, value) for value in row])


class Project:
    def __init__(self, folder: Path, schema: str, output: dict):
        self.folder, self.schema = folder, schema
        self.output = {"type": "lakeflow", "schema": schema, "threads": 4, **output}
        self.write("dbt_project.yml", yaml.safe_dump({"name": "shop", "profile": "shop"}))
        self.use()
        self._spark = None

    def use(self, **changes):
        self.has_own_profile = bool(changes)
        profile = {"shop": {"target": "test", "outputs": {"test": {**self.output, **changes}}}}
        self.write("profiles.yml", yaml.safe_dump(profile))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def models(self, **models):
        """`$s` stands for the test's schema."""
        for name, sql in models.items():
            self.write(f"models/{name}.sql", sql.replace("$s.", f"{self.schema}."))

    def python_models(self, **bodies):
        """Each is the body of a function, from its file's third line on."""
        for name, body in bodies.items():
            start = "from pyspark.sql import functions as F\ndef model(dbt, session):\n"
            self.write(f"models/{name}.py", start + indent(dedent(body).strip(), "    ") + "\n")

    def describe(self, **models):
        entries = [{"name": name, **properties} for name, properties in models.items()]
        self.write("models/schema.yml", yaml.safe_dump({"version": 2, "models": entries}))

    def rules(self, **rules):
        self.describe(**{name: {"data_tests": tests} for name, tests in rules.items()})

    def remove(self, name):
        path = self.folder / name
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def dbt(self, *arguments, ok=True):
        folders = ["--project-dir", str(self.folder), "--profiles-dir", str(self.folder)]
        with redirect_stdout(io.StringIO()) as printed:
            outcome = dbtRunner().invoke([*arguments, *folders, "--no-use-colors"])
        output = printed.getvalue()
        assert ok is None or outcome.success == ok, f"{output}\n{outcome.exception}"
        results = {each.node.name: each for each in getattr(outcome.result, "results", ()) if hasattr(each, "node")}
        return Outcome(outcome.success, results, output)

    def run(self, *arguments, ok=True):
        return self.dbt("run", *arguments, ok=ok)

    def command(self, *arguments, exits=0):
        """`dbt-lakeflow`, in this process so that it shares the engine."""
        folders = ["--project-dir", str(self.folder), "--profiles-dir", str(self.folder)]
        result = CliRunner().invoke(main, [*arguments, *folders], catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result.output

    def connect(self):
        return LakeflowCredentials.from_dict(self.output).connect(self.folder, print)

    def sql(self, *statements):
        """Runs on a connection of its own, and gives the last statement's rows."""
        if self._spark is None:
            self._spark = self.connect()
            self._spark.execute(f"create schema if not exists {self.schema}")
        rows = None
        for statement in statements:
            rows = self._execute(statement.replace("$s", self.schema)).rows
        return rows

    def _execute(self, sql):
        return self._spark.execute(sql if self._spark.grammar.has_qualify else without_qualify(sql))

    def vacuum_all(self, *tables):
        """Every file that the tables no longer have goes, however new."""
        self.sql(
            "set spark.databricks.delta.retentionDurationCheck.enabled = false",
            # Or each VACUUM runs 10,000 tasks.
            "set spark.sql.sources.parallelPartitionDiscovery.parallelism = 2",
            *(f"vacuum {table} retain 0 hours" for table in tables),
        )

    def clean_log(self, table):
        """As Delta does after a month: a checkpoint stays, and all before it goes."""
        self.sql(f"alter table {table} set tblproperties (delta.checkpointInterval = 1)")
        checkpoint = self.sql(f"describe history {table} limit 1")[0][0]
        self.sql(f"alter table {table} unset tblproperties (delta.checkpointInterval)")
        for file in (self.folder_of(table) / "_delta_log").glob("[0-9]*"):
            if int(file.name[:20]) < checkpoint:
                file.unlink()

    def read(self, arguments, columns="*"):
        """The rows of a batch read_files, as any statement of dbt's gets them, and its warnings."""
        spark, warnings = Spark(self.connect, lambda sql: None), []
        sql = f"select {columns} from read_files({arguments})"
        with closing(spark):
            return in_order(
                spark.execute(batch_sql(spark, sql, PathResolver(str(self.folder)), warnings)).rows
            ), warnings

    def source(self, name, columns, *rows, feed=True):
        properties = f"tblproperties (delta.enableChangeDataFeed = {str(feed).lower()})"
        self.sql(f"create table $s.{name} ({columns}) using delta {properties}")
        if rows:
            self.insert(name, *rows)

    def insert(self, name, *rows):
        self.sql(f"insert into $s.{name} values {', '.join(f'({row})' for row in rows)}")

    def rows(self, table, columns="*"):
        return in_order(self.sql(f"select {columns} from $s.{table}"))

    def assert_equals_query(self, name, sql):
        stored, computed = (Counter(map(repr, self.sql(query))) for query in (f"select * from $s.{name}", sql))
        assert stored == computed, name

    def columns(self, table):
        return [(name, type_) for name, type_, _ in self.sql(f"describe query select * from $s.{table}")]

    def version(self, table):
        return self.sql(f"describe history $s.`{table}` limit 1")[0][0]

    def location(self, table):
        return self.folder_of(f"$s.{table}")

    def folder_of(self, qualified_table):
        return Path(self.sql(f"describe detail {qualified_table}")[0][4].removeprefix("file:"))

    def hidden_tables(self):
        return sorted(row[1] for row in self.sql("show tables in $s__lakeflow") if row[1] != "event_log")

    def hidden(self, prefix):
        (name,) = [name for name in self.hidden_tables() if name.startswith(prefix)]
        return f"{self.schema}__lakeflow.{name}"

    def close(self):
        spark, self._spark = self._spark, None
        if spark is not None:
            # As the adapter's client does: a server may hang up on a session before it has answered.
            with suppress(ConnectionLost):
                spark.close()
