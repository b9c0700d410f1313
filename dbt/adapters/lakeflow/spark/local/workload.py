"""Choose Java's compiler by what a warehouse's last engine did.

The quick compiler alone ends a short command a quarter sooner, but takes up to twice as long over much data.
"""

from pathlib import Path

QUICK_COMPILER = "-XX:TieredStopAtLevel=1"
# Beyond either, the optimizing compiler earns back its time.
_LIGHT_SECONDS, _LIGHT_BYTES = 120, 64 << 20


class Workload:
    # Set in a process that keeps its engine for as long as it is wanted.
    is_open_ended = False

    def __init__(self, warehouse: Path) -> None:
        self._sign = warehouse / "classes" / "light"
        self.was_light = self._sign.exists() and not self.is_open_ended
        # An engine that is killed says nothing, and may have been killed for taking long.
        self._sign.unlink(missing_ok=True)

    @property
    def java_option(self) -> str:
        return QUICK_COMPILER if self.was_light else ""

    def note(self, seconds: float, bytes_read: int) -> None:
        """Tell the next engine what this one did."""
        if seconds < _LIGHT_SECONDS and bytes_read < _LIGHT_BYTES:
            self._sign.touch()
