"""Decide the columns of a read from what is given, what is remembered and what the files bring.

The oldest file with a value gives a column its type, and later values widen it. So a stream ends up with the same types
however its files fall into runs. Only where that would leave values out does a new column take a type that holds all.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.config import limits
from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.sources.files.formats.raw import FRACTION, MIXED, TEXT, VOID, RawField, RawFiles
from dbt.adapters.lakeflow.sources.files.listing import File, name_of_uri, oldest_first
from dbt.adapters.lakeflow.sources.files.schema.conversion import as_text
from dbt.adapters.lakeflow.sources.files.schema.file_schema import FileSchema, keys_of, storable
from dbt.adapters.lakeflow.sources.files.schema.given_types import GivenTypes
from dbt.adapters.lakeflow.sources.files.schema.inference import Leaf, Probe
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec, ValueFormat
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.types import Nested, Path, Type, common_type, grown, leaves, type_at, widens

# The first type that keeps every value is taken, or else text.
_CANDIDATES = {TEXT: ("bigint", "double", "boolean", "date", "timestamp"), FRACTION: ("bigint", "double")}
# The widest types that Delta can make of whole numbers and of dates. A double cannot hold every bigint.
_DECIMAL, _LOCAL_TIME = "decimal(38,18)", "timestamp_ntz"
# Over this many bytes, it pays to rule out most candidates on a few rows first.
_WORTH_A_SAMPLE = 4 << 20


@dataclass(frozen=True)
class Evolution:
    spark: Spark
    spec: FilesSpec
    given: GivenTypes
    remembered: FileSchema
    files: Sequence[File]
    # Whether later reads go on from this one, and whether its table may then be given other types.
    is_continued: bool
    may_retype: bool

    def schema(self, parts: Sequence[RawFiles], tries_text: bool) -> FileSchema:
        """Return the schema for these files.

        Whether text widens a known column takes a pass to find out, which is made only with `tries_text`.
        """
        start, mode = self._start(), self.spec.schema
        if not start.columns and parts and all(map(self._has_only_names, parts)):
            return start
        schema = deepcopy(start)
        for raw in parts:
            if start.columns and mode.evolution == "failOnNewColumns":
                self._refuse_new(raw, start)
            if not start.columns or mode.adds_columns:
                self._take(schema, raw, start, tries_text)
        self._add_hinted(schema)
        if not (self.may_retype and mode.adds_columns):
            schema.undecided.clear()
        return schema

    def value_format(self, schema: FileSchema) -> ValueFormat:
        value_format = self.spec.value_format
        return replace(value_format, has_decimal_commas=schema.has_decimal_commas and not value_format.separators)

    def _start(self) -> FileSchema:
        declared = {name.lower(): (name, type_) for name, type_ in self.given.declared}
        start = FileSchema(declared) if declared else deepcopy(self.remembered)
        if not self.may_retype:
            start.undecided.clear()
        self._add_hinted(start)
        return start

    def _add_hinted(self, schema: FileSchema) -> None:
        """Apply the user's types. A hinted column exists even if no file has it, unless there are no columns at all."""
        if schema.columns:
            for path, _ in self.given.hints:
                schema.columns.setdefault(path[0].lower(), (path[0], "string"))
        schema.columns = {key: (name, self.given.applied(name, t)) for key, (name, t) in schema.columns.items()}
        present = {each for key, (_, type_) in schema.columns.items() for each in keys_of((key,), type_)}
        schema.undecided = {key for key in schema.undecided & present if not self.given.covers(key)}

    def _has_only_names(self, raw: RawFiles) -> bool:
        """Return whether the files have only a header, which says nothing of the types."""
        untyped = any(field.shape == TEXT and not self.given.fixes(field.name) for field in raw.fields)
        return (
            untyped
            and self.spec.schema.infers_types
            and not self.spark.execute(f"SELECT 1 FROM ({raw.query}) LIMIT 1").rows
        )

    def _take(self, schema: FileSchema, raw: RawFiles, start: FileSchema, tries_text: bool) -> None:
        fields = [replace(field, shape=self._shape(field)) for field in raw.fields]
        limits.check_columns(
            ((field.name, field.shape) for field in fields),
            f"The input in {self.spec.folder}",
            "Declare the columns that you need with `schema`, or make one a map or a variant with `schemaHints`.",
        )
        for field in fields:
            schema.take_shape(field.name, field.shape)
        raw = replace(raw, fields=fields)
        found = [leaf for field in fields for leaf in self._leaves(schema, field)]
        new = [leaf for leaf in found if leaf.key in schema.undecided]
        known = [leaf for leaf in found if leaf.key not in schema.undecided and (tries_text or leaf.shape != TEXT)]
        known += self._decide(schema, raw, new, tries_text)
        self._widen(schema, raw, known, start)

    def _shape(self, field: RawField) -> Type:
        if self.given.fixes(field.name):
            return self.given.applied(field.name, "string")
        is_untyped = field.shape != field.type and not self.spec.schema.infers_types
        return "string" if is_untyped and not self.given.mentions(field.name) else field.shape

    def _leaves(self, schema: FileSchema, field: RawField) -> Iterator[Leaf]:
        """Yield the column's leaves that the field may have a value for, and that are ours to give a type."""
        for path, _ in leaves(schema.columns[field.name.lower()][1]):
            leaf = Leaf(field, path)
            if any(type_at(field.shape, path[:depth]) == MIXED for depth in range(len(path))):
                # What lies in values of several kinds is not known, so its type can no longer be changed.
                schema.undecided.discard(leaf.key)
            elif isinstance(leaf.shape, str) and leaf.shape != VOID and not self.given.covers(leaf.key):
                yield leaf

    def _decide(self, schema: FileSchema, raw: RawFiles, new: Sequence[Leaf], tries_text: bool) -> list[Leaf]:
        """Give each leaf that has a value its first type. Return those that later files must widen."""
        probe = Probe(self.spark, self.spec, raw, self.value_format(schema))
        candidates = {leaf: _CANDIDATES.get(str(leaf.shape), ()) for leaf in new}
        if sum(file.size for file in self.files) > _WORTH_A_SAMPLE:
            candidates = self._likely(probe.sampled(), candidates)
        # A shape that is not the field's own type comes from its values.
        asked = [leaf for leaf in new if leaf.shape in _CANDIDATES or leaf.source.shape == leaf.source.type]
        commas = probe.decimal_comma_tests() if tries_text or any(leaf.shape == TEXT for leaf in new) else []
        tests = [probe.first_type_failure(leaf, type_) for leaf, types in candidates.items() for type_ in types]
        tests += [*map(probe.has_value, asked), *(test for _, *pair in commas for test in pair)]
        is_ordered = self.is_continued and self.spec.schema.adds_columns and any(candidates.values())
        first = probe.first_files(tests, oldest_first(self.files) if is_ordered else ())
        if any(first[has_one] is not None and first[has_other] is None for _, has_one, has_other in commas):
            schema.has_decimal_commas = True
            return self._decide(schema, raw, new, tries_text)

        to_widen = []
        for leaf in new:
            since = first[probe.has_value(leaf)] if leaf in asked else 0
            if since is None:
                continue
            cast_failures = {type_: first[probe.first_type_failure(leaf, type_)] for type_ in candidates[leaf]}
            oldest = next((type_ for type_, at in cast_failures.items() if at is None or at > since), None)
            if oldest and cast_failures[oldest] is not None and _wider(oldest):
                schema.decide(leaf.key, oldest)
                to_widen.append(leaf)
            else:
                assert leaf.shape is not None
                schema.decide(
                    leaf.key, next((t for t, at in cast_failures.items() if at is None), storable(leaf.shape))
                )
        return to_widen

    def _likely(self, sample: Probe, candidates: dict[Leaf, tuple[str, ...]]) -> dict[Leaf, tuple[str, ...]]:
        """Return the candidate types, without those that a sampled value would not fit even once widened."""
        tests = {
            (leaf, t): sample.cast_failure(leaf, _wider(t) or t) for leaf, types in candidates.items() for t in types
        }
        first = sample.first_files(list(tests.values()))
        return {leaf: tuple(t for t in types if first[tests[leaf, t]] is None) for leaf, types in candidates.items()}

    def _widen(self, schema: FileSchema, raw: RawFiles, known: Sequence[Leaf], start: FileSchema) -> None:
        probe, stored = Probe(self.spark, self.spec, raw, self.value_format(schema)), _decided(start)
        options: dict[Leaf, list[tuple[str, str]]] = {}
        for leaf in known:
            before, shape = str(schema.type_at(leaf.key)), str(leaf.shape)
            is_typed = shape not in (TEXT, FRACTION, MIXED)
            if before == "string" or (is_typed and (common := common_type(before, str(storable(shape))))):
                schema.decide(leaf.key, before if before == "string" else common or before)
            elif leaf.key not in stored:
                # Each is taken unless a value does not fit it.
                types = dict.fromkeys((before, *filter(None, [_wider(before)]), *_for_all(before, shape)))
                options[leaf] = [(type_, probe.cast_failure(leaf, type_)) for type_ in types]
            elif wider := _wider(before):
                # It stays unless a value needs the wider one, whatever the other values are.
                gain = f"{probe.cast_failure(leaf, before)} AND NOT {probe.cast_failure(leaf, wider)}"
                options[leaf] = [(before, gain), (wider, "false")]
        first = probe.first_files([test for choices in options.values() for _, test in choices])
        for leaf, choices in options.items():
            schema.decide(leaf.key, next((type_ for type_, test in choices if first[test] is None), choices[0][0]))

    def _refuse_new(self, raw: RawFiles, known: FileSchema) -> None:
        for field in raw.fields:
            before = known.type_at((field.name.lower(),))
            if before is None or (isinstance(before, Nested) and grown(before, field.shape) != before):
                (file,) = self.spark.row(
                    f"SELECT min({name_of_uri(self.spec)}) FROM ({raw.query}) "
                    f"WHERE {as_text(field.column, field.type)} IS NOT NULL"
                )
                news = f"the column `{field.name}`" if before is None else f"a field in `{field.name}`"
                raise DataError(
                    f"{self.spec.shown(file or '')} adds {news}, which failOnNewColumns refuses. Nothing was loaded.",
                    f"Add it to `{'schema' if self.given.declared else 'schemaHints'}`, or correct the file.",
                )


def _wider(type_: str) -> str | None:
    return next((wider for wider in (_DECIMAL, _LOCAL_TIME) if widens(type_, wider)), None)


def _for_all(before: str, shape: str) -> tuple[str, ...]:
    """Return the types that a column with no stored values may take where no wider one holds them all."""
    if {before, storable(shape)} == {"timestamp", "timestamp_ntz"}:
        return ()
    return ("timestamp" if before == "date" else "double", "string")


def _decided(schema: FileSchema) -> set[Path]:
    return {each for key, (_, type_) in schema.columns.items() for each in keys_of((key,), type_)} - schema.undecided
