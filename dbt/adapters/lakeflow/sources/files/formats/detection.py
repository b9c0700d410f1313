"""Tell the format of some files, and pass them to its reader."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath

from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.sources.files.formats.csv_files import read_csv
from dbt.adapters.lakeflow.sources.files.formats.heads import Checks, group_by_start
from dbt.adapters.lakeflow.sources.files.formats.json_files import read_json
from dbt.adapters.lakeflow.sources.files.formats.plain_files import read_binary, read_text
from dbt.adapters.lakeflow.sources.files.formats.raw import Expected, RawFiles
from dbt.adapters.lakeflow.sources.files.formats.typed_files import AVRO_MAGIC, read_avro, read_orc, read_parquet
from dbt.adapters.lakeflow.sources.files.formats.xml_files import read_xml
from dbt.adapters.lakeflow.sources.files.listing import File, halves, is_compressed
from dbt.adapters.lakeflow.sources.files.option_names import FORMATS
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import is_unreadable_file

READERS: dict[str, Callable[[Spark, FilesSpec, Sequence[File], Expected], list[RawFiles]]] = {
    "csv": read_csv,
    "json": read_json,
    "parquet": read_parquet,
    "orc": read_orc,
    "avro": read_avro,
    "xml": read_xml,
    "text": read_text,
    "binaryFile": read_binary,
}
WITH_FIXED_COLUMNS = ("text", "binaryFile")
_EXTENSIONS = {f".{name}": name for name in ("csv", "json", "parquet", "orc", "avro", "xml")}
_EXTENSIONS |= {".tsv": "csv", ".jsonl": "json", ".ndjson": "json"}
_BEGINNINGS = {
    "parquet": b"PAR1",
    "orc": rb"ORC[^ -~]|ORC\n",
    "avro": AVRO_MAGIC,
    "json": rb'(\xEF\xBB\xBF)?\s*(\[\s*)?\{\s*"',
    "xml": rb"(\xEF\xBB\xBF)?\s*<[?\w]",
    # Two lines that the same separator splits. Prose seldom has none followed by a space.
    "csv": rb"[^\n]*([,;\t|])[^ ][^\n]*\n[^\n]*\1",
}


def detect_format(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> str:
    """Return the files' format, by their extensions, or by their first bytes where the extension does not tell."""
    examples = {_by_extension(spec, file): spec.shown(file.name) for file in files}
    if examples.pop("", None):
        untold = [file for file in files if not _by_extension(spec, file)]
        for group in group_by_start(spark, spec, untold, "left(head, 4)", Checks()):
            found = (name for name, beginning in _BEGINNINGS.items() if re.match(beginning, group.start))
            examples[next(found, "")] = group.shown
    if "" in examples or len(examples) > 1:
        mixed = " and ".join(f"{file} is {name}" for name, file in list(examples.items())[:2])
        raise ConfigError(
            f"The format of {examples['']} cannot be told." if "" in examples else f"The formats differ: {mixed}.",
            f"Set `format` ({', '.join(FORMATS)}), and use a glob to pick the files.",
        )
    return next(iter(examples), "")


def refuse_other_formats(spec: FilesSpec, format_: str, files: Sequence[File]) -> None:
    """Refuse a file whose name shows another format than the one that was detected, as it would be misread."""
    for file in files:
        if (found := _by_extension(spec, file)) not in ("", format_):
            raise DataError(
                f"{spec.shown(file.name)} is {found}, and the files before it were {format_}.",
                "Leave it out with a glob or `exclude_files`, or set `format` to read it as that.",
            )


def corrupt_files(
    spark: Spark, spec: FilesSpec, format_: str, files: Sequence[File], expected: Expected
) -> Iterator[tuple[File, str]]:
    """Yield each file that cannot be read, with why.

    Spark's own option would keep the rows before the damage, and not say which file it skipped.
    """
    try:
        for raw in READERS[format_](spark, spec, files, expected):
            spark.execute(f"SELECT count(to_json(struct(*))) FROM ({raw.query})")
    except (DataError, SparkError) as error:
        if isinstance(error, SparkError) and not is_unreadable_file(error):
            raise
        if len(files) == 1:
            yield files[0], error.cause.splitlines()[-1][:200]
            return
        for half in halves(files):
            yield from corrupt_files(spark, spec, format_, half, expected)


def _by_extension(spec: FilesSpec, file: File) -> str:
    path = PurePosixPath(spec.shown(file.name).lower())
    return _EXTENSIONS.get((path.with_suffix("") if is_compressed(spec, file) else path).suffix, "")
