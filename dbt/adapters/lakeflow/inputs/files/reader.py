"""Read some files of a location as one typed relation."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from dbt.adapters.lakeflow.delta.record import FolderPosition
from dbt.adapters.lakeflow.errors import ConfigError, DataError, NotBuilt
from dbt.adapters.lakeflow.inputs.files.conversion import Conversion, convert, infer_types
from dbt.adapters.lakeflow.inputs.files.csv_files import read_csv
from dbt.adapters.lakeflow.inputs.files.folder_columns import with_folder_columns
from dbt.adapters.lakeflow.inputs.files.json_files import read_json
from dbt.adapters.lakeflow.inputs.files.listing import File, name_in_folder, open_files
from dbt.adapters.lakeflow.inputs.files.raw import MALFORMED, URI, RawField, RawFiles, decoded
from dbt.adapters.lakeflow.spec.files import FORMATS, FilesSpec
from dbt.adapters.lakeflow.sql.forms import FILE_METADATA
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, rows_from_json
from dbt.adapters.lakeflow.transport.client import Spark

RESCUED_DATA = "_rescued_data"
_WHOLE_RECORD = "_corrupt_record"
_FILE_PATH = "_file_path"
_EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
}
_COMPRESSED = (".gz", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate", ".zip")
_NO_ROWS = RawFiles(f"SELECT CAST(NULL AS string) AS {MALFORMED}, '' AS {URI} WHERE false", ())


class NoSchemaYet(DataError):
    def __init__(self, spec: FilesSpec) -> None:
        super().__init__(
            f"There are no records in {spec.folder}{spec.glob and '/'}{spec.glob} to take the columns from.",
            "Check the path, or declare the columns with the `schema` option.",
        )


@dataclass(frozen=True)
class FilesRead:
    query: str
    position: FolderPosition
    new_columns: list[str] = field(default_factory=list)
    rescued: int = 0
    rescued_example: str | None = None

    @property
    def warnings(self) -> list[str]:
        text = f"Rows with values that do not fit their columns were rescued ({self.rescued:,}), as in"
        return [f"{text} {self.rescued_example[:400]}"] if self.rescued_example else []


def read_files(
    spark: Spark,
    spec: FilesSpec,
    files: Sequence[File],
    known: FolderPosition | None,
    *,
    strict: bool,
    with_metadata: bool,
    stored_types: Mapping[str, str] | None = None,
) -> FilesRead:
    """A value that does not fit goes to the rescue column. Where there is none, it fails the read.

    `stored_types` are types that the user gave some columns elsewhere, by lower-case name.
    """
    declared = _declared_columns(spark, spec)
    format_ = spec.format or (known and known.format) or _format_by_extension(spec, files)
    names = [file.name for file in files]
    raw = _read_raw(spark, spec, format_, names, [name for name, _ in declared]) if files else None
    raw = with_folder_columns(spec, names, raw) if raw else _NO_ROWS

    given = {**(stored_types or {}), **{name.lower(): type_ for name, type_ in declared}}
    columns = list(declared or (known.columns if known else ()))
    seen = {name.lower() for name, _ in columns}
    unseen = [f for f in raw.fields if f.name.lower() not in seen]
    new = [] if declared else unseen
    inferred = infer_types(spark, raw, [f for f in new if spec.infer_types and f.name.lower() not in given])
    columns += [(f.name, inferred.get(f.column, f.type)) for f in new]
    columns = [(name, given.get(name.lower(), type_)) for name, type_ in columns]
    if not columns:
        raise NoSchemaYet(spec)

    fields = {f.name.lower(): f for f in raw.fields}
    items, misfits = [], {_WHOLE_RECORD: MALFORMED}
    for name, type_ in columns:
        source = fields.get(name.lower())
        conversion = (
            convert(source, type_, name.lower() not in given) if source else Conversion(f"CAST(NULL AS {type_})")
        )
        items.append(f"{conversion.value} AS {identifier(name)}")
        if source and conversion.fits:
            misfits[name] = f"if({conversion.fits}, NULL, CAST({source.column} AS string))"
    rescue_column = spec.rescued_column or (None if strict or declared else RESCUED_DATA)
    if declared and rescue_column:
        misfits |= {f.name: f"CAST({f.column} AS string)" for f in unseen}
    rescue = _rescue(misfits)
    if rescue_column:
        items.append(f"{rescue} AS {identifier(rescue_column)}")

    rescued, example = 0, None
    if raw is not _NO_ROWS and (format_ != "parquet" or len(misfits) > 1):
        rescued, example = spark.row(f"SELECT count(bad), min(bad) FROM (SELECT {rescue} AS bad FROM ({raw.query}))")
    if example and not rescue_column:
        raise _misfit_error(json.loads(example), dict(columns), rescued)

    source_sql = f"({raw.query}) AS raw"
    if with_metadata:
        source_sql, metadata = _with_metadata(spec, files, source_sql)
        items.append(metadata)
    query = f"SELECT {', '.join(items)} FROM {source_sql}"
    return FilesRead(query, FolderPosition(format_, columns), [f.name for f in new], rescued, example)


def _declared_columns(spark: Spark, spec: FilesSpec) -> list[tuple[str, str]]:
    if spec.schema is None:
        return []
    columns = spark.columns_of(f"SELECT parsed.* FROM (SELECT from_json('{{}}', {literal(spec.schema)}) AS parsed)")
    return [(column.name, column.type_sql) for column in columns]


def _format_by_extension(spec: FilesSpec, files: Sequence[File]) -> str:
    formats = {_EXTENSIONS.get(PurePosixPath(spec.shown(file.name)).suffix.lower(), "") for file in files}
    if len(formats) > 1 or "" in formats:
        raise ConfigError(
            f"The names of the files in {spec.declared} do not show one format.",
            f"Set `format` ({', '.join(FORMATS)}), and use a glob to pick the files.",
        )
    return next(iter(formats), "")


def _read_raw(spark: Spark, spec: FilesSpec, format_: str, names: list[str], declared: list[str]) -> RawFiles | None:
    if format_ == "parquet":
        view = open_files(spark, spec, names, "parquet", {"mergeSchema": "true"})
        columns = spark.columns_of(f"SELECT * FROM {view}")
        fields = [RawField(column.name, f"field_{n}", column.type_sql) for n, column in enumerate(columns)]
        items = ", ".join(f"{identifier(f.name)} AS {f.column}" for f in fields)
        return RawFiles(
            f"SELECT {items}, CAST(NULL AS string) AS {MALFORMED}, input_file_name() AS {URI} FROM {view}", fields
        )
    for name in map(spec.shown, names):
        if name.lower().endswith(_COMPRESSED):
            raise NotBuilt(f"A compressed file ({name})", "Unpack it, or leave it out with a glob.")
    return read_csv(spark, spec, names, declared) if format_ == "csv" else read_json(spark, spec, names)


def _rescue(misfits: dict[str, str]) -> str:
    entries = ", ".join(f"{literal(key)}, {value}" for key, value in {**misfits, _FILE_PATH: decoded(URI)}.items())
    any_misfit = " OR ".join(f"{value} IS NOT NULL" for value in misfits.values())
    return f"if({any_misfit}, to_json(named_struct({entries})), NULL)"


def _misfit_error(example: dict[str, str], types: dict[str, str], count: int) -> DataError:
    file = example.pop(_FILE_PATH)
    name, value = next(iter(example.items()))
    problem = "is not a whole record" if name == _WHOLE_RECORD else f"in column `{name}` is no {types[name]}"
    return DataError(
        f"In {file}, {value[:200]!r} {problem} ({count:,} such rows in all). Nothing was loaded.",
        "Correct the file, or keep such values in a column with rescuedDataColumn => '_rescued_data'.",
    )


def _with_metadata(spec: FilesSpec, files: Sequence[File], raw: str) -> tuple[str, str]:
    """A view of files has no `_metadata`, so it is rebuilt from the listing."""
    listing = rows_from_json([vars(file) for file in files], "name: string, size: bigint, modified: bigint")
    joined = f"{raw} LEFT JOIN ({listing}) AS listed ON listed.name = {name_in_folder(spec, decoded(f'raw.{URI}'))}"
    return joined, (
        f"named_struct('file_path', {decoded(f'raw.{URI}')}, "
        f"'file_name', substring_index({decoded(f'raw.{URI}')}, '/', -1), 'file_size', listed.size, "
        f"'file_modification_time', timestamp_millis(listed.modified)) AS {FILE_METADATA}"
    )
