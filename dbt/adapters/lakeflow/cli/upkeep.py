"""The commands that look after what is stored: `vacuum` and `prune`."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.project import Project
from dbt.adapters.lakeflow.checkpoint.hidden_tables import hidden_tables_in
from dbt.adapters.lakeflow.checkpoint.quarantine import quarantine_of
from dbt.adapters.lakeflow.cli.options import dbt_options, project_options, selection, show
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.delta import vacuum as vacuuming
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.repair import housekeeping
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import STATE_SCHEMA_SUFFIX, TableName
from dbt.adapters.lakeflow.wording import counted


@click.command()
@dbt_options
@click.option("--dry-run", is_flag=True, help="Count the files, and remove none.")
def vacuum(dry_run: bool, **options: Any) -> None:
    """Remove old files, keeping what any reader in the project still needs.

    A file is old once its table's delta.deletedFileRetentionDuration has passed. That is 30 days by default
    for a table that can be streamed, so that readers in other projects can catch up too.
    """
    project, failed = selection(options).listed(), False
    with project.connected() as spark:
        models = (table for table, kind in project.tables.items() if kind in KINDS)
        readers = housekeeping.readers_of(spark, models, project.adapter.invocation.observer.run().log)
        for table in _delta_tables(spark, project):
            is_hidden = table.schema.name.endswith(STATE_SCHEMA_SUFFIX)
            may_be_streamed = not is_hidden and project.tables.get(table) not in ("table", "view")
            try:
                if may_be_streamed and not vacuuming.keep_for_readers(spark, table, dry_run):
                    show(str(table), "waiting", "left alone while a reader elsewhere may need its old files")
                elif lagging := vacuuming.lagging_readers(spark, table, readers):
                    show(str(table), "waiting", f"left alone until {', '.join(lagging)} has read its old changes")
                else:
                    removed = counted(vacuuming.vacuum(spark, table, dry_run, may_be_streamed), "old file")
                    show(str(table), "checked" if dry_run else "vacuumed", removed)
            except (SparkError, ConfigError) as error:
                failed = True
                show(str(table), "error", str(error))
    sys.exit(2 if failed else 0)


def _delta_tables(spark: Spark, project: Project) -> Iterator[TableName]:
    selected = [each.table for each in project.outline.datasets if each.kind != "source"]
    hidden = hidden_tables_in(spark, (table.schema for table in selected))
    own = (each for table in selected for each in (table, quarantine_of(table), *hidden.get(table, ())))
    for table in (*own, project.adapter.connections.event_log):
        if (found := Table(spark, table).describe()) and found.is_delta:
            yield table


@click.command()
@project_options
@click.option("--yes", is_flag=True, help="Do not ask.")
def prune(yes: bool, **options: Any) -> None:
    """List the hidden tables of models that no longer exist, and remove them after asking."""
    project = selection(options).parsed()
    with project.connected() as spark:
        found = housekeeping.orphans(spark, project.tables, project.adapter.invocation.observer.run().log)
        for orphan in found:
            kept = [f"{table} stays, and is yours to drop" for table in orphan.kept]
            show(
                str(orphan.model),
                "gone",
                counted(len(orphan.hidden), "hidden table"),
                [*map(str, orphan.hidden), *kept],
            )
        tables = [table for orphan in found for table in orphan.hidden]
        if tables and not yes:
            click.confirm("A model that is put back would need a full refresh. Remove them?", abort=True)
        for table in tables:
            is_view = (described := Table(spark, table).describe()) and described.is_view
            spark.execute(f"DROP {'VIEW' if is_view else 'TABLE'} IF EXISTS {table.sql}", repeatable=True)
    click.echo(f"Removed {counted(len(tables), 'hidden table')}." if tables else "Nothing to remove.")
