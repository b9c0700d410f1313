"""The `dbt-lakeflow` command."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

import click
from dbt_common.exceptions import DbtRuntimeError
from rich.console import Console
from rich.text import Text

from dbt.adapters.lakeflow.cli.project import Model, Unusable, selected_models
from dbt.adapters.lakeflow.errors import ConnectionLost, EngineError, LakeflowError, SparkError
from dbt.adapters.lakeflow.spec.model import KINDS
from dbt.adapters.lakeflow.sql.layout import indented
from dbt.adapters.lakeflow.updates import explanation, verification

_Result = TypeVar("_Result")
_Command = Callable[..., None]
_COLOURS = {
    **dict.fromkeys(("incremental", "equal"), "green"),
    **dict.fromkeys(("full", "recover", "skipped", "waiting"), "yellow"),
    **dict.fromkeys(("stop", "differs", "error"), "red"),
}


def _dbt_options(command: _Command) -> _Command:
    for option in (
        click.option("--profiles-dir", metavar="DIR", help="Where profiles.yml is."),
        click.option("--project-dir", metavar="DIR", help="Where dbt_project.yml is."),
        click.option("--vars", metavar="YAML", help="Variables, as for dbt."),
        click.option("--target", "-t", help="The profile's target."),
        click.option("--exclude", multiple=True, help="Models to leave out."),
        click.option("--select", "-s", multiple=True, help="Models, in dbt's selection syntax."),
        click.argument("more", nargs=-1, metavar="[MODELS]..."),
    ):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dbt-lakeflow")
def main() -> None:
    """Look into a dbt-lakeflow project."""


@main.command()
@_dbt_options
@click.option("--sql", "with_sql", is_flag=True, help="Print the statements that compute and write the rows.")
def explain(with_sql: bool, **options: Any) -> None:
    """Say what each model's next update would do, and why. Writes nothing."""
    failed, busy = False, set[str]()
    for model, result in _each(options, KINDS, explanation.explain):
        first = ", ".join(sorted(busy & model.upstream))
        if isinstance(result, SparkError) and first:
            _show(model, "waiting", f"it cannot be planned before {first} has run")
        elif isinstance(result, Exception):
            failed = True
            _show(model, "error", str(result))
        else:
            reason = f"{result.reason} ({result.technique})" if result.technique else result.reason
            later = [f"That may change once {first} has run"] if first and result.refresh != "full" else []
            _show(model, result.refresh, reason, [*result.notes, *later])
            for statement in result.statements if with_sql else ():
                click.echo(f"\n{indented(statement).strip()};\n")
        if isinstance(result, Exception) or result.refresh != "no_op":
            busy.add(model.name)
    sys.exit(2 if failed else 0)


@main.command()
@_dbt_options
def verify(**options: Any) -> None:
    """Recompute each materialized view as of its last refresh, and compare.

    Exits with 1 if one differs, and else with 2 if one could not be checked because of an error.
    """
    results = set()
    for model, result in _each(options, ("materialized_view",), verification.verify):
        verdict = verification.Verdict("error", str(result)) if isinstance(result, Exception) else result
        _show(model, verdict.result, verdict.summary, verdict.details)
        results.add(verdict.result)
    sys.exit(1 if "differs" in results else 2 if "error" in results else 0)


def _each(
    options: dict[str, Any], kinds: Collection[str], job: Callable[..., _Result]
) -> Iterator[tuple[Model, _Result | Exception]]:
    # Like dbt, take `--select a b`. A bare name cannot be told from one that follows --exclude.
    if options["more"] and options["exclude"]:
        raise click.UsageError("With --exclude, put each list of models in quotes.")
    selected, excluded = (*options.pop("select"), *options.pop("more")), options.pop("exclude")
    selection = [*(["--select", *selected] if selected else []), *(["--exclude", *excluded] if excluded else [])]
    given = [part for name, value in options.items() if value for part in (f"--{name.replace('_', '-')}", value)]
    models = selected_models(given, selection, kinds)
    if not models:
        raise Unusable(f"No {' or '.join(kinds)} model is selected.")
    for model in models:
        try:
            with model.opened() as arguments:
                result: _Result | Exception = job(*arguments)
        except (EngineError, ConnectionLost) as error:
            raise Unusable(str(error)) from None
        except (LakeflowError, DbtRuntimeError) as error:
            result = error
        yield model, result


def _show(model: Model, status: str, summary: str, notes: Iterable[str] = ()) -> None:
    console = Console(highlight=False, soft_wrap=True)
    console.print(
        Text.assemble((model.name, "bold"), f" [{model.kind}] ", (status, _COLOURS.get(status, "")), f": {summary}")
    )
    for note in notes:
        console.print(Text(f"  {note}"))
