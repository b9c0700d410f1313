"""CSV. Spark maps fields by position, so files are read in groups that share a header."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.inputs.files.csv_header import CsvLayout, read_layout
from dbt.adapters.lakeflow.inputs.files.listing import open_files
from dbt.adapters.lakeflow.inputs.files.raw import MALFORMED, TEXT_CANDIDATES, URI, RawField, RawFiles, group_by_start
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.spec.values import setting
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.transport.client import Spark

_FIRST_RECORD = r'^(?:\xEF\xBB\xBF)?\s*+(?:[^"\r\n]++|"[^"]*+"|")*+'


def read_csv(spark: Spark, spec: FilesSpec, names: Sequence[str], declared: Sequence[str]) -> RawFiles | None:
    groups: list[tuple[CsvLayout, list[str]]] = []
    for alike in group_by_start(spark, spec, names, f"regexp_extract(head, {literal(_FIRST_RECORD)}, 0)"):
        layout = read_layout(spec, spec.shown(alike.names[0]), alike.head, declared)
        same = next((files for known, files in groups if known == layout), None)
        if same is not None:
            same += alike.names
        elif layout is not None:
            groups.append((layout, alike.names))
    fields: dict[str, RawField] = {}
    for layout, _ in groups:
        for name in layout.names:
            fields.setdefault(name.lower(), RawField(name, f"field_{len(fields)}", candidates=TEXT_CANDIDATES))
    reads = [_read_group(spark, spec, layout, files, list(fields.values())) for layout, files in groups]
    return RawFiles("\nUNION ALL\n".join(reads), list(fields.values())) if reads else None


def _read_group(
    spark: Spark, spec: FilesSpec, layout: CsvLayout, names: Sequence[str], fields: Sequence[RawField]
) -> str:
    positions = {name.lower(): f"c{index}" for index, name in enumerate(layout.names)}
    options = {
        # A quote is escaped by doubling it, as everywhere but in Spark.
        "escape": spec.csv_options.get("quote", '"'),
        **spec.csv_options,
        "header": setting(layout.has_header),
        "sep": layout.separator,
        "encoding": spec.encoding,
        "multiLine": setting(spec.multi_line),
        "columnNameOfCorruptRecord": MALFORMED,
    }
    schema = ", ".join(f"{column} string" for column in (*positions.values(), MALFORMED))
    view = open_files(spark, spec, names, "csv", options, f"({schema})")
    items = ", ".join(f"{positions.get(f.name.lower(), 'CAST(NULL AS string)')} AS {f.column}" for f in fields)
    # Spreadsheets save an empty row as a line of separators.
    filled = " OR ".join(f"trim({column}) <> ''" for column in positions.values())
    filled += f" OR {MALFORMED} RLIKE {literal('[^ ,;|' + chr(9) + ']')}"
    return f"SELECT {items}, {MALFORMED}, input_file_name() AS {URI} FROM {view} WHERE {filled}"
