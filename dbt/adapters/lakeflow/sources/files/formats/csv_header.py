"""Work out the separator, the header and the column names of a CSV file from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.sources.files.formats.csv_records import Record, filled_records, find_separator, usual_width
from dbt.adapters.lakeflow.sources.files.formats.raw import Expected
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec

_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n])"?[\r\n]')
_VALUE = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
# Years, months and days head the columns of a cross table.
_PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}")


@dataclass(frozen=True)
class CsvLayout:
    """How a CSV file is built: its separator, its column names, and what comes before its rows."""

    separator: str
    names: tuple[str, ...]
    # Fields beyond the named ones, which a separator at the end of each line makes.
    spare: int = 0
    # Filled records before the data, the header among them, but not those of the skipped lines.
    preamble: int = 0
    # Whether those are a header on the first line.
    plain_header: bool = False
    title: str = field(default="", compare=False)
    # Whether that header has a space after each separator, which the rows' values then do not own either.
    padded: bool = False
    # The cells of the header, in lower case, and the lines before its records that are skipped as they are.
    header: tuple[str, ...] = ()
    skipped_lines: int = 0
    # Whether the first lines go on past the header, or past the first record if there is none.
    goes_on: bool = field(default=True, compare=False)


def skipped_lines(spec: FilesSpec) -> int:
    return values.count(spec.options, "skipRows", least=0) or 0


def read_layout(spec: FilesSpec, file: str, head: str, expected: Expected) -> CsvLayout | None:
    """Work out a file's layout from `head`, its first lines. Return None for a file with no records."""
    # Past the first line, a NUL character may be part of a value.
    if "\0" in head.partition("\n")[0] or head.startswith("\n\0"):
        raise DataError(f"{file} is not {spec.encoding} text.", "Name its encoding, as in encoding => 'UTF-16'.")
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", head.replace(spec.options.get("lineSep", "\n"), "\n"))
    announced = _SEPARATOR_LINE.match(head)
    cut = skipped_lines(spec) or int(bool(announced))
    body, known = "".join(lines[cut:]), {name.lower() for name in (*expected.known, *expected.declared)}
    separator = spec.options.get("sep", "").replace("\\t", "\t") or (announced and announced[1])
    separator = separator or find_separator(spec, file, body, known)
    records = filled_records(spec, body, separator)
    if not records:
        return None

    has_header = spec.flag("header")
    if has_header is None:
        has_header = not expected.declared or _known_header(records, known) is not None
        if not has_header and _reads_as_header(records):
            raise DataError(
                f"The first line of {file} has no name that is in `schema`: {separator.join(records[0])[:80]!r}.",
                "Use the header's names, set header => true with enforceSchema => true to go by position, "
                "or set header => false if the line is data.",
            )
    if not has_header:
        is_named = bool(expected.declared or expected.positional)
        names = _by_position(expected, usual_width(records))
        return CsvLayout(separator, names, skipped_lines=cut, goes_on=is_named or len(records) > 1)

    at = _header_position(spec, file, records, known, separator)
    header, rows = records[at], records[at + 1 :]
    overflows = any(any(row[len(header) :]) for row in rows)
    width = len(header) if overflows else max(len(header), usual_width(rows))
    # Separators at the end of each line make fields with neither name nor values.
    while not header[-1] and not any(any(row[len(header) - 1 :]) for row in rows):
        header = header[:-1]
    names = _by_position(expected, len(header)) if spec.flag("enforceSchema") else _names(file, header, known)
    first_line = body.lstrip("\r\n").splitlines()[0]
    plain = not (cut or at) and filled_records(spec, first_line, separator) != []
    padded = plain and first_line.count(separator) == first_line.count(f"{separator} ") > 0
    title = separator.join(filter(None, records[0])) if at else ""
    spare, cells = max(width - len(names), 0), tuple(map(str.lower, header))
    return CsvLayout(separator, names, spare, at + 1, plain, title, padded, cells, cut, bool(rows))


def _by_position(expected: Expected, width: int) -> tuple[str, ...]:
    return tuple(expected.declared or expected.positional or (f"_c{n}" for n in range(width)))


