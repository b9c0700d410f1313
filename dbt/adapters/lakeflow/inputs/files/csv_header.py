"""Work out the separator and the column names of a CSV file from its first lines."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from dbt.adapters.lakeflow.errors import ConfigError, DataError
from dbt.adapters.lakeflow.spec.files import FilesSpec

_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_ROWS = 20


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    has_header: bool
    names: list[str]


def read_layout(spec: FilesSpec, file: str, head: str, declared: Sequence[str]) -> CsvLayout | None:
    """None for a file with nothing but blank lines. `declared` holds the names in the `schema` option."""
    if not head.strip():
        return None
    if "\0" in head:
        raise DataError(f"{file} is not {spec.encoding} text.", "Name its encoding, as in encoding => 'UTF-16'.")
    quote = spec.csv_options.get("quote", '"')
    if len(spec.separator or ",") != 1 or len(quote) != 1:
        raise ConfigError("`sep` and `quote` must each be one character.")
    separator = spec.separator or _separator(file, head, quote)
    first, *rest = _records(head, separator, quote)
    names = [name.strip() for name in first]

    has_header = spec.header
    if has_header is None:
        has_header = not declared or bool({n.lower() for n in names} & {n.lower() for n in declared})
    if not has_header:
        return CsvLayout(separator, False, list(declared) or [f"_c{n}" for n in range(len(names))])

    too_narrow = len(rest) >= min(len(names), 2) and all(len(row) > len(names) for row in rest if any(row))
    if (too_narrow and any(map(any, rest))) or names.count("") * 2 >= len(names) > 2 or not any(names):
        raise DataError(
            f"The first line of {file} does not name its columns: {separator.join(first)[:80]!r}.",
            "Remove any lines above the header. If there is no header, set header => false and `schema`.",
        )
    names = [name or f"_c{n}" for n, name in enumerate(names)]
    repeated = [name for name, count in Counter(name.lower() for name in names).items() if count > 1]
    if repeated:
        raise DataError(f"The header of {file} has `{repeated[0]}` twice.", "Rename one of the columns.")
    if declared and not {n.lower() for n in names} & {n.lower() for n in declared}:
        raise DataError(f"The header of {file} has no column that `schema` names.", "Use the header's names.")
    return CsvLayout(separator, True, names)


def _records(head: str, separator: str, quote: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, quotechar=quote)
    return list(islice(filter(None, reader), _SAMPLE_ROWS))


def _separator(file: str, head: str, quote: str) -> str:
    """The one that splits the first line, and splits most other lines into as many fields."""

    def fit(separator: str) -> tuple[bool, bool, int]:
        widths = [len(record) for record in _records(head, separator, quote)]
        usual = Counter(widths[1:] or widths).most_common(1)[0][0]
        return widths[0] == usual > 1, widths[0] > 1, usual

    best, second = sorted(_SEPARATORS, key=fit, reverse=True)[:2]
    if fit(best)[0] and fit(second)[0]:
        raise DataError(
            f"The columns of {file} could be separated by {best!r} or by {second!r}.", "Say which with `sep`."
        )
    return best
