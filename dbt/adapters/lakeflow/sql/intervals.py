"""The length of an interval, as it is written."""

import re
from fractions import Fraction

_SECONDS = {"week": 604_800, "day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
_MICROSECONDS = {"microsecond": 1, "millisecond": 1_000} | {unit: n * 1_000_000 for unit, n in _SECONDS.items()}
_PART = rf"([+-]?) ?(\d+(?:\.\d+)?) ({'|'.join(_MICROSECONDS)})s?"


def microseconds(interval: str) -> int | None:
    """Return an interval's length, or None unless it is a sum of fixed lengths. Months have no fixed length."""
    text = " ".join(re.sub(r"""^\s*interval\b|['"]""", " ", interval.lower()).split())
    if not re.fullmatch(rf"({_PART} ?)+", text):
        return None
    return int(sum(Fraction(sign + amount) * _MICROSECONDS[unit] for sign, amount, unit in re.findall(_PART, text)))
