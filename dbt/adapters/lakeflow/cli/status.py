"""`dbt-lakeflow status`."""

import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import datetime, timedelta, timezone
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dbt.adapters.lakeflow.bridge.project import SelectedModel, Selection, Unusable
from dbt.adapters.lakeflow.cli.each_model import for_each
from dbt.adapters.lakeflow.cli.options import dbt_options, selection
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.errors import without_values
from dbt.adapters.lakeflow.report.status import Status, completed, read_status
from dbt.adapters.lakeflow.wording import counted, duration

_TIMES = ("last_success", "last_failure", "watermark", "behind_since", "since")
_COLOURS = {"behind": "red", "failing": "red", "error": "red", "waiting": "yellow", "not built": "yellow"}


@click.command("status")
@dbt_options
@click.option("--format", "format_", type=click.Choice(["table", "json"]), default="table", show_default=True)
def status_command(format_: str, **options: Any) -> None:
    """Say how far behind each model is, and how it last fared. Writes nothing.

    Exits with 1 if a model is further behind than its `max_lag`, and else with 2 if one could not be looked into.
    """
    statuses = read_statuses(selection(options))
    if not statuses:
        raise Unusable(f"No {' or '.join(KINDS)} model is selected.")
    if format_ == "json":
        click.echo(json.dumps({"models": [_with_iso_times(each.as_dict()) for each in statuses]}, indent=2))
    else:
        _show(statuses)
    sys.exit(1 if any(each.is_behind for each in statuses) else 2 if any(each.error for each in statuses) else 0)


def read_statuses(selected: Selection) -> list[Status]:
    """Return the status of each selected model of the four kinds. Those upstream of them are read for their lag."""
    models, names = selected.compiled_with_upstream(KINDS)
    if not models:
        return []
    with ThreadPoolExecutor(models[0].adapter.config.threads) as threads:
        # dbt keeps its command's state in context variables.
        reads = [threads.submit(copy_context().run, _read, model) for model in models]
        own = [read.result() for read in reads]
    with models[0].connected() as spark:
        log, upstream = models[0].adapter.connections.event_log, {model.name: model.upstream for model in models}
        between = {table for model in models for table in model.builtin_upstream}
        return [status for status in completed(spark, log, own, upstream, between) if status.name in names]


def _read(model: SelectedModel) -> Status:
    ((_, result),) = for_each([model], read_status)
    if isinstance(result, Status):
        return result
    return Status(model.name, model.kind, str(model.table), model.max_lag, error=without_values(result))


def _show(statuses: Sequence[Status]) -> None:
    console = Console(highlight=False)
    # A log has no width to keep to.
    console.width = console.width if console.is_terminal else 200
    table = Table("Model", "State", "Last success", "Waiting", "Oldest", "Watermark (UTC)", "Quarantine", box=None)
    for each in statuses:
        state, waiting = _state(each), each.waiting or ()
        units = dict.fromkeys(one.unit for one in waiting)
        table.add_row(
            Text(each.name, "bold"),
            Text(state, _COLOURS.get(state, "green")),
            _ago(each, each.last_success),
            ", ".join(counted(sum(one.count for one in waiting if one.unit == unit), unit) for unit in units),
            duration(each.lag) if each.behind_since else "",
            _iso(each.watermark)[:19].replace("T", " ") if each.watermark is not None else "",
            "" if each.quarantined is None else counted(each.quarantined, "row"),
        )
    console.print(table)
    for each in statuses:
        notes = [each.summary] if each.is_behind or each.held_up_by else []
        if each.last_failure:
            notes.append(f"It last failed {_ago(each, each.last_failure)}: {each.failure_cause}")
        if each.error:
            notes.append(f"It could not be looked into: {each.error}")
        for note in notes:
            console.print(Text.assemble((each.name, "bold"), f": {note}"), soft_wrap=True)


def _state(status: Status) -> str:
    states = {
        "behind": status.is_behind,
        "failing": status.is_failing,
        "error": status.error,
        "not built": not status.is_built,
        "waiting": status.waiting or status.held_up_by,
        "built": status.waiting is None,
    }
    return next((state for state, holds in states.items() if holds), "up to date")


def _ago(status: Status, time: int | None) -> str:
    return "never" if time is None else f"{duration(timedelta(milliseconds=max(status.now - time, 0)))} ago"


def _iso(time: int) -> str:
    # A watermark may lie before the first of Python's dates.
    earliest = datetime(1, 1, 2, tzinfo=timezone.utc)
    since = timedelta(milliseconds=max(time, int(earliest.timestamp()) * 1000))
    return (datetime.fromtimestamp(0, timezone.utc) + since).isoformat(timespec="milliseconds")


def _with_iso_times(facts: dict[str, Any]) -> dict[str, Any]:
    shown = {key: _iso(value) if key in _TIMES and value is not None else value for key, value in facts.items()}
    return shown | ({"waiting": list(map(_with_iso_times, facts["waiting"]))} if facts.get("waiting") else {})
