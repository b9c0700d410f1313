"""Which files a location holds, and which of them the ledger has not seen. Spark does the listing."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dbt.adapters.lakeflow.errors import SparkError, Superseded
from dbt.adapters.lakeflow.spec.files import FilesSpec, path_of_uri
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import assignments, glob_literal, glob_of, identifier, literal
from dbt.adapters.lakeflow.transport.client import Spark

LEDGER_FIELDS = "input: string, name: string, size: bigint, modified: bigint"


@dataclass(frozen=True, order=True)
class File:
    # Relative to the declared location; empty when that is the file itself.
    name: str
    size: int
    modified: int


@dataclass(frozen=True)
class Listing:
    new: list[File]
    # Loaded before, and different now.
    changed: list[str]
    folder_exists: bool = True


def list_files(spark: Spark, spec: FilesSpec, ledger: TableName | None = None) -> Listing:
    query = f"SELECT *, false FROM ({_everything(spec)})"
    if ledger is not None:
        query = f"""SELECT found.*, loaded.name IS NOT NULL FROM ({_everything(spec)}) AS found
            LEFT JOIN {ledger.sql} AS loaded ON loaded.input = {literal(spec.declared)} AND loaded.name = found.name
            WHERE NOT (loaded.size <=> found.size AND loaded.modified <=> found.modified)"""
    rows = _unless_missing(spark, query)
    return Listing(
        new=sorted(File(name, size, modified) for name, size, modified, loaded in rows or () if not loaded),
        changed=sorted(name for name, _, _, loaded in rows or () if loaded),
        folder_exists=rows is not None or bool(spec.glob),
    )


def loaded_files_now_gone(spark: Spark, spec: FilesSpec, ledger: TableName) -> list[str]:
    loaded = f"SELECT name FROM {ledger.sql} WHERE input = {literal(spec.declared)}"
    rows = _unless_missing(spark, f"{loaded} EXCEPT SELECT name FROM ({_everything(spec)})")
    return sorted(row[0] for row in (spark.execute(loaded).rows if rows is None else rows))


def confirm_unchanged(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> None:
    """Spark reads on without a file that vanished after it was listed, and it must not count as loaded."""
    rows = _unless_missing(spark, _listed(spec, identifier(exact_glob(spec, [file.name for file in files]))))
    if different := sorted(set(files) - {File(*row) for row in rows or ()}):
        raise Superseded(
            f"{spec.shown(different[0].name)} changed or vanished while it was being loaded.",
            "Write files under a name that starts with _ or a dot, and rename them when they are whole.",
        )


def exact_glob(spec: FilesSpec, names: Sequence[str]) -> str:
    return glob_literal(spec.folder) if list(names) == [""] else glob_of(spec.folder, names)


def name_in_folder(spec: FilesSpec, uri: str) -> str:
    """SQL for a file's name relative to the location."""
    return f"substring({path_of_uri(uri)}, {len(spec.folder_path) + 2})"


def open_files(
    spark: Spark, spec: FilesSpec, names: Sequence[str], reader: str, options: Mapping[str, str], schema: str = ""
) -> str:
    """A temporary view of these files. It lists them once, so one that vanishes later fails the read."""
    view = f"__lakeflow_files_{uuid.uuid4().hex}"
    options = {**options, "path": exact_glob(spec, names), "recursiveFileLookup": "true"}
    try:
        spark.execute(f"CREATE TEMPORARY VIEW {view} {schema} USING {reader} OPTIONS {assignments(options)}")
    except SparkError as error:
        if error.is_any("PATH_NOT_FOUND"):
            raise Superseded(f"{spec.shown(names[0])} vanished while it was being loaded.") from None
        raise
    return view


def _everything(spec: FilesSpec) -> str:
    glob = glob_literal(spec.folder) + (f"/{spec.glob}" if spec.glob else "")
    return _listed(spec, f"{identifier(glob)} WITH (recursiveFileLookup = 'true')")


def _listed(spec: FilesSpec, path: str) -> str:
    return (
        f"SELECT {name_in_folder(spec, 'path')} AS name, length AS size, "
        f"unix_millis(modificationTime) AS modified FROM binaryFile.{path}"
    )


def _unless_missing(spark: Spark, query: str) -> list[tuple[Any, ...]] | None:
    try:
        return spark.execute(query).rows
    except SparkError as error:
        if error.is_any("PATH_NOT_FOUND"):
            return None
        raise
