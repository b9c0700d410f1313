"""What `watch` shows: a line for each thing that happens and, on a terminal, a table that stays up to date."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from textwrap import shorten

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from dbt.adapters.lakeflow.bridge.project import SelectedModel
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh

_HELD_BACK = "held back"
_COLOURS = {"failed": "red", "checking": "cyan", "up to date": "green"}


@dataclass
class _Row:
    kind: str
    state: str = "waiting"
    updates: int = 0
    rows: int = 0
    last: str = ""


class Display:
    def __init__(self, models: Sequence[SelectedModel], interval: float) -> None:
        self._rows = {model.name: _Row(model.kind) for model in models}
        self._caption = f"Watching for new input every {interval:g} s. Ctrl-C stops it."
        self._console = Console(highlight=False, soft_wrap=True)

    @contextmanager
    def showing(self) -> Iterator[None]:
        is_live = self._console.is_terminal
        if not is_live:
            self._say(self._caption)
        with Live(console=self._console, get_renderable=self._table, transient=True) if is_live else nullcontext():
            yield
        self._say(f"Stopped. Updates: {sum(row.updates for row in self._rows.values()):,}.")

    def checking(self, name: str) -> None:
        self._rows[name].state = "checking"

    def waiting(self, name: str) -> None:
        if self._rows[name].state != _HELD_BACK:
            self._say(f"{name} waits for a model that it reads, which has failed.", "yellow")
        self._rows[name].state = _HELD_BACK

    def done(self, name: str, outcome: Outcome) -> None:
        row = self._rows[name]
        row.state = "up to date"
        if outcome.refresh is not Refresh.NO_OP:
            row.updates, row.rows, row.last = row.updates + 1, row.rows + outcome.rows.total, f"{_now()} {outcome}"
            self._say(f"{name}: {outcome}")

    def failed(self, name: str, error: str, wait: float) -> None:
        row = self._rows[name]
        row.state, row.last = "failed", f"{_now()} {error.partition(chr(10))[0]}"
        self._say(f"{name} failed, and is tried again in {wait:g} s: {error}", "red")

    def warn(self, *messages: str) -> None:
        for message in messages:
            self._say(message, "yellow")

    def stopping(self) -> None:
        """Called by a signal's handler, so it must not write."""
        self._caption = "Stopping after this update. Ctrl-C again stops at once."

    def _say(self, message: str, colour: str = "") -> None:
        self._console.print(Text.assemble((f"{_now()}  ", "dim"), (message, colour)))

    def _table(self) -> Table:
        table = Table("Model", "Kind", "State", "Updates", "Rows", "Last update", box=None, caption=self._caption)
        table.caption_justify = "left"
        for column in table.columns:
            column.no_wrap = column is not table.columns[-1]
        # Those that failed come first, so that they show even if the terminal is too short for all.
        for name, row in sorted(self._rows.items(), key=lambda item: item[1].state != "failed"):
            state = Text(row.state, _COLOURS.get(row.state, ""))
            last = Text(shorten(row.last, 90, placeholder=" ..."))
            table.add_row(Text(name, "bold"), row.kind, state, f"{row.updates:,}", f"{row.rows:,}", last)
        return table


def _now() -> str:
    return time.strftime("%H:%M:%S")
