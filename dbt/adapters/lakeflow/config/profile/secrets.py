"""Tell which values of Spark's and Hadoop's settings are secrets."""

import re
from collections.abc import Iterable, Iterator

_KEY = re.compile(
    r"secret|passw|token|credential|jaas|\bsas\b|(access|account|api|private)[._-]?key|\.key\W*$", re.IGNORECASE
)
# In a URL or a connection string.
_INSIDE = re.compile(r"(?:://[^/\s:]*:|(?:password|pwd|secret|token|sig)=)([^@;&\s]+)", re.IGNORECASE)


def secrets_in(settings: Iterable[tuple[str, str]]) -> Iterator[str]:
    for key, value in settings:
        if value.lower() not in ("", "true", "false") and _KEY.search(key):
            yield value
        yield from (found for found in _INSIDE.findall(value) if not re.match(r"\d+(/|$)", found))
