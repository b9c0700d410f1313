"""Parquet files with a type that Spark does not know. Their footers say which columns have it.

Given a schema, Spark reads timestamps in nanoseconds as bigint, and passes over the columns that the schema leaves out.
"""

import base64
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.sources.files.formats.raw import NANOSECONDS, URI, VOID, RawField, RawFiles
from dbt.adapters.lakeflow.sources.files.listing import File, name_in_folder, oldest_first, open_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import identifier, literal
from dbt.adapters.lakeflow.sql.types import Nested, Type, leaves

_Columns = tuple[tuple[str, Type], ...]
_UNREADABLE = "unreadable "
_FOOTERS_AT_ONCE = 500
_PHYSICAL = {"BOOLEAN": "boolean", "INT32": "int", "INT64": "bigint", "INT96": "timestamp", "FLOAT": "float"}
_PHYSICAL |= {"DOUBLE": "double", "BYTE_ARRAY": "binary", "FIXED_LEN_BYTE_ARRAY": "binary"}
_LOGICAL = {"String": "string", "Enum": "string", "JSON": "string", "BSON": "binary", "Date": "date", "Null": "int"}
_INTEGERS = {8: "tinyint", 16: "smallint", 32: "int", 64: "bigint", 128: "decimal(20,0)"}


def read_by_footers(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> list[RawFiles]:
    schemas: dict[str, _Columns] = {}
    for start in range(0, len(files), _FOOTERS_AT_ONCE):
        schemas |= _schemas(spark, spec, files[start : start + _FOOTERS_AT_ONCE])
    groups: defaultdict[_Columns, list[File]] = defaultdict(list)
    for file in oldest_first(files):
        groups[schemas[file.name]].append(file)
    return [_read(spark, spec, columns, members) for columns, members in groups.items()]


def _schemas(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> Iterator[tuple[str, _Columns]]:
    # It takes long to import and few commands come here.
    import pyarrow.parquet

    # A file ends with its footer, that footer's length in four bytes from the lowest up, and four more.
    digits = ", ".join(f"hex(substring(content, {place}, 1))" for place in (-5, -6, -7, -8))
    tail = f"substring(content, -try_cast(conv(concat({digits}), 16, 10) + 8 AS int))"
    view = open_files(spark, spec, files, "binaryFile", {})
    for name, footer in spark.execute(f"SELECT {name_in_folder(spec, 'path')}, base64({tail}) FROM {view}").rows:
        try:
            schema = pyarrow.parquet.read_metadata(io.BytesIO(b"PAR1" + base64.b64decode(footer or ""))).schema
        except (OSError, ValueError):
            raise DataError(
                f"{spec.shown(name)} is not a whole Parquet file.", "Leave it out with a glob or `exclude_files`."
            ) from None
        types = (_leaf(schema.column(index)) for index in range(len(schema)))
        yield name, tuple((field.name, _nested(field.type, types)) for field in schema.to_arrow_schema())


def _nested(arrow: Any, leaf_types: Iterator[str]) -> Type:
    """Return a column's type.

    Arrow's type gives the structure, and the file's own columns, in their order, the leaves.
    """
    if hasattr(arrow, "key_type"):
        return Nested(
            "map", (("key", _nested(arrow.key_type, leaf_types)), ("value", _nested(arrow.item_type, leaf_types)))
        )
    if hasattr(arrow, "value_field"):
        return Nested("array", (("element", _nested(arrow.value_type, leaf_types)),))
    if hasattr(arrow, "storage_type"):
        return _nested(arrow.storage_type, leaf_types)
    if arrow.num_fields:
        return Nested("struct", tuple((field.name, _nested(field.type, leaf_types)) for field in arrow))
    return next(leaf_types)


def _leaf(column: Any) -> str:
    logical = json.loads(column.logical_type.to_json())
    kind = logical["Type"]
    if kind == "None":
        return _PHYSICAL[column.physical_type]
    if kind == "Int":
        return _INTEGERS[logical["bitWidth"] * (1 if logical["isSigned"] else 2)]
    if kind == "Decimal" and logical["precision"] <= 38:
        return f"decimal({logical['precision']},{logical['scale']})"
    if kind == "Timestamp":
        type_ = "timestamp" if logical["isAdjustedToUTC"] else "timestamp_ntz"
        return f"{type_}_ns" if logical["timeUnit"] == "nanoseconds" else type_
    return _LOGICAL.get(kind, _UNREADABLE + (str(column.logical_type) if kind == "Decimal" else kind.upper()))


def _read(spark: Spark, spec: FilesSpec, columns: _Columns, files: Sequence[File]) -> RawFiles:
    fields, items, readable = [], [], []
    for number, (name, type_) in enumerate(columns):
        column = f"field_{number}"
        if unreadable := next((leaf for _, leaf in leaves(type_) if leaf.startswith(_UNREADABLE)), None):
            refusal = (
                f"the column `{name}` has the Parquet type {unreadable.removeprefix(_UNREADABLE)}, which Spark cannot "
                f"read. Nothing was loaded. Write it as another type, or leave it out: select * except (`{name}`)."
            )
            fields.append(RawField(name, column, "string", VOID, literal(refusal)))
            items.append(f"CAST(NULL AS string) AS {column}")
        else:
            fields.append(RawField(name, column, type_, type_))
            items.append(f"{identifier(name)} AS {column}")
            readable.append(f"{identifier(name)} {_as_read(type_)}")
    schema = f"({', '.join(readable or ['__lakeflow_none int'])})"
    view = open_files(spark, spec, files, "parquet", spec.reader_options("parquet"), schema)
    return RawFiles(f"SELECT {', '.join(items)}, input_file_name() AS {URI} FROM {view}", fields)


def _as_read(type_: Type) -> Type:
    if isinstance(type_, str):
        return "bigint" if type_ in NANOSECONDS else type_
    return Nested(type_.kind, tuple((name, _as_read(part)) for name, part in type_.parts))
