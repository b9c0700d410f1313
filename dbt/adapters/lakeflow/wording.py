"""Small helpers for the words in messages."""

from enum import Enum


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


class TextEnum(str, Enum):
    """An enum whose members are printed, stored and compared as their values."""

    def __str__(self) -> str:
        return str(self.value)
