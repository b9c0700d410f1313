"""CSV. Spark maps fields by position, so files are read in groups that share a layout."""

import codecs
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.values import setting
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.sources.files.formats import csv_split
from dbt.adapters.lakeflow.sources.files.formats.csv_header import CsvLayout, read_layout, skipped_lines
from dbt.adapters.lakeflow.sources.files.formats.heads import (
    HEAD_BYTES,
    HEAD_LINES,
    Checks,
    FileGroup,
    digests_in,
    group_by_start,
)
from dbt.adapters.lakeflow.sources.files.formats.raw import MALFORMED, TEXT, URI, Expected, RawField, RawFiles
from dbt.adapters.lakeflow.sources.files.listing import File, shown_file
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import literal, literals, opaque

_FIRST_RECORD = r'^(?:\xEF\xBB\xBF)?\s*+(?:[^"\r\n]++|"[^"]*+"|")*+'
_ROWS_END_IN_A_SEPARATOR = _FIRST_RECORD + r"\s*+[^\r\n]*+(?<=[,;\t|])"
_LINES_OF_COMMENTS = 1000
# Spark takes an empty text in quotes for NULL too, unless NULL has another word. No text holds this character.
_NO_WORD = "\uffff"
_AROUND_A_NAME = r'(?U)^[\s\uFEFF"]+|[\s"]+$'


@dataclass(frozen=True)
class _Group:
    """What files must share to be read together."""

    layout: CsvLayout
    is_small: bool
    by_lines: bool
    encoding: str


def read_csv(spark: Spark, spec: FilesSpec, files: Sequence[File], expected: Expected) -> list[RawFiles]:
    found = list(_layouts(spark, spec, files, expected))
    groups: defaultdict[_Group, list[File]] = defaultdict(list)
    for file_group, layout in found:
        # Without its place in the file, a header is known only by its names, and one name alone may be a value.
        is_plain = len(layout.header) > 1 if layout.plain_header else not (layout.preamble or layout.skipped_lines)
        groups[
            _Group(layout, file_group.is_small, file_group.splittable and is_plain, _encoding(spec, file_group))
        ] += file_group.files
    fields: dict[str, RawField] = {}
    for group in groups:
        for name in group.layout.names:
            fields.setdefault(name.lower(), RawField(name, f"field_{len(fields)}", shape=TEXT))
    reads = [_read_group(spark, spec, group, members, list(fields.values())) for group, members in groups.items()]
    warnings = [
        f"Lines above the header were skipped, such as {layout.title[:80]!r} in {file_group.shown}. "
        "Set `skipRows` to say so."
        for file_group, layout in found
        if layout.title
    ][:1]
    warnings += [
        f"The header comes again further down in {spec.shown(file_group.repeating)}, where it was skipped too."
        for file_group, layout in found
        if file_group.repeating is not None and layout.plain_header and len(layout.header) > 1
    ][:1]
    digests = digests_in(file_group for file_group, _ in found)
    return [RawFiles("\nUNION ALL\n".join(reads), list(fields.values()), True, warnings, digests)] if reads else []


def _checks(spec: FilesSpec) -> Checks:
    """Return the checks that apply to these files. Their bytes show their quotes only in the usual dialect."""
    is_usual = all(spec.options.get(name, '"') == '"' for name in ("quote", "escape"))
    is_usual &= not spec.codec.startswith(("utf-16", "utf-32")) and "lineSep" not in spec.options
    return Checks(
        utf8=True,
        repeats=is_usual,
        escapes=is_usual and "escape" not in spec.options,
        quotes=is_usual and "comment" not in spec.options and spec.flag("multiLine") is not False,
    )


def _layouts(
    spark: Spark, spec: FilesSpec, files: Sequence[File], expected: Expected
) -> Iterator[tuple[FileGroup, CsvLayout]]:
    checks = _checks(spec)
    special = not checks.repeats
    first_lines = f"regexp_extract(head, {literal(_FIRST_RECORD)}, 0), head RLIKE {literal(_ROWS_END_IN_A_SEPARATOR)}"
    group_by = "head" if special else first_lines
    lines = HEAD_LINES + skipped_lines(spec) + _LINES_OF_COMMENTS * ("comment" in spec.options)

    def layout_of(file_group: FileGroup) -> CsvLayout | None:
        layout = read_layout(spec, file_group.shown, file_group.text(spec), expected)
        if layout is None and file_group.is_cut(lines):
            raise DataError(f"{file_group.shown} has no record in its first lines.", "Set `skipRows` to get past them.")
        if layout and not layout.goes_on and len(file_group.start) >= HEAD_BYTES:
            raise DataError(
                f"The header of {file_group.shown} does not end within the limit of {HEAD_BYTES >> 10} KB.",
                "Shorten its names, or set skipRows => 1 and header => false, and name the columns in `schema`.",
            )
        return layout

    alone = []
    for file_group in group_by_start(spark, spec, files, group_by, checks, lines):
        head, layout = file_group.text(spec), layout_of(file_group)
        opens_with_data = layout is not None and (layout.plain_header or not layout.preamble)
        if (
            file_group.files[1:]
            and not special
            and (not opens_with_data or head.lstrip()[:1] == spec.options.get("comment"))
        ):
            # What they share says nothing of their headers.
            alone += file_group.files
        elif layout is not None:
            yield file_group, layout
    for file_group in group_by_start(spark, spec, alone, "head", Checks(), lines):
        if layout := layout_of(file_group):
            yield file_group, layout


