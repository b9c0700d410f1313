"""Parquet, ORC and Avro, whose files carry their own types."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from dbt.adapters.lakeflow.errors import DataError, SparkError
from dbt.adapters.lakeflow.sources.files.formats.heads import Checks, group_by_start
from dbt.adapters.lakeflow.sources.files.formats.parquet_footers import read_by_footers
from dbt.adapters.lakeflow.sources.files.formats.raw import Expected, RawFiles, as_they_are
from dbt.adapters.lakeflow.sources.files.listing import File, halves, oldest_first, open_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import literal

AVRO_MAGIC = b"Obj\x01"
# A zero byte ends the metadata at the start of an Avro file.
_AVRO_SCHEMA = r"avro\.schema[^\x00]*"
# Spark ships this class, but knows it by its short name only with a further jar.
_READERS = {"avro": "org.apache.spark.sql.avro.AvroFileFormat"}
_CONFLICTS = ("CANNOT_MERGE_SCHEMAS", "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE")
_UNKNOWN_TYPES = (
    "PARQUET_TYPE_ILLEGAL",
    "PARQUET_TYPE_NOT_SUPPORTED",
    "PARQUET_TYPE_NOT_RECOGNIZED",
    "UNSUPPORTED_TIME_TYPE",
)


def read_parquet(spark: Spark, spec: FilesSpec, files: Sequence[File], _: Expected) -> list[RawFiles]:
    try:
        return _read(spark, spec, "parquet", [files])
    except SparkError as error:
        if not error.is_any(*_UNKNOWN_TYPES):
            raise
    return read_by_footers(spark, spec, files)


def read_orc(spark: Spark, spec: FilesSpec, files: Sequence[File], _: Expected) -> list[RawFiles]:
    return _read(spark, spec, "orc", [files])


def read_avro(spark: Spark, spec: FilesSpec, files: Sequence[File], _: Expected) -> list[RawFiles]:
    """Read Avro files in groups that share a schema.

    Spark would read all by the schema of one, and drop the fields that it lacks.
    """
    groups = group_by_start(spark, spec, files, f"regexp_extract(head, {literal(_AVRO_SCHEMA)}, 0)", Checks())
    for group in groups:
        if not group.start.startswith(AVRO_MAGIC):
            raise DataError(f"{group.shown} is not an Avro file.", "Leave it out with a glob or `exclude_files`.")
    return _read(spark, spec, "avro", [group.files for group in groups])


def _read(spark: Spark, spec: FilesSpec, format_: str, groups: Sequence[Sequence[File]]) -> list[RawFiles]:
    def opened(files: Sequence[File]) -> str:
        options = {**spec.reader_options(format_), "mergeSchema": "true"}
        return open_files(spark, spec, files, _READERS.get(format_, format_), options)

    def agreeing(files: Sequence[File]) -> Iterator[tuple[Sequence[File], str]]:
        try:
            yield files, opened(files)
        except SparkError as error:
            if len(files) == 1 or not error.is_any(*_CONFLICTS):
                raise
            for half in halves(files):
                yield from agreeing(half)

    # The oldest files come first, as they decide the types.
    groups = sorted((oldest_first(group) for group in groups), key=lambda group: (group[0].modified, group[0].name))
    by_schema: defaultdict[tuple[Column, ...], list[tuple[Sequence[File], str]]] = defaultdict(list)
    for group in groups:
        for files, view in agreeing(group):
            by_schema[tuple(spark.columns_of(f"SELECT * FROM {view}"))].append((files, view))
    return [
        as_they_are(opened([file for files, _ in parts for file in files]) if parts[1:] else parts[0][1], columns)
        for columns, parts in by_schema.items()
    ]
