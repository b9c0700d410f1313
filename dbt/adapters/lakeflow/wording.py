"""Small helpers for the words in messages."""

from datetime import timedelta
from enum import Enum

_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(length: timedelta) -> str:
    """Say a length of time in its largest unit of which it has at least two."""
    seconds = length.total_seconds()
    size, unit = next((each for each in _UNITS if seconds >= 2 * each[0]), (1, "second"))
    return counted(round(seconds / size), unit)


def a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


class TextEnum(str, Enum):
    """An enum whose members are printed, stored and compared as their values."""

    def __str__(self) -> str:
        return str(self.value)