def _encoding(spec: FilesSpec, file_group: FileGroup) -> str:
    """Return the files' encoding, with the byte order that only the start of a file shows."""
    if spec.codec not in ("utf-16", "utf-32"):
        return spec.encoding
    return spec.codec.upper() + ("LE" if file_group.start.startswith(codecs.BOM_LE) else "BE")


def _read_group(spark: Spark, spec: FilesSpec, group: _Group, files: list[File], fields: Sequence[RawField]) -> str:
    layout, grammar = group.layout, csv_split.Grammar(spec, group.layout)
    if group.is_small:
        records = csv_split.whole_files(spark, grammar, files)
    elif group.by_lines:
        records = csv_split.lines(spark, grammar, files)
    else:
        records = csv_split.pieces(spark, grammar, files, group.encoding)
    is_record = f"text RLIKE {literal(grammar.filled)}"
    if comment := spec.options.get("comment"):
        is_record += f" AND NOT startswith(text, {literal(comment)})"

    cells = [f"c{index}" for index in range(len(layout.names) + layout.spare)]
    options = {
        # A quote is escaped by doubling it, as everywhere but in Spark.
        "escape": grammar.quote,
        "ignoreLeadingWhiteSpace": setting(layout.padded),
        "nullValue": _NO_WORD,
        **{name: value for name, value in spec.reader_options("csv").items() if name not in ("lineSep", "comment")},
        "sep": layout.separator.replace("\\", "\\\\"),
        "columnNameOfCorruptRecord": MALFORMED,
    }
    schema = literal(", ".join(f"{name} string" for name in (*cells, MALFORMED)))
    parsed = f"from_csv(text, {schema}, map({literals(part for pair in options.items() for part in pair)}))"
    is_row = f"{is_record} AND {_is_no_header(spec, grammar, parsed)}"
    rows = f"SELECT parsed.*, text, {URI} FROM (SELECT *, {parsed} AS parsed FROM ({records}) WHERE {opaque(is_row)})"

    is_broken = [f"{MALFORMED} IS NOT NULL", *(f"trim({cell}) <> ''" for cell in cells[len(layout.names) :])]
    if not _checks(spec).quotes:
        is_broken.append(f"text RLIKE {literal(grammar.left_open)}")
    positions = dict(zip(map(str.lower, layout.names), cells, strict=False))
    items = ", ".join(f"{positions.get(f.name.lower(), 'CAST(NULL AS string)')} AS {f.column}" for f in fields)
    return f"SELECT {items}, if({' OR '.join(is_broken)}, text, NULL) AS {MALFORMED}, {URI} FROM ({rows})"


def _is_no_header(spec: FilesSpec, grammar: csv_split.Grammar, parsed: str) -> str:
    """Return SQL for whether a record is not a header.

    Files that were joined have a header for each part. One with its columns in another order fails the read.
    """
    layout = grammar.layout
    header = layout.header[: len(layout.names) + layout.spare]
    if not any(header[1:]):
        return "true"
    # Spark keeps a lambda out of the method that it generates for a row, which must stay small to be compiled.
    cells = f"map_values(from_json(to_json({parsed}, map('ignoreNullFields', 'false')), 'map<string, string>'))"
    name = f"coalesce(lower(regexp_replace(cell, {literal(_AROUND_A_NAME)}, '')), '')"
    names = f"transform(slice({cells}, 1, {len(header)}), cell -> {name})"
    message = ", a second header has the columns in another order. Nothing was loaded. Split the file there."
    error = f"raise_error(concat('In ', {shown_file(spec)}, {literal(message)}))"
    return f"""CASE WHEN text NOT RLIKE {literal(grammar.start_of_a_header)} THEN true
        WHEN {names} = array({literals(header)}) THEN false
        WHEN sort_array({names}) = sort_array(array({literals(header)})) THEN {error} ELSE true END"""
