"""Columns that stand in a file's path, as `key=value` folders."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.inputs.files.listing import File, name_of_uri
from dbt.adapters.lakeflow.inputs.files.raw import TEXT, RawField, RawFiles, decoded
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.sql.quoting import literal


def folder_keys(spec: FilesSpec, files: Sequence[File]) -> list[str]:
    if spec.schema.partition_columns is not None:
        return list(spec.schema.partition_columns)
    found = (key for file in files for key in re.findall(r"(?:^|/)(\w[\w -]*)=[^/]*(?=/)", file.name))
    return list({key.lower(): key for key in found}.values())


def with_folder_columns(spec: FilesSpec, keys: Sequence[str], raw: RawFiles) -> RawFiles:
    """A folder's value wins over a field of the same name, in the files below it."""
    fields = {field.name.lower(): field for field in raw.fields}
    items = []
    for number, key in enumerate(keys):
        pattern = literal(f"(?i)(?:^|/)\\Q{key}\\E=([^/]*)/")
        found = f"regexp_extract({name_of_uri(spec)}, {pattern})"
        # Writers escape the value a second time, and have a word for NULL.
        value = f"nullif(nullif(coalesce({decoded(found)}, {found}), ''), '__HIVE_DEFAULT_PARTITION__')"
        if key.lower() in fields:
            value = f"coalesce({value}, CAST({fields[key.lower()].column} AS string))"
        fields[key.lower()] = RawField(key, f"folder_{number}", shape=TEXT, is_folder=True)
        items.append(f"{value} AS folder_{number}")
    query = f"SELECT {', '.join(('*', *items))} FROM ({raw.query})"
    return replace(raw, query=query, fields=list(fields.values())) if items else raw
