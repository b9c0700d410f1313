"""`dbt-lakeflow report`."""

from pathlib import Path
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.project import Unusable
from dbt.adapters.lakeflow.cli.options import dbt_options, selection
from dbt.adapters.lakeflow.cli.status import read_statuses
from dbt.adapters.lakeflow.report.facts import gather
from dbt.adapters.lakeflow.report.page import render


@click.command()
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
    selected = selection(options)
    try:
        statuses = read_statuses(selected)
    except Unusable as error:
        # The history is worth having even of a project that does not compile.
        click.echo(f"The report does not show what waits: {error.message}", err=True)
        statuses = []
    project = selected.listed()
    with project.connected() as spark:
        page = render(gather(spark, project.outline, statuses, days, sample_rows))
    path = output or project.target_folder / "report.html"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise Unusable(f"{path} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {path}")
