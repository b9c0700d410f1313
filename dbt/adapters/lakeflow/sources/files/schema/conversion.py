"""Give raw values their types, nested ones field by field and by name, and tell which ones do not fit."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.sources.files.formats.raw import NANOSECONDS, RawField, RawFiles
from dbt.adapters.lakeflow.sources.files.schema.scalars import from_text, from_typed
from dbt.adapters.lakeflow.sources.files.spec import ValueFormat
from dbt.adapters.lakeflow.sql.quoting import any_holds, identifier, literal, literals
from dbt.adapters.lakeflow.sql.types import Nested, Path, Type
from dbt.adapters.lakeflow.sql.values import has_content

_OBJECT = "map<string, variant>"
# Where they are not of the column's kind, these say that there is no value.
_EMPTY = "'[]', '{}'"


@dataclass(frozen=True)
class Conversion:
    """SQL for a converted value, and for the tests of whether the conversion lost anything."""

    # NULL where the raw value does not fit.
    value: str
    # Whether there is a raw value to lose. None when every value fits.
    given: str | None = None
    # Each tells whether a part of it was lost.
    lost_inside: tuple[str, ...] = ()
    # NULL exactly where a nested value is. Testing the value itself would repeat each level for all those above it.
    whole: str | None = None

    def losses(self, value: str | None = None) -> tuple[str, ...]:
        """Return the SQL tests for a lost value or a lost part of one.

        `value` is a column that already holds the converted value.
        """
        if self.given is None:
            return self.lost_inside
        return (f"{value or self.whole or self.value} IS NULL AND {self.given}", *self.lost_inside)

    def cast_failure(self, value: str | None = None) -> str | None:
        return any_holds(losses) if (losses := self.losses(value)) else None


@dataclass(frozen=True)
class Converter:
    """Builds the SQL that converts one field's raw values."""

    value_format: ValueFormat
    # The paths into the value whose types the user has declared. Any other must keep each value as it is written.
    declared: Sequence[Path] = ()
    drops_unknown_fields: bool = False
    key_casings: Mapping[str, Collection[str]] = field(default_factory=dict)
    value_tag: str | None = None
    depth: int = 0
    # The variant and the path that the raw value is taken from. Spark plans one long path far faster than its steps.
    origin: tuple[str, str] | None = None

    @classmethod
    def of(
        cls, value_format: ValueFormat, raw: RawFiles, source: RawField, declared: Sequence[Path] = ()
    ) -> "Converter":
        value_format = replace(value_format, pads_numbers=source.is_folder)
        return cls(value_format, declared, key_casings=raw.key_casings, value_tag=raw.value_tag)

    def convert(self, raw: str, found: Type, type_: Type) -> Conversion:
        """Convert the SQL value `raw` from the type `found` to `type_`."""
        if found == type_:
            return Conversion(raw)
        if found == "void":
            return Conversion(f"CAST(NULL AS {type_})")
        if self.value_tag and (reshaped := self._xml(self.value_tag, raw, found, type_)):
            return reshaped
        if isinstance(type_, str):
            return self._scalar(raw, found, type_)
        if found == "string":
            parsed = self.convert(f"try_parse_json({raw})", "variant", type_)
            return replace(parsed, given=f"trim({raw}) NOT IN ('', 'null')")
        if found == "variant":
            shape = "array<variant>" if type_.kind == "array" else _OBJECT
            opened, given = f"try_cast({raw} AS {shape})", f"CAST({raw} AS string) NOT IN ({_EMPTY})"
            if type_.kind == "struct":
                return replace(self._object(raw, opened, type_), given=given)
            parts = (("element", "variant"),) if type_.kind == "array" else (("key", "string"), ("value", "variant"))
            return replace(self._collection(opened, Nested(type_.kind, parts), type_), given=given)
        if isinstance(found, Nested) and found.kind == type_.kind:
            return (self._struct if type_.kind == "struct" else self._collection)(raw, found, type_)
        if type_.kind == "array":
            return self._list_of_one(raw, found, type_)
        return Conversion(f"CAST(NULL AS {type_})", has_content(raw, found, self.depth))

    @property
    def _is_inferred(self) -> bool:
        return () not in self.declared

    def _inside(self, name: str) -> "Converter":
        return replace(
            self, declared=[path[1:] for path in self.declared if not path or path[0].lower() == name.lower()]
        )

    def _scalar(self, raw: str, found: Type, type_: str) -> Conversion:
        if isinstance(found, Nested):
            whole = {"string": f"to_json({raw})", "variant": f"try_parse_json(to_json({raw}))"}
            return Conversion(whole.get(type_, f"CAST(NULL AS {type_})"), has_content(raw, found, self.depth))
        if found in NANOSECONDS:
            return self._nanoseconds(raw, NANOSECONDS[found], type_)
        if found not in ("string", "variant"):
            return Conversion(from_typed(raw, found, type_, self._is_inferred), f"{raw} IS NOT NULL")
        text = as_text(raw, found)
        if type_ == "string":
            return Conversion(text)
        value = from_text(text, type_, self.value_format, self._is_inferred)
        if found == "string":
            return Conversion(value, f"trim({text}) <> ''")
        if self.value_format.separators:
            # JSON's own numbers always have a point.
            bare = from_text(text, type_, replace(self.value_format, separators=None), self._is_inferred)
            value = f"if(schema_of_variant({raw}) = 'STRING', {value}, {bare})"
        return Conversion(value, f"trim({text}) NOT IN ('', {_EMPTY})")

    def _nanoseconds(self, raw: str, stored_as: str, type_: str) -> Conversion:
        if type_ == "bigint":
            return Conversion(raw)
        micros = f"(({raw} - pmod({raw}, 1000)) DIV 1000)"
        local = f"(TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * {micros})"
        time = self.convert(f"timestamp_micros({micros})" if stored_as == "timestamp" else local, stored_as, type_)
        return replace(time, lost_inside=(f"{raw} % 1000 <> 0",)) if self._is_inferred else time

    def _xml(self, value_tag: str, raw: str, found: Type, type_: Type) -> Conversion | None:
        """Convert an XML value that has another structure than its column, or return None.

        Spark gives all rows the shape of the richest: a list for one element, or a struct for bare text.
        """
        found_kind, kind = (each.kind if isinstance(each, Nested) else "plain" for each in (found, type_))
        if found_kind == kind or kind == "map":
            return None
        if kind == "array" and isinstance(type_, Nested):
            return self._list_of_one(raw, found, type_)
        if isinstance(found, str):
            wrapped = f"if({raw} = '', NULL, named_struct({literal(value_tag)}, {raw}))"
            return self.convert(wrapped, Nested("struct", ((value_tag, found),)), type_)
        if found.kind == "array":
            is_richer, plain = f"size({raw}) > 1", self.convert(f"try_element_at({raw}, 1)", found.parts[0][1], type_)
        else:
            is_richer = any_holds(f"{raw}.{identifier(n)} IS NOT NULL" for n, _ in found.parts if n != value_tag)
            plain = self.convert(f"{raw}.{identifier(value_tag)}", found.part(value_tag) or "void", type_)
        if type_ == "string":
            return Conversion(f"if({is_richer}, to_json({raw}), {plain.value})")
        return replace(plain, lost_inside=(*plain.lost_inside, is_richer))

    def _list_of_one(self, raw: str, found: Type, type_: Nested) -> Conversion:
        return self._collection(f"if({raw} IS NULL, NULL, array({raw}))", Nested("array", (("element", found),)), type_)

    def _struct(self, raw: str, found: Nested, type_: Nested) -> Conversion:
        parts = {
            name: self._inside(name).convert(f"{raw}.{identifier(name)}", found.part(name) or "void", part)
            for name, part in type_.parts
        }
        unknown = [f"{raw}.{identifier(name)} IS NOT NULL" for name, _ in found.parts if type_.part(name) is None]
        return self._fields(raw, parts, unknown)

    def _object(self, raw: str, opened: str, type_: Nested) -> Conversion:
        root, parent = self.origin or (raw, "$")

        def field_of(name: str, part: Type) -> Conversion:
            inner, keys = replace(self._inside(name), origin=None), self._keys(name)
            # A path is far cheaper than the map, but cannot hold every name.
            if len(keys) == 1 and re.fullmatch(r"[\w -]+", keys[0]):
                path = f'{parent}["{keys[0]}"]'
                value = f"try_variant_get({root}, {literal(path)})"
                return replace(inner, origin=(root, path)).convert(value, "variant", part)
            values = ", ".join(f"try_element_at({opened}, {literal(key)})" for key in keys)
            conversion = inner.convert(f"coalesce({values})", "variant", part)
            # An object that has the key in two letter cases has one value too many.
            clash = (f"size(array_compact(array({values}))) > 1",) if keys[1:] else ()
            return replace(conversion, lost_inside=(*conversion.lost_inside, *clash))

        parts = {name: field_of(name, part) for name, part in type_.parts}
        entry, taken = f"entry{self.depth}", literals(key for name in parts for key in self._keys(name))
        test = f"{entry}.key NOT IN ({taken}) AND CAST({entry}.value AS string) IS NOT NULL"
        recased = f"lower({entry}.key) IN ({literals(map(str.lower, parts))})"
        unknown = (
            f"exists(map_entries({opened}), {entry} -> {test} AND {recased if self.drops_unknown_fields else 'true'})"
        )
        return replace(self, drops_unknown_fields=False)._fields(opened, parts, [unknown])

    def _keys(self, name: str) -> list[str]:
        return sorted({name, *self.key_casings.get(name.lower(), ())})

    def _fields(self, whole: str, parts: dict[str, Conversion], unknown: list[str]) -> Conversion:
        items = ", ".join(f"{literal(name)}, {part.value}" for name, part in parts.items())
        lost = (
            *(loss for part in parts.values() for loss in part.losses()),
            *(() if self.drops_unknown_fields else unknown),
        )
        return Conversion(f"if({whole} IS NULL, NULL, named_struct({items}))", lost_inside=lost, whole=whole)

    def _collection(self, raw: str, found: Nested, type_: Nested) -> Conversion:
        item, inner = f"item{self.depth}", replace(self._inside(type_.parts[-1][0]), depth=self.depth + 1, origin=None)
        last = inner.convert(item, found.parts[-1][1], type_.parts[-1][1])
        if type_.kind == "array":
            value, items = f"transform({raw}, {item} -> {last.value})", raw
        else:
            value, items = f"transform_values({raw}, (key{self.depth}, {item}) -> {last.value})", f"map_values({raw})"
        lost = (f"exists({items}, {item} -> {cast_failure})",) if (cast_failure := last.cast_failure()) else ()
        if type_.kind == "map" and found.parts[0] != type_.parts[0]:
            value = f"CAST({value} AS {type_})"
        return Conversion(value, lost_inside=lost, whole=raw)


def as_text(raw: str, found: Type) -> str:
    if isinstance(found, Nested):
        return f"to_json({raw})"
    return {"string": raw, "binary": f"base64({raw})"}.get(found, f"CAST({raw} AS string)")
