"""`dbt-lakeflow server`: the engine that development mode keeps warm."""

import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.project import Unusable
from dbt.adapters.lakeflow.cli.options import project_options, selection
from dbt.adapters.lakeflow.errors import EngineError
from dbt.adapters.lakeflow.spark.local.daemon_client import DaemonClient


@click.group()
def server() -> None:
    """The engine that development mode keeps warm."""


@server.command()
@project_options
def status(**options: Any) -> None:
    """Say whether it is running. Exits with 1 if it is not."""
    engine = _engine(options)
    if state := engine.state:
        age, patience = (
            timedelta(seconds=round(length)) for length in (time.time() - state.started, state.idle_timeout)
        )
        click.echo(f"Running for {age}, as process {state.process} on 127.0.0.1:{state.port}.")
        click.echo(f"It stops when it has been idle for {patience}. Its log is {engine.config.log}.")
    else:
        click.echo("Starting." if engine.is_alive else "Not running.")
    sys.exit(0 if engine.is_alive else 1)


@server.command()
@project_options
def stop(**options: Any) -> None:
    """Stop it, even if a command is using it."""
    try:
        click.echo("Stopped." if _engine(options).stop() else "Not running.")
    except EngineError as error:
        raise Unusable(str(error)) from None


def _engine(options: dict[str, Any]) -> DaemonClient:
    connections = selection(options).parsed().adapter.connections
    if connections.credentials.method != "session":
        raise Unusable(f"This target's method is {connections.credentials.method}, so it has no local engine.")
    return DaemonClient(connections.credentials.engine_config(Path(connections.resolver.project_folder)))
