"""The columns and types that the user wrote down, as Spark understands them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.sql.types import Path, Type, with_type_at

_BOUNDED_TEXT = re.compile(r"\b(var)?char\s*\(\s*\d+\s*\)", re.IGNORECASE)


@dataclass(frozen=True)
class GivenTypes:
    # The `schema` option.
    declared: list[tuple[str, Type]]
    hints: list[tuple[tuple[str, ...], Type]]
    # The types of the table's columns, by lower-case name.
    stored: Mapping[str, Type]
    # Lower-case names of the columns that a rule casts. They are text, whatever else is given.
    texts: Collection[str]

    def fixes(self, name: str) -> bool:
        """Return whether the column's whole type is the user's."""
        whole = [*(own for own, _ in self.declared), *(path[0] for path, _ in self.hints if not path[1:]), *self.stored]
        return name.lower() in (*map(str.lower, whole), *self.texts)

    def paths_in(self, name: str) -> list[Path]:
        """Return the paths into a column whose types are the user's. The empty one stands for all of it."""
        return [()] if self.fixes(name) else [path[1:] for path, _ in self.hints if path[0].lower() == name.lower()]

    def covers(self, path: Path) -> bool:
        """Return whether the type at this path, which begins with a column, is the user's."""
        inside = [part.lower() for part in path[1:]]
        return any(inside[: len(own)] == [part.lower() for part in own] for own in self.paths_in(path[0]))

    def mentions(self, name: str) -> bool:
        return bool(self.paths_in(name))

    def applied(self, name: str, type_: Type) -> Type:
        """Return a column's type once the user's types are laid over `type_`."""
        if name.lower() in self.texts:
            return "string"
        if not self.declared:
            type_ = self.stored.get(name.lower(), type_)
        for (column, *inside), hinted in self.hints:
            if column.lower() == name.lower():
                type_ = with_type_at(type_, inside, hinted)
        return type_


def given_types(spark: Spark, spec: FilesSpec, stored: Mapping[str, str], texts: Collection[str]) -> GivenTypes:
    def parsed(what: str, types: list[str]) -> list[Type]:
        return [type_ for _, type_ in _columns(spark, what, ", ".join(f"c{n} {t}" for n, t in enumerate(types)))]

    paths, hinted = [path for path, _ in spec.schema.hints], [type_ for _, type_ in spec.schema.hints]
    return GivenTypes(
        _columns(spark, "`schema`", spec.schema.declared or ""),
        list(zip(paths, parsed("`schemaHints`", hinted), strict=True)),
        dict(zip(map(str.lower, stored), parsed("A column's `data_type`", list(stored.values())), strict=True)),
        texts,
    )


def _columns(spark: Spark, what: str, text: str) -> list[tuple[str, Type]]:
    if not text:
        return []
    parsed = f"from_json('{{}}', {literal(_BOUNDED_TEXT.sub('string', text))})"
    try:
        columns = spark.columns_of(f"SELECT parsed.* FROM (SELECT {parsed} AS parsed)")
    except SparkError as error:
        raise ConfigError(
            f"{what} is not valid: {error.summary}", "Write names and types as in 'id int, day date'."
        ) from None
    return [(column.name, column.tree) for column in columns]
