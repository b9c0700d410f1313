"""Names of tables and columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.types import Type, displayed, is_integer, is_sortable, parse_type
from dbt.adapters.lakeflow.sql.values import conformed

STATE_SCHEMA_SUFFIX = "__lakeflow"
_BOUNDED_TEXT = re.compile(r"(?<![^<:,])(var)?char\(\d+\)(?!:)")


@dataclass(frozen=True)
class TableName:
    """The qualified name of a table or of a schema."""

    parts: tuple[str, ...]

    @classmethod
    def of(cls, *parts: str) -> "TableName":
        """Build a name in lower case, and without the default catalog."""
        # The metastore folds case, and names are used as keys in checkpoints.
        folded = tuple(part.lower() for part in parts)
        return cls(folded[1:] if len(folded) == 3 and folded[0] == "spark_catalog" else folded)

    @classmethod
    def in_catalog(cls, catalog: str | None, schema: str, *name: str) -> "TableName":
        """Build a name, leaving out a catalog that is the default or, as dbt-spark allows, repeats the schema."""
        is_named = catalog and catalog.lower() not in (schema.lower(), "spark_catalog")
        if catalog and is_named:
            return cls.of(catalog, schema, *name)
        return cls.of(schema, *name)

    @classmethod
    def from_text(cls, text: str) -> "TableName":
        """Read a name as `str` gives it, which is how checkpoints and the event log store it."""
        return cls(tuple(text.split(".")))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def sql(self) -> str:
        return ".".join(map(identifier, self.parts))

    @property
    def schema(self) -> "TableName":
        return TableName(self.parts[:-1])

    def suffixed(self, suffix: str) -> "TableName":
        return TableName((*self.parts[:-1], self.name + suffix))

    def child(self, name: str) -> "TableName":
        return TableName((*self.parts, name))

    @property
    def state_schema(self) -> "TableName":
        """The schema that holds this table's hidden tables."""
        if self.schema.name.endswith(STATE_SCHEMA_SUFFIX):
            return self.schema
        return self.schema.suffixed(STATE_SCHEMA_SUFFIX)

    def __str__(self) -> str:
        return ".".join(self.parts)


@dataclass(frozen=True)
class Column:
    name: str
    # Spark's display text, in which nested field names are not quoted.
    type: str

    @classmethod
    def of(cls, name: str, type_: Type) -> "Column":
        return cls(name, displayed(type_))

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def tree(self) -> Type:
        """The parsed type. char(n) and varchar(n) become string, which is how a query's columns show them."""
        return parse_type(_BOUNDED_TEXT.sub("string", self.type), displayed=True)

    @property
    def is_padded(self) -> bool:
        """Whether it is or holds a char(n), which Spark pads with spaces, as it does what one is compared with."""
        return re.search(r"(^|[<:,])char\(", self.type) is not None

    @property
    def null(self) -> str:
        """A select item that is NULL, with this column's name and type."""
        return f"CAST(NULL AS {self.tree}) AS {self.sql}"

    @property
    def is_numbered(self) -> bool:
        """Whether each of its values stands for a whole number, as dates and times do."""
        return is_integer(self.type) or self.type in ("date", "timestamp")

    def rounded_range(self, low: int, high: int) -> tuple[int, int]:
        """Widen a range of a numbered column to whole blocks, so that a log of it names none of the values."""
        block = {"date": 128, "timestamp": 2**36}.get(self.type, 1024)
        return low - low % block, high - high % block + block - 1

    @property
    def is_sortable(self) -> bool:
        return is_sortable(self.tree)


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    """Return the columns by their lower-case names, which is how Spark matches them."""
    return {column.name.lower(): column for column in columns}


def renamed(names: Iterable[str], renames: Iterable[tuple[str, str]]) -> list[str]:
    """Return the names of columns after these renames, each from an old name to a new one, in turn."""
    present = list(names)
    for old, new in renames:
        present = [new if name.lower() == old.lower() else name for name in present]
    return present


def padded_items(columns: Iterable[Column], present: Iterable[Column]) -> str:
    """Return a select list of `columns`, with NULL for those that are not present."""
    names = by_name(present)
    return ", ".join(column.sql if column.name.lower() in names else column.null for column in columns)


def conformed_items(columns: Iterable[Column], present: Iterable[Column]) -> str:
    """Return a select list of `columns`, over rows that were stored before some were added or took other types."""
    found = {name: column.tree for name, column in by_name(present).items()}
    return ", ".join(f"{conformed(c.sql, found.get(c.name.lower()), c.tree)} AS {c.sql}" for c in columns)


def nulls_query(types: Iterable[tuple[str, str]]) -> str:
    """Return a query for one row of NULLs, from pairs of a name and a type in SQL."""
    return f"SELECT {', '.join(f'CAST(NULL AS {type_}) AS {identifier(name)}' for name, type_ in types)}"


def with_file_metadata(table: str, columns: Iterable[Column]) -> tuple[str, str]:
    """Return the table for a FROM clause, and the name there of Spark's own `_metadata` column.

    Spark puts more underscores before that name if the table has a column called so.
    """
    name, taken = "_metadata", by_name(columns)
    while name in taken:
        name = f"_{name}"
    # In a subquery, Spark can take the bare name for the `_metadata` of the query around it, with no error.
    return f"{table} AS __lakeflow_files", f"__lakeflow_files.{name}"
