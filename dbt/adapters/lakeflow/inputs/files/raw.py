"""What each format's reader gives: values as the files hold them, before any conversion."""

import base64
import codecs
import json
from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import ConfigError, DataError
from dbt.adapters.lakeflow.inputs.files.listing import name_in_folder, open_files
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.transport.client import Spark

MALFORMED = "__malformed"
URI = "__uri"
TEXT_CANDIDATES = ("bigint", "double", "boolean", "date", "timestamp")
_HEAD_BYTES = 65_536


@dataclass(frozen=True)
class RawField:
    name: str
    # Its column in the raw query.
    column: str
    type: str = "string"
    # The types to try when it is first seen. The first that holds every value unchanged is taken.
    candidates: Sequence[str] = ()


@dataclass(frozen=True)
class RawFiles:
    # Has each field's column, then MALFORMED (the text of a record that could not be split up) and URI.
    query: str
    fields: Sequence[RawField]


@dataclass(frozen=True)
class Lookalikes:
    """Text files that begin alike, and the start of the first."""

    names: list[str]
    head: str


def decoded(uri: str) -> str:
    """In a path, unlike a query string, a plus sign is not a space."""
    return f"try_url_decode(replace({uri}, '+', '%2B'))"


def group_by_start(spark: Spark, spec: FilesSpec, names: Sequence[str], likeness: str) -> list[Lookalikes]:
    """`likeness` is SQL over `head`, a file's first bytes as Latin-1 text. Also refuses bytes that are not UTF-8."""
    try:
        encoding = codecs.lookup(spec.encoding).name
    except LookupError:
        raise ConfigError(f"`encoding` cannot be '{spec.encoding}'.", "Try UTF-8 or windows-1252.") from None
    valid = "is_valid_utf8(CAST(content AS string))" if encoding == "utf-8" else "true"
    rows = spark.execute(f"""
        SELECT to_json(sort_array(collect_list(name))), base64(min_by(start, name)), min(name) FILTER (WHERE NOT valid)
        FROM (
            SELECT {name_in_folder(spec, "path")} AS name, {valid} AS valid,
                   substring(content, 1, {_HEAD_BYTES}) AS start, decode(start, {literal("ISO-8859-1")}) AS head
            FROM {open_files(spark, spec, names, "binaryFile", {})}
        )
        GROUP BY {likeness}""").rows
    for _, _, invalid in rows:
        if invalid is not None:
            raise DataError(
                f"{spec.shown(invalid)} is not UTF-8 text.",
                "Save it as UTF-8, or name its encoding, as in encoding => 'windows-1252'.",
            )
    # The cut may fall inside a character.
    groups = [
        Lookalikes(json.loads(group), base64.b64decode(start).decode(encoding, "ignore").removeprefix("\ufeff"))
        for group, start, _ in rows
    ]
    return sorted(groups, key=lambda group: group.names)
