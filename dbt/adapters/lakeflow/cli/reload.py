"""`dbt-lakeflow unload` and `dbt-lakeflow reload`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from dbt.adapters.lakeflow.cli.repairs import repair, repair_options
from dbt.adapters.lakeflow.repair.reload import Action, FileRequest, part_with_files, plan_reload


def _file_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--allow-missing", is_flag=True, help="Go on though some of their rows were changed by hand."),
        click.option("--file", multiple=True, required=True, metavar="NAME...", help="Files, by their paths."),
        repair_options,
    ):
        command = option(command)
    return command


@click.command()
@_file_options
def unload(**options: Any) -> None:
    """Take out all that some files brought. They are not loaded again."""
    _repair("unload", Action.UNLOAD, options)


@click.command()
@_file_options
@click.option("--add", is_flag=True, help="Load the present rows beside the old ones.")
@click.option("--keep", is_flag=True, help="Keep the old rows, and pass over the present ones.")
def reload(add: bool, keep: bool, **options: Any) -> None:
    """Put the present rows of some files in place of those that they brought."""
    if add and keep:
        raise click.UsageError("Give either --add or --keep.")
    _repair("reload", Action.ADD if add else Action.KEEP if keep else Action.REPLACE, options)


def _repair(name: str, action: Action, options: dict[str, Any]) -> None:
    names = options.pop("file")
    # Only one model is repaired, so any other word can only be one more file.
    if options["select"]:
        names, options["more"] = (*names, *options["more"]), ()
    request = FileRequest(names, action, options.pop("allow_missing"))
    repair(name, options, partial(part_with_files, names=names), partial(plan_reload, request))
