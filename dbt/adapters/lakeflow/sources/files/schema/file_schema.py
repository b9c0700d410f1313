"""The columns of a location's files, as far as they are known, and how their structure grows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.positions import FolderPosition
from dbt.adapters.lakeflow.sources.files.formats.raw import FRACTION, MIXED, NANOSECONDS, TEXT, VOID
from dbt.adapters.lakeflow.sql.types import Nested, Path, Type, leaves, parse_type, type_at, with_type_at

_PLACEHOLDERS = {TEXT: "string", FRACTION: "string", MIXED: "string", VOID: "string", **NANOSECONDS}


@dataclass
class FileSchema:
    # By the name in lower case.
    columns: dict[str, tuple[str, Type]] = field(default_factory=dict)
    # The leaves that have had no value yet, in lower case. Their types only hold the place.
    undecided: set[Path] = field(default_factory=set)
    has_decimal_commas: bool = False

    @classmethod
    def remembered(cls, position: FolderPosition | None) -> "FileSchema":
        if position is None:
            return cls()
        columns = {name.lower(): (name, parse_type(type_)) for name, type_ in position.columns}
        return cls(columns, set(map(tuple, position.undecided)), position.has_decimal_commas)

    def position(self, format_: str, typed_by_table: list[str]) -> FolderPosition:
        columns = [(name, str(type_)) for name, type_ in self.columns.values()]
        return FolderPosition(format_, columns, typed_by_table, sorted(self.undecided), self.has_decimal_commas)

    def type_at(self, key: Path) -> Type | None:
        return type_at(self.columns[key[0]][1], key[1:]) if key[0] in self.columns else None

    def decide(self, key: Path, type_: Type) -> None:
        """Set the type of a leaf, which is then no longer undecided."""
        name, whole = self.columns[key[0]]
        self.columns[key[0]] = name, with_type_at(whole, key[1:], type_)
        self.undecided.discard(key)

    def take_shape(self, name: str, shape: Type) -> None:
        """Add the column, or the fields that it lacks, as undecided."""
        name, before = self.columns.get(name.lower(), (name, None))
        self.columns[name.lower()] = name, self._merged((name.lower(),), before, shape)

    def _merged(self, key: Path, before: Type | None, shape: Type) -> Type:
        if isinstance(before, Nested) and isinstance(shape, Nested) and before.kind == shape.kind:
            for name, part in shape.parts:
                before = before.with_part(name, self._merged((*key, name.lower()), before.part(name), part))
            return before
        old = set() if before is None else set(keys_of(key, before))
        if before is not None and (shape == VOID or not old <= self.undecided):
            return before
        if isinstance(before, str) and isinstance(shape, str):
            return before
        self.undecided = (self.undecided - old) | set(keys_of(key, shape))
        return storable(shape)


def storable(shape: Type) -> Type:
    """Return a type for a shape, with text in the place of each leaf that has none yet."""
    if isinstance(shape, str):
        return _PLACEHOLDERS.get(shape, shape)
    return Nested(shape.kind, tuple((name, storable(part)) for name, part in shape.parts))


def keys_of(key: Path, type_: Type) -> Iterator[Path]:
    """Return the path of each leaf of a type, in lower case, beginning with `key`."""
    return (tuple(name.lower() for name in path) for path, _ in leaves(type_, key))