def _names(file: str, header: Record, known: Collection[str]) -> tuple[str, ...]:
    names = tuple(name or f"_c{n}" for n, name in enumerate(header))
    repeated = [name for name, count in Counter(name.lower() for name in names).items() if count > 1]
    if repeated:
        raise DataError(f"The header of {file} has `{repeated[0]}` twice.", "Rename one of the columns.")
    if known and not _names_any(names, known):
        raise DataError(
            f"The header of {file} has none of the expected columns, such as `{min(known)}`: "
            f"{', '.join(names)[:80]!r}.",
            "Give the file its header, leave it out with `exclude_files` or a glob, "
            "or name one of its columns in `schemaHints` if they are meant to be new.",
        )
    return names


def _header_position(spec: FilesSpec, file: str, records: list[Record], known: Collection[str], separator: str) -> int:
    """Return the index of the header among the records.

    Lines above the header are passed over only where none of them could be the header.
    """
    width = usual_width(records)
    if (at := _known_header(records, known)) is not None:
        for record in records[:at]:
            is_like_a_row = all(_same_shape(record, row) for row in records[at + 1 : at + 2])
            if len(record) == len(records[at]) and is_like_a_row and not _is_title(record, width):
                raise DataError(
                    f"{file} has a line above its header that may be a row: {separator.join(record)[:80]!r}.",
                    "Put the header first, or set `skipRows` to the number of lines above it.",
                )
        return at
    at = next((n for n, record in enumerate(records) if not _is_title(record, width)), 0)
    candidate, rows = records[at], records[at + 1 :]
    if _names_any(candidate, known) or (not at and spec.flag("enforceSchema")):
        return at
    overflows = bool(rows) and all(any(row[len(candidate) :]) for row in rows) and len(rows) >= min(len(candidate), 2)
    if at:
        is_unclear = overflows or not (_reads_as_header(records[at:]) or (width > 2 and not _has_values(candidate)))
        # A header with unnamed columns, as pandas writes for an index.
        if is_unclear and len(records[0]) == width == 2 and not records[0][0]:
            return 0
    else:
        headless = (
            spec.flag("header") is None and bool(rows) and _has_values(candidate) and _same_shape(candidate, rows[0])
        )
        second_header = "skipRows" not in spec.options and len(rows) > 2 and _reads_as_header(rows)
        is_unclear = overflows or headless or second_header
    if is_unclear:
        raise DataError(
            f"The first line of {file} does not clearly name its columns: {separator.join(records[0])[:80]!r}.",
            "Set `skipRows` to the number of lines above the header, or set `sep`. "
            "If there is no header, set header => false and `schema`.",
        )
    return at


def _known_header(records: Sequence[Record], known: Collection[str]) -> int | None:
    """Return the index of the record that has known column names, or None.

    Below the first line it takes two, as one could be a value that happens to read the same.
    """
    counts = [len({cell.lower() for cell in record}.intersection(known)) for record in records]
    return 0 if counts[0] else next((n for n, count in enumerate(counts) if count > 1), None)


def _is_title(record: Record, width: int) -> bool:
    filled = sum(map(bool, record))
    return width > 1 and (filled == 1 or (len(record) < width and filled * 2 <= width))


def _names_any(record: Sequence[str], known: Collection[str]) -> bool:
    return any(cell.lower() in known for cell in record)


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _has_values(record: Record) -> bool:
    return any(_is_value(cell) and not _PERIOD.fullmatch(cell) for cell in record)


def _same_shape(one: Record, other: Record) -> bool:
    return all(_is_value(a) == _is_value(b) for a, b in zip(one, other, strict=False) if a and b)


def _reads_as_header(records: Sequence[Record]) -> bool:
    """Return whether the first is all distinct words, above a column of nothing but numbers or dates."""
    first, *rows = records
    words = all(first) and len(set(first)) == len(first) and not any(map(_is_value, first))
    columns = ([row[n] for row in rows if len(row) > n and row[n]] for n in range(len(first)))
    return words and len(first) > 1 and any(cells and all(map(_is_value, cells)) for cells in columns)
