"""`dbt-lakeflow modified`: the models whose rules differ from those in an earlier manifest."""

import json
from pathlib import Path
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.graph import GraphIndex
from dbt.adapters.lakeflow.bridge.project import Unusable
from dbt.adapters.lakeflow.cli.options import dbt_options, selection


@click.command()
@dbt_options
@click.option("--state", required=True, type=click.Path(path_type=Path), help="The folder with the old manifest.json.")
def modified(state: Path, **options: Any) -> None:
    """Print the models whose rules changed, one on each line, for --select.

    To dbt's state:modified, a changed test is no change to its model.
    """
    path = Path(options["project_dir"] or ".") / state / "manifest.json"
    try:
        before = GraphIndex(json.loads(path.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is not a manifest of dbt's"
        raise Unusable(f"{path} cannot be read. {cause}. Give the target folder of an earlier run.") from None
    project = selection(options).listed()
    # In the shape that the old one has.
    now = GraphIndex(project.manifest.writable_manifest().to_dict(omit_none=False, context={"artifact": True}))
    for node in (now.graph["nodes"][name] for name in sorted(project.selected)):
        old = before.graph["nodes"].get(node["unique_id"])
        if now.rules_as_written(node) != (before.rules_as_written(old) if old else []):
            click.echo(node["name"] + (f".v{node['version']}" if node.get("version") is not None else ""))
