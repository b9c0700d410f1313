"""What each format's reader gives: values as the files hold them, before any conversion."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.types import Type

MALFORMED = "__malformed"
URI = "__uri"
TEXT_CANDIDATES = ("bigint", "double", "boolean", "date", "timestamp", "string")


@dataclass(frozen=True)
class RawField:
    name: str
    # Its column in the raw query, and that column's type.
    column: str
    type: Type = "string"
    # The types to try when it is first seen. The first that keeps every value is taken, or else the last.
    # With none, the files give the type.
    candidates: Sequence[Type] = ()


@dataclass(frozen=True)
class RawFiles:
    # Has each field's column and URI, and MALFORMED (the text of a record that could not be split up) if it can.
    query: str
    fields: Sequence[RawField]
    can_be_malformed: bool = False
    warnings: Sequence[str] = ()

    def field(self, name: str) -> RawField | None:
        return next((field for field in self.fields if field.name.lower() == name.lower()), None)


@dataclass(frozen=True)
class Expected:
    """Names that are known before a file is opened, which settle what its first lines mean."""

    known: Sequence[str] = ()
    # Those of the `schema` option.
    declared: Sequence[str] = ()
    # Those of the table that a file with no header is loaded into.
    positional: Sequence[str] = ()


def as_they_are(view: str, columns: Sequence[Column], text_candidates: Sequence[Type] = ()) -> RawFiles:
    fields = [
        RawField(column.name, f"field_{n}", column.tree, text_candidates if column.type == "string" else ())
        for n, column in enumerate(columns)
    ]
    items = [f"{column.sql} AS {field.column}" for column, field in zip(columns, fields, strict=True)]
    return RawFiles(f"SELECT {', '.join((*items, f'input_file_name() AS {URI}'))} FROM {view}", fields)


def decoded(uri: str) -> str:
    """In a path, unlike a query string, a plus sign is not a space."""
    return f"try_url_decode(replace({uri}, '+', '%2B'))"
