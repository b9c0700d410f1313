"""The `dbt-lakeflow` command."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import click
from dbt_common.exceptions import DbtRuntimeError

from dbt.adapters.lakeflow.bridge.project import Model, Unusable
from dbt.adapters.lakeflow.checkpoint.side_tables import QUARANTINE
from dbt.adapters.lakeflow.cli import upkeep
from dbt.adapters.lakeflow.cli.modified import modified
from dbt.adapters.lakeflow.cli.options import dbt_options, selection, show
from dbt.adapters.lakeflow.cli.server import server
from dbt.adapters.lakeflow.cli.status import Status
from dbt.adapters.lakeflow.cli.watch import Watch
from dbt.adapters.lakeflow.config.model import ACCUMULATING_KINDS, ENFORCING_KINDS, KINDS, ModelSpec
from dbt.adapters.lakeflow.errors import ConnectionLost, EngineError, LakeflowError, SparkError
from dbt.adapters.lakeflow.materializations import explain as explanation
from dbt.adapters.lakeflow.materializations.materialized_view import verify as verification
from dbt.adapters.lakeflow.repair.replay import needs_no_replay
from dbt.adapters.lakeflow.repair.replay import replay as replay_rows
from dbt.adapters.lakeflow.report.facts import gather
from dbt.adapters.lakeflow.report.page import render
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.formatting import indented
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import update_model

_Result = TypeVar("_Result")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dbt-lakeflow")
def main() -> None:
    """Look into a dbt-lakeflow project, and look after it."""


for command in (upkeep.vacuum, upkeep.prune, server, modified):
    main.add_command(command)


@main.command()
@dbt_options
@click.option("--sql", "with_sql", is_flag=True, help="Print the statements that compute and write the rows.")
def explain(with_sql: bool, **options: Any) -> None:
    """Say what each model's next update would do, and why. Writes nothing."""
    failed, busy = False, set[str]()
    for model, result in _each(_models(options, KINDS), explanation.explain):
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
@dbt_options
def verify(**options: Any) -> None:
    """Recompute each materialized view as of its last refresh, and compare.

    Exits with 1 if one differs, and else with 2 if one could not be checked because of an error.
    """
    results = set()
    for model, result in _each(_models(options, ("materialized_view",)), verification.verify):
        verdict = verification.Verdict("error", str(result)) if isinstance(result, Exception) else result
        _show(model, verdict.result, verdict.summary, verdict.details)
        results.add(verdict.result)
    sys.exit(1 if "differs" in results else 2 if "error" in results else 0)


@main.command()
@dbt_options
def replay(**options: Any) -> None:
    """Judge quarantined rows again, and move those that now pass into their model.

    Run it after you have repaired rows with UPDATE, or corrected a rule. Exits with 2 if a model fails.
    """
    models, failed = _models(options, ENFORCING_KINDS), False
    models[0].adapter.observer.run("dbt-lakeflow replay")
    try:
        for model, result in _each(models, _replay):
            failed |= isinstance(result, Exception)
            if result is not None:
                _show(model, *(("error", str(result)) if isinstance(result, Exception) else result))
    finally:
        models[0].adapter.cleanup_connections()
    sys.exit(2 if failed else 0)


def _replay(spark: Spark, model: ModelSpec, run: Run) -> tuple[str, str, list[str]] | None:
    record = run.progress_of(spark, model).last_seen
    if record is None or QUARANTINE not in record.sides:
        return ("skipped", "it has no quarantine", []) if model.kind in ACCUMULATING_KINDS else None
    if reason := needs_no_replay(replace(model, kind=record.kind)):
        return "skipped", reason, []
    notes: list[str] = []
    outcome = update_model(spark, replace(model, full_refresh=False), run, notes.append, notes.append, replay_rows)
    return "replayed" if outcome.counts.replayed else "no_op", outcome.reason, notes


@main.command()
@dbt_options
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Default: target/report.html.")
@click.option("--days", type=click.IntRange(1, 3660), default=365, show_default=True, help="How far to look back.")
@click.option(
    "--sample-rows",
    type=click.IntRange(0, 1000),
    default=0,
    show_default=True,
    help="Quarantined rows to show for each model. Without this, the page holds no values from your rows.",
)
def report(output: Path | None, days: int, sample_rows: int, **options: Any) -> None:
    """Write one self-contained page: the pipeline, its refresh history, its rules and its quarantines."""
    project = selection(options).listed()
    with project.connected() as spark:
        page = render(gather(spark, project.outline, days, sample_rows))
    path = output or project.target_folder / "report.html"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise Unusable(f"{path} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {path}")


@main.command()
@dbt_options
@click.option("--interval", type=click.FloatRange(0), default=5, show_default=True, help="Seconds between rounds.")
@click.option("--rounds", type=click.IntRange(1), help="Stop after this many.")
def watch(interval: float, rounds: int | None, **options: Any) -> None:
    """Keep updating whatever has new input, until Ctrl-C or SIGTERM."""
    models = _models(options, KINDS)
    try:
        Watch(models, interval, Status(models, interval)).run(rounds)
    except (LakeflowError, DbtRuntimeError) as error:
        raise Unusable(str(error)) from None


@main.command("json-schema")
def json_schema() -> None:
    """Print a JSON Schema of the configs and tests, for editors."""
    click.echo((files("dbt.include.lakeflow") / "schema.json").read_text(encoding="utf-8"), nl=False)


def _models(options: dict[str, Any], kinds: Collection[str]) -> list[Model]:
    models = selection(options).compiled(kinds)
    if not models:
        raise Unusable(f"No {' or '.join(kinds)} model is selected.")
    return models


def _each(models: Iterable[Model], job: Callable[..., _Result]) -> Iterator[tuple[Model, _Result | Exception]]:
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
    show(model.name, status, summary, notes, model.kind)
