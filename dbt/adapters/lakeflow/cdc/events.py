"""Change events: what is kept of each, and the order that settles which one wins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.spec.changes import ChangesSpec
from dbt.adapters.lakeflow.spec.rules import Rule
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal, same_values, subquery
from dbt.adapters.lakeflow.sql.tokens import names_in

SEQUENCE = "__lakeflow_sequence"
IS_DELETE = "__lakeflow_is_delete"
START_AT = "__START_AT"
END_AT = "__END_AT"


@dataclass(frozen=True)
class EventShape:
    spec: ChangesSpec
    # The columns that the table stores, keys included.
    columns: Sequence[Column]

    @property
    def keys(self) -> str:
        return identifiers(self.spec.keys)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def values(self) -> list[Column]:
        keys = {key.lower() for key in self.spec.keys}
        return [column for column in self.columns if column.name.lower() not in keys]

    @property
    def winner_first(self) -> str:
        """Later beats earlier, a delete beats an upsert, then the higher values win, NULL lowest."""
        by_value = [comparable(column) for column in sorted(self.values, key=lambda c: c.name.lower())]
        return ", ".join(f"{term} DESC NULLS LAST" for term in (SEQUENCE, IS_DELETE, *by_value))


def check_columns(spec: ChangesSpec, columns: Sequence[Column]) -> None:
    known = by_name(columns)
    named = {
        "keys": spec.keys,
        "column_list": spec.stored.only,
        "except_column_list": spec.stored.without,
        "track_history_column_list": spec.tracked.only,
        "track_history_except_column_list": spec.tracked.without,
    }
    for key, names in named.items():
        for name in names:
            if name.lower() not in known:
                raise ConfigError(
                    f"`{key}` names `{name}`, which the query does not select.",
                    choose_from(name, [column.name for column in columns]),
                )


def as_events(query: str, spec: ChangesSpec, columns: Sequence[Column]) -> str:
    """The query's rows, each with its sequence value and whether it is a delete."""
    known = by_name(columns)
    parts = [known[part.lower()].sql if part.lower() in known else subquery(part) for part in spec.sequence_by]
    sequence = parts[0]
    if len(parts) > 1:
        names = [part if part.lower() in known else f"col{n}" for n, part in enumerate(spec.sequence_by, 1)]
        fields = ", ".join(f"{literal(name)}, {part}" for name, part in zip(names, parts, strict=True))
        sequence = f"if({' AND '.join(f'{part} IS NOT NULL' for part in parts)}, named_struct({fields}), NULL)"
    is_delete = f"{subquery(spec.deletes)} IS TRUE" if spec.deletes else "false"
    return f"SELECT *, {sequence} AS {SEQUENCE}, {is_delete} AS {IS_DELETE} FROM {subquery(query)}"


def delete_exemptions(spec: ChangesSpec, rules: Sequence[Rule], columns: Sequence[Column]) -> Mapping[str, str]:
    """A delete carries no values, so it answers only to rules on key and sequence columns."""
    carried = {key.lower() for key in spec.keys}
    for part in spec.sequence_by:
        carried |= {part.lower(), *names_in(part)}
    value_columns = by_name(columns).keys() - carried
    return {rule.name: IS_DELETE for rule in rules if names_in(rule.condition) & value_columns}


def all_events(
    shape: EventShape, batch: str, in_batch: Sequence[Column], journal: str, in_journal: Sequence[Column]
) -> str:
    """The batch, and every earlier event of the keys that it touches."""

    def aligned(present: Sequence[Column]) -> str:
        known = by_name(present)
        items = [c.sql if c.name.lower() in known else f"NULL AS {c.sql}" for c in shape.columns]
        return ", ".join((*items, SEQUENCE, IS_DELETE))

    return (
        f"SELECT {aligned(in_batch)} FROM ({batch})\nUNION ALL\n"
        f"SELECT {aligned(in_journal)} FROM {journal} AS journal "
        f"LEFT SEMI JOIN ({batch}) AS batch ON {same_values(shape.spec.keys, 'journal', 'batch')}"
    )


def comparable(column: Column, qualifier: str = "") -> str:
    """The column, or its text where Spark can neither sort nor compare its type."""
    name = f"{qualifier}.{column.sql}" if qualifier else column.sql
    return name if column.comparable else f"CAST({name} AS string)"
