"""The `dbt-lakeflow` command, whose subcommands each have a module beside this one."""

import json

import click

from dbt.adapters.lakeflow.cli.erase import erase
from dbt.adapters.lakeflow.cli.explain import explain_command
from dbt.adapters.lakeflow.cli.modified import modified
from dbt.adapters.lakeflow.cli.reload import reload, unload
from dbt.adapters.lakeflow.cli.replay import replay
from dbt.adapters.lakeflow.cli.report import report
from dbt.adapters.lakeflow.cli.reset import reset
from dbt.adapters.lakeflow.cli.restate import restate
from dbt.adapters.lakeflow.cli.server import server
from dbt.adapters.lakeflow.cli.status import status_command
from dbt.adapters.lakeflow.cli.upkeep import prune, vacuum
from dbt.adapters.lakeflow.cli.verify import verify_command
from dbt.adapters.lakeflow.cli.watch import watch
from dbt.adapters.lakeflow.config.json_schema import json_schema


@click.command("json-schema")
def json_schema_command() -> None:
    """Print a JSON Schema of the configs and tests, for editors."""
    click.echo(json.dumps(json_schema(), indent=2))


@click.group(
    commands=[
        status_command,
        explain_command,
        verify_command,
        replay,
        unload,
        reload,
        restate,
        erase,
        reset,
        watch,
        report,
        vacuum,
        prune,
        server,
        modified,
        json_schema_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="dbt-lakeflow")
def main() -> None:
    """Look into a dbt-lakeflow project, and look after it."""
