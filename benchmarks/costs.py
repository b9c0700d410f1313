"""What a piece of work costs beside its time: statements, the server's reads and writes, and the client's memory."""

import resource
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

import psutil

COLUMNS = "Time | Statements | Read | Written"


@dataclass(frozen=True)
class Cost:
    seconds: float
    statements: float
    # All that the server moved: tables, Delta's log and shuffles.
    bytes_read: float
    bytes_written: float

    def __str__(self) -> str:
        megabytes = (f"{size / 1e6:,.1f} MB" for size in (self.bytes_read, self.bytes_written))
        return " | ".join((f"{self.seconds:.1f} s", f"{self.statements:.0f}", *megabytes))


def medians(rounds: Sequence[Mapping[str, Cost]]) -> dict[str, Cost]:
    fields = {name: zip(*(astuple(costs[name]) for costs in rounds), strict=True) for name in rounds[0]}
    return {name: Cost(*map(median, values)) for name, values in fields.items()}


class Meter:
    """From the moment that it is made."""

    def __init__(self, statements: int = 0) -> None:
        self._server = _server()
        self.statements = statements
        self._before, self._started = self._moved(), time.perf_counter()

    def read(self) -> Cost:
        seconds = time.perf_counter() - self._started
        moved = (now - then for now, then in zip(self._moved(), self._before, strict=True))
        return Cost(seconds, self.statements, *moved)

    def _moved(self) -> tuple[int, int]:
        # Only Linux counts them.
        counters = self._server.io_counters() if sys.platform == "linux" else None
        return (counters.read_chars, counters.write_chars) if counters else (0, 0)


def _server() -> psutil.Process:
    (java,) = [child for child in psutil.Process().children() if child.name() == "java"]
    return java


def server_megabytes() -> float:
    return _server().memory_info().rss / 1e6


def live_heap_megabytes() -> float:
    """What a full collection leaves of the server's heap."""
    jcmd = Path(_server().exe()).with_name("jcmd")
    histogram = subprocess.run([jcmd, str(_server().pid), "GC.class_histogram"], capture_output=True, check=True)
    return int(histogram.stdout.split()[-1]) / 1e6


def peak_megabytes(usage: resource.struct_rusage | None = None) -> float:
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)
