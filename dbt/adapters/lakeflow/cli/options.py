"""What the commands share: dbt's options, and the line that each prints for a model."""

from collections.abc import Callable, Iterable
from typing import Any

import click
from dbt.cli.options import MultiOption
from rich.console import Console
from rich.text import Text

from dbt.adapters.lakeflow.bridge.project import Selection

_Command = Callable[..., None]
# Such an option takes all the words up to the next option.
_AS_IN_DBT: dict[str, Any] = {"cls": MultiOption, "multiple": True, "type": tuple, "metavar": "MODELS..."}
_COLOURS = {
    **dict.fromkeys(("incremental", "could", "equal", "replayed", "repaired", "purged", "vacuumed"), "green"),
    **dict.fromkeys(
        ("full", "recover", "rename", "skipped", "waiting", "gone", "cannot", "would", "remains"), "yellow"
    ),
    **dict.fromkeys(("stop", "differs", "error"), "red"),
}


def project_options(command: _Command) -> _Command:
    for option in (
        click.option("--profiles-dir", metavar="DIR", help="Where profiles.yml is."),
        click.option("--project-dir", metavar="DIR", help="Where dbt_project.yml is."),
        click.option("--vars", metavar="YAML", help="Variables, as for dbt."),
        click.option("--target", "-t", help="The profile's target."),
    ):
        command = option(command)
    return command


def dbt_options(command: _Command) -> _Command:
    for option in (
        project_options,
        click.option("--exclude", help="Models to leave out.", **_AS_IN_DBT),
        click.option("--select", "-s", help="Models, in dbt's selection syntax.", **_AS_IN_DBT),
        click.argument("more", nargs=-1, metavar="[MODELS]..."),
    ):
        command = option(command)
    return command


def selection(options: dict[str, Any]) -> Selection:
    selected, excluded = (*options.pop("select", ()), *options.pop("more", ())), options.pop("exclude", ())
    return Selection(
        [part for name, value in options.items() if value for part in (f"--{name.replace('_', '-')}", value)],
        [*(["--select", *selected] if selected else []), *(["--exclude", *excluded] if excluded else [])],
    )


def show(name: str, status: str, summary: str, notes: Iterable[str] = (), kind: str = "") -> None:
    console = Console(highlight=False, soft_wrap=True)
    coloured = status, _COLOURS.get(status, "")
    console.print(Text.assemble((name, "bold"), f" [{kind}] " if kind else " ", coloured, f": {summary}"))
    for note in notes:
        console.print(Text(f"  {note}"))
