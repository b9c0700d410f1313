"""Columns that stand in a file's path, as `key=value` folders."""

import re
from collections.abc import Sequence

from dbt.adapters.lakeflow.inputs.files.listing import name_in_folder
from dbt.adapters.lakeflow.inputs.files.raw import TEXT_CANDIDATES, URI, RawField, RawFiles, decoded
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.sql.quoting import literal


def with_folder_columns(spec: FilesSpec, names: Sequence[str], raw: RawFiles) -> RawFiles:
    """A folder's value wins over a field of the same name, in the files below it."""
    keys = {key.lower(): key for name in names for key in re.findall(r"(?:^|/)(\w+)=[^/]*(?=/)", name)}
    fields = {field.name.lower(): field for field in raw.fields}
    items = []
    for number, (folded, key) in enumerate(keys.items()):
        found = f"regexp_extract({name_in_folder(spec, decoded(URI))}, {literal(f'(?i)(?:^|/){key}=([^/]*)/')})"
        # Writers escape the value a second time, and have a word for NULL.
        value = f"nullif(nullif(coalesce({decoded(found)}, {found}), ''), '__HIVE_DEFAULT_PARTITION__')"
        if folded in fields:
            value = f"coalesce({value}, CAST({fields[folded].column} AS string))"
        fields[folded] = RawField(key, f"folder_{number}", candidates=TEXT_CANDIDATES)
        items.append(f"{value} AS folder_{number}")
    return RawFiles(f"SELECT {', '.join(('*', *items))} FROM ({raw.query})", list(fields.values())) if items else raw
