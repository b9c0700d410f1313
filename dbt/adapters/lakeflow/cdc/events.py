"""Change events: what is kept of each, and the order in which those of a key apply."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.apply_changes import ChangesSpec
from dbt.adapters.lakeflow.config.rules import Rule
from dbt.adapters.lakeflow.config.values import unquoted
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, literal, same_values, subquery
from dbt.adapters.lakeflow.sql.tokens import names_in
from dbt.adapters.lakeflow.sql.types import Type
from dbt.adapters.lakeflow.sql.values import comparable, conformed, field, fields_of

SEQUENCE = "__lakeflow_sequence"
EVENT_KIND = "__lakeflow_kind"
# In the order in which they apply at one sequence value.
# FORGET is never stored. It keeps the upsert that follows it from taking earlier values for its NULLs.
FORGET, TRUNCATE, UPSERT, DELETE = -1, 0, 1, 2
START_AT = "__START_AT"
END_AT = "__END_AT"


@dataclass(frozen=True)
class EventShape:
    """The columns of a query of events: SEQUENCE, EVENT_KIND and those in `types`."""

    spec: ChangesSpec
    # The columns that the table stores, keys included.
    types: Mapping[str, Type]
    sequence: Type

    @property
    def key_names(self) -> list[str]:
        return list(filter(self.spec.is_key, self.types))

    @property
    def keys(self) -> str:
        return identifiers(self.key_names)

    @property
    def columns(self) -> str:
        return identifiers(self.types)

    @property
    def event(self) -> str:
        """The select list of a whole event."""
        return f"{SEQUENCE}, {EVENT_KIND}, {self.columns}"

    @property
    def values(self) -> list[str]:
        """The names of the columns that are not keys, sorted."""
        return sorted((name for name in self.types if not self.spec.is_key(name)), key=str.lower)

    def compared(self, names: Sequence[str]) -> list[str]:
        """Return SQL for these columns in a form that Spark can sort and compare."""
        return [comparable(identifier(name), self.types[name]) for name in names]

    @property
    def in_order(self) -> str:
        """A window over a key's events. Between upserts at one sequence, higher values come later, NULL lowest."""
        return f"PARTITION BY {self.keys} ORDER BY {', '.join((SEQUENCE, EVENT_KIND, *self.compared(self.values)))}"

    def stored_as(self, found: Sequence[Column], qualifier: str = "") -> dict[str, str]:
        """Return SQL for each column in its present type, over rows that have the `found` columns."""
        known = {column.name.lower(): column.tree for column in found}
        return {
            name: conformed(qualifier + identifier(name), known.get(name.lower()), type_)
            for name, type_ in self.types.items()
        }

    def events(self, rows: str, found: Sequence[Column], sequence: str = SEQUENCE, kind: str | int = EVENT_KIND) -> str:
        """Return a query that reads rows as events. `rows` is what follows FROM."""
        items = ", ".join(f"{value} AS {identifier(name)}" for name, value in self.stored_as(found).items())
        return f"SELECT {sequence} AS {SEQUENCE}, {kind} AS {EVENT_KIND}, {items} FROM {rows}"

    def sharing(self, names: Sequence[str], events: str, batch: str) -> str:
        """Return a query for those events that agree with one of the batch in these columns."""
        alike = same_values(names, "earlier", "batch")
        return f"SELECT * FROM ({events}) AS earlier LEFT SEMI JOIN ({batch}) AS batch ON {alike}"


def check_columns(spec: ChangesSpec, columns: Sequence[Column]) -> None:
    """Raise ConfigError unless the query's columns suit the config."""
    names = [column.name for column in columns]
    _require("keys", spec.keys, names)
    _require(spec.stored.key, spec.stored.listed, names)
    _require(spec.tracked.key, spec.tracked.listed, names)
    if spec.partial:
        _require(spec.partial.key, spec.partial.listed, [p for c in columns for p in _paths(c.name, c.tree)])
    for column in columns:
        if spec.is_key(column.name) and not column.is_sortable:
            raise ConfigError(f"The key `{column.name}` is {column.type}, which cannot be compared.", "Cast it.")
        if spec.scd_type == 2 and spec.stores(column.name) and column.name.upper() in (START_AT, END_AT):
            raise ConfigError(f"SCD type 2 needs the column name `{column.name}` for itself.", "Rename that column.")
    if spec.tracked.only and not any(map(spec.stores, spec.tracked.only)):
        raise ConfigError(f"`{spec.tracked.key}` names no stored column.", "A column must be stored to be tracked.")


