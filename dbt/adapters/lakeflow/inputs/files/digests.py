"""Hashes of files' unpacked bytes, by which a file is known again after it was moved or packed.

A small file is hashed whole, and a large one line by line. A digest's first letter says which.
"""

from collections.abc import Sequence

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.inputs.files.listing import File, halves, is_compressed, name_of_uri, open_files
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.transport.client import Spark

WHOLE, BY_LINES = "w", "l"
# Over the `value` of Spark's text reader, with these options. The second aggregates a file's lines.
DIGESTS = {
    WHOLE: f"concat('{WHOLE}', octet_length(value), '-', hex(xxhash64(value)))",
    BY_LINES: f"concat('{BY_LINES}', count(*), '-', hex(bit_xor(xxhash64(value))), '-', sum(octet_length(value)))",
}
READ_OPTIONS = {WHOLE: {"wholetext": "true"}, BY_LINES: {"lineSep": "\n"}}
# Files up to these sizes are held in memory whole, many in one job.
_SMALL = 32 << 20
_SMALL_COMPRESSED = 4 << 20


def is_small(spec: FilesSpec, file: File) -> bool:
    return file.size <= (_SMALL_COMPRESSED if is_compressed(spec, file) else _SMALL)


def digests_of(spark: Spark, spec: FilesSpec, files: Sequence[File], kind: str | None = None) -> dict[str, str]:
    """By name, each of the `kind` given or else of the one for its size. A file that cannot be unpacked has none."""
    if kind is None:
        small, large = ([file for file in files if is_small(spec, file) == wanted] for wanted in (True, False))
        return digests_of(spark, spec, small, WHOLE) | digests_of(spark, spec, large, BY_LINES)
    if not files:
        return {}
    values = f"SELECT input_file_name() AS uri, value FROM {open_files(spark, spec, files, 'text', READ_OPTIONS[kind])}"
    grouping = " GROUP BY uri" if kind == BY_LINES else ""
    try:
        return dict(spark.execute(f"SELECT {name_of_uri(spec, 'uri')}, {DIGESTS[kind]} FROM ({values}){grouping}").rows)
    except SparkError as error:
        if not (error.is_any("FAILED_READ_FILE") and any(is_compressed(spec, file) for file in files)):
            raise
    parts = halves(files) if files[1:] else ()
    return {name: digest for half in parts for name, digest in digests_of(spark, spec, half, kind).items()}
