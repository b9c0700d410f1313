"""Find out which types keep the values of some files. Each function takes one pass over them, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.sources.files.formats.raw import FRACTION, TEXT, URI, RawField, RawFiles
from dbt.adapters.lakeflow.sources.files.listing import File, name_of_uri
from dbt.adapters.lakeflow.sources.files.schema.conversion import Converter
from dbt.adapters.lakeflow.sources.files.schema.scalars import matches
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec, ValueFormat
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import rows_from_json
from dbt.adapters.lakeflow.sql.types import Nested, Path, Type, type_at
from dbt.adapters.lakeflow.sql.values import field

_SAMPLE_ROWS = 1000
_GROUPED = r"-?(\d+|\d{1,3}(\.\d{3})+)"


@dataclass(frozen=True)
class Leaf:
    """A plain value in a field, or the field itself."""

    source: RawField
    path: Path

    @property
    def key(self) -> Path:
        return tuple(name.lower() for name in (self.source.name, *self.path))

    @property
    def shape(self) -> Type | None:
        return type_at(self.source.shape, self.path)


@dataclass(frozen=True)
class Probe:
    """Asks questions about the rows of one group of files."""

    spark: Spark
    spec: FilesSpec
    raw: RawFiles
    value_format: ValueFormat

    def first_files(self, tests: Sequence[str], oldest_first: Sequence[File] = ()) -> dict[str, int | None]:
        """Return, for each test, the index of the first file with a row that meets it.

        With no files, all rows are in 0.
        """
        tests = list(dict.fromkeys(tests))
        if not tests:
            return {}
        if len(oldest_first) < 2:
            items = ", ".join(f"if(bool_or({test}), 0, NULL)" for test in tests)
            return dict(zip(tests, self.spark.row(f"SELECT {items} FROM ({self.raw.query})"), strict=True))
        places = [{"name": file.name, "place": place} for place, file in enumerate(oldest_first)]
        query = f"""SELECT {", ".join(f"min(if(met_{n}, coalesce(place, 0), NULL))" for n in range(len(tests)))}
            FROM (
                SELECT {URI}, {", ".join(f"bool_or({test}) AS met_{n}" for n, test in enumerate(tests))}
                FROM ({self.raw.query}) GROUP BY {URI}
            )
            LEFT JOIN ({rows_from_json(places, "name: string, place: int")}) ON name = {name_of_uri(self.spec)}"""
        return dict(zip(tests, self.spark.row(query), strict=True))

    def sampled(self) -> "Probe":
        return replace(self, raw=replace(self.raw, query=f"SELECT * FROM ({self.raw.query}) LIMIT {_SAMPLE_ROWS}"))

    def cast_failure(self, leaf: Leaf, type_: str) -> str:
        """Return SQL for whether a leaf's value does not fit this type."""
        converter = replace(Converter.of(self.value_format, self.raw, leaf.source), drops_unknown_fields=True)
        wanted = _only(leaf.source.shape, leaf.path, type_)
        return converter.convert(leaf.source.column, leaf.source.type, wanted).cast_failure() or "false"

    def first_type_failure(self, leaf: Leaf, type_: str) -> str:
        """Return SQL for whether a value rules out this type as a leaf's first, which is stricter than `cast_failure`.

        A column of whole numbers takes 1.0, and 01 from a folder, but neither value makes a new column one of whole
        numbers.
        """
        if type_ != "bigint":
            return self.cast_failure(leaf, type_)
        if leaf.shape == FRACTION:
            return self._any(leaf, "variant", "schema_of_variant({}) NOT IN ('BIGINT', 'VOID')")
        point = self.value_format.separators[0] if self.value_format.separators else "."
        plain = replace(leaf, source=replace(leaf.source, is_folder=False))
        return f"({self.cast_failure(plain, type_)} OR contains({leaf.source.column}, '{point}'))"

    def has_value(self, leaf: Leaf) -> str:
        if leaf.shape == TEXT:
            return f"trim({leaf.source.column}) <> ''"
        if leaf.source.type == "variant" and leaf.source.shape != "variant":
            return self._any(leaf, "string", "{} IS NOT NULL")
        return _somewhere(leaf.source.column, leaf.source.type, leaf.path, "{} IS NOT NULL")

    def decimal_comma_tests(self) -> list[tuple[RawField, str, str]]:
        """Return each text field with two tests: for a number with a decimal comma, and for what is no such number."""
        if self.value_format.separators or self.value_format.has_decimal_commas:
            return []
        texts = [(each, f"trim({each.column})") for each in self.raw.fields if each.shape == TEXT]
        return [
            (
                each,
                f"contains({text}, ',') AND " + matches(text, rf"(?!-?[1-9]\d{{0,2}},\d{{3}}$){_GROUPED},\d+"),
                "NOT " + matches(text, rf"({_GROUPED}(,\d+)?)?"),
            )
            for each, text in texts
        ]

    def _any(self, leaf: Leaf, as_type: str, test: str) -> str:
        converter = replace(Converter.of(self.value_format, self.raw, leaf.source), drops_unknown_fields=True)
        wanted = _only(leaf.source.shape, leaf.path, as_type)
        return _somewhere(
            converter.convert(leaf.source.column, leaf.source.type, wanted).value, wanted, leaf.path, test
        )


def _only(shape: Type, path: Path, type_: str) -> Type:
    """Return the part of a shape that leads to one leaf, with this type there."""
    if not path or isinstance(shape, str):
        return type_
    inner = _only(shape.part(path[0]) or type_, path[1:], type_)
    return Nested("struct", ((path[0], inner),)) if shape.kind == "struct" else shape.with_part(path[0], inner)


def _somewhere(value: str, type_: Type, path: Path, test: str) -> str:
    """Return SQL for whether any value at the path meets `test`, which has `{}` in that value's place."""
    if not path or isinstance(type_, str):
        return test.replace("{}", value)
    part = type_.part(path[0]) or "void"
    if type_.kind == "struct":
        return _somewhere(field(value, path[0]), part, path[1:], test)
    item, items = f"each{len(path)}", value if type_.kind == "array" else f"map_{path[0]}s({value})"
    return f"exists({items}, {item} -> {_somewhere(item, part, path[1:], test)})"
