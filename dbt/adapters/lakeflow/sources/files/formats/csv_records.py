"""Split the first lines of a CSV file into records, as Spark will, and find their separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence

from dbt.adapters.lakeflow.errors import ConfigError, DataError
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec

Record = list[str]
_SEPARATORS = (",", ";", "\t", "|")
# Python's reader takes a separator of one character only.
_STAND_IN = "\x1f"


def filled_records(spec: FilesSpec, text: str, separator: str) -> list[Record]:
    """Parse text into records. Leave out comments, and blank rows, which spreadsheets save as a line of separators."""
    quote, escape, comment = (spec.options.get(name) for name in ("quote", "escape", "comment"))
    if any(len(option or "") > 1 for option in (quote, escape, comment)):
        raise ConfigError("`quote`, `escape` and `comment` must each be one character.")
    if comment:
        text = re.sub(f"(?m)^{re.escape(comment)}.*", "", text)
    reader = csv.reader(
        io.StringIO(text.replace(separator, _STAND_IN), newline=""),
        delimiter=_STAND_IN,
        quotechar=quote or '"',
        escapechar=escape if escape and escape != (quote or '"') else None,
        quoting=csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL,
    )
    records = ([cell.replace(_STAND_IN, separator).strip() for cell in record] for record in reader)
    return list(filter(any, records))


def usual_width(records: Sequence[Record]) -> int:
    """Return the most common number of fields in a record."""
    counts = Counter(map(len, records))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_separator(spec: FilesSpec, file: str, text: str, known: Collection[str]) -> str:
    """Return the separator that gives the known names, or else splits the most lines into the same number of fields."""

    def fit(separator: str) -> tuple[int, int, bool]:
        records = filled_records(spec, text, separator)
        widths, usual = list(map(len, records)), usual_width(records)
        names = max((sum(cell.lower() in known for cell in record) for record in records), default=0)
        # A line that it leaves whole counts against it, unless that is a title.
        lines = widths.count(usual) - 2 * widths[widths.index(usual) :].count(1) if usual > 1 else 0
        return names, max(lines, 0), bool(widths) and widths[0] > 1

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    best, second = sorted(fits, key=fits.__getitem__, reverse=True)[:2]
    if fits[best] == fits[second] and fits[best][1]:
        raise DataError(
            f"The columns of {file} could be separated by {best!r} or by {second!r}.", "Say which with `sep`."
        )
    return best
