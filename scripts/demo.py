"""Run the sample project from nothing, and show what it made. One process, so Spark starts only once."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from dbt.cli.main import dbtRunner
from rich.console import Console
from rich.table import Table

from dbt.adapters.lakeflow.cli.main import main as command
from dbt.adapters.lakeflow.spark.local.workload import QUICK_COMPILER
from sample_project.land import land

PROJECT = Path(__file__).parents[1] / "sample_project"
SHOWN = {
    "Gold: the last months of weather": "select * from {{ ref('monthly_weather') }} order by month desc limit 4",
    "Gold: the states with most airports": "select * from {{ ref('airports_by_state') }} order by 2 desc limit 4",
    "Silver: the history of the made-up airports": (
        "select * from {{ ref('airports') }} where name like 'MADE UP%' order by iata, __START_AT"
    ),
    "Quarantine: rows that wait to be repaired": (
        "select day, rain_mm, high_c, low_c, sky, array_join(_failed_expectations, ', ') as failed "
        "from {{ quarantine_of(ref('weather')) }} order by day"
    ),
    "History: what each run did, from the event log": (
        "select date_format(timestamp, 'HH:mm:ss') as at, origin.flow_name as model, message "
        "from event_log() where event_type = 'flow_progress' order by timestamp"
    ),
}
console = Console()


def build(title: str) -> None:
    console.rule(f"[bold]{title}")
    console.print("$ dbt build", style="bold")
    if not dbtRunner().invoke(["build"]).success:
        sys.exit("The demo failed.")


def show(title: str, query: str) -> None:
    outcome = dbtRunner().invoke(["show", "--inline", query, "--limit", "-1", "--log-level", "none"])
    if not outcome.success:
        sys.exit(f"The demo failed: {outcome.exception}")
    rows = outcome.result.results[0].agate_table
    table = Table(*rows.column_names, title=title, title_justify="left", min_width=len(title))
    for row in rows:
        table.add_row(*("" if value is None else str(value) for value in row))
    console.print(table, "")


def repair() -> None:
    console.rule("[bold]A repair: a file of made-up rows was loaded by mistake")
    arguments = ["unload", "--select", "weather_raw", "--file", "made_up_bad_rows.csv", "--yes"]
    console.print(f"$ dbt-lakeflow {' '.join(arguments)}", style="bold")
    command(arguments, standalone_mode=False)
    build("The correction travels downstream")
    show("Its rows have left the quarantine", "select count(*) as waiting from {{ quarantine_of(ref('weather')) }}")


def main() -> None:
    os.chdir(PROJECT)
    # A warehouse's first engine cannot know how little it has to do.
    os.environ["SPARK_SUBMIT_OPTS"] = QUICK_COMPILER
    for folder in ("landing", ".lakeflow"):
        shutil.rmtree(folder, ignore_errors=True)
    console.print("Spark starts with the first build, which is therefore the slowest.")
    build(f"First load: {', '.join(land(1))}")
    landed = land(2)
    console.rule("[bold]Files have landed")
    console.print("$ dbt-lakeflow status", style="bold")
    with suppress(SystemExit):
        command(["status"], standalone_mode=False)
    build(f"New files: {', '.join(landed)}")
    build("Nothing new")
    console.rule("[bold]The tables")
    for title, query in SHOWN.items():
        show(title, query)
    repair()
    console.rule("[bold]The report")
    console.print("$ dbt-lakeflow report", style="bold")
    command(["report"], standalone_mode=False)
    console.print("sample_project/README.md says how to go on from here.")


if __name__ == "__main__":
    main()