def sequence_of(spec: ChangesSpec, columns: Sequence[Column]) -> str:
    """Return SQL for the sequence value, which is a struct if `sequence_by` has several parts."""
    known = by_name(columns)
    named = [known.get(unquoted(part).lower()) for part in spec.sequence_by]
    parts = [column.sql if column else subquery(part) for column, part in zip(named, spec.sequence_by, strict=True)]
    if len(parts) == 1:
        return parts[0]
    names = [column.name if column else f"col{n}" for n, column in enumerate(named, 1)]
    return f"named_struct({', '.join(f'{literal(name)}, {part}' for name, part in zip(names, parts, strict=True))})"


def is_sequenced(type_: Type) -> str:
    """Return a condition that an event has a place in the order, which a NULL in any field denies it."""
    parts = [field(SEQUENCE, name) for name, _ in fields_of(type_)] or [SEQUENCE]
    return f"({' AND '.join(f'{part} IS NOT NULL' for part in parts)})"


def as_events(query: str, spec: ChangesSpec, sequence: str) -> str:
    """Add SEQUENCE and EVENT_KIND to a query.

    They come first, as Delta keeps statistics on the first 32 columns only.
    """
    conditions = ((spec.truncates, TRUNCATE), (spec.deletes, DELETE))
    cases = "".join(f"WHEN {subquery(condition)} THEN {kind} " for condition, kind in conditions if condition)
    kind = f"CASE {cases}ELSE {UPSERT} END" if cases else UPSERT
    return f"SELECT {sequence} AS {SEQUENCE}, {kind} AS {EVENT_KIND}, * FROM {subquery(query)}"


def exemptions(spec: ChangesSpec, rules: Sequence[Rule], columns: Sequence[Column]) -> Mapping[str, str]:
    """Return, by rule name, a condition for the events that are exempt from the rule.

    Deletes and truncates carry no values, so only rules on key and sequence columns apply to them.
    """
    carried = {key.lower() for key in spec.keys}
    for part in spec.sequence_by:
        carried |= {part.lower(), *names_in(part)}
    value_columns = by_name(columns).keys() - carried
    columns_read = {rule.name: {rule.cast.column.lower()} if rule.cast else names_in(rule.condition) for rule in rules}
    return {name: f"{EVENT_KIND} <> {UPSERT}" for name, names in columns_read.items() if names & value_columns}


def ties_query(shape: EventShape, events: str) -> str:
    """Return a query for how many pairs of key and sequence value have upserts that differ, and an example."""
    # A hash passes over NULL, wherever it stands.
    nulls = [f"{identifier(name)} IS NULL" for name in shape.values]
    content = f"xxhash64({', '.join((EVENT_KIND, *shape.compared(shape.values), *nulls))})"
    example = f"to_json(struct({shape.keys}, {SEQUENCE} AS sequence), map('ignoreNullFields', 'false'))"
    return f"""SELECT count(*), left(min({example}), 500) FROM (
  SELECT {shape.keys}, {SEQUENCE} FROM ({events}) WHERE {EVENT_KIND} = {UPSERT}
  GROUP BY {shape.keys}, {SEQUENCE} HAVING min({content}) <> max({content})
)"""


def _paths(name: str, type_: Type) -> Iterator[str]:
    yield name
    for own, part in fields_of(type_):
        yield from _paths(f"{name}.{own}", part)


def _require(key: str, listed: Sequence[str], names: Sequence[str]) -> None:
    for name in listed:
        if name.lower() not in map(str.lower, names):
            raise ConfigError(f"`{key}` names `{name}`, which the query does not select.", choose_from(name, names))
