"""A table with one row for each group, and the two ways to keep it fresh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.views.plan import WEIGHT, Reads, reads_little
from dbt.adapters.lakeflow.views.select import Select
from dbt.adapters.lakeflow.views.upsert import Upsert

_GONE = "__lakeflow_gone"


@dataclass(frozen=True)
class Key:
    sql: str


@dataclass(frozen=True)
class Count:
    """Counts rows, or those where `argument` is not NULL."""

    argument: str | None = None

    @property
    def sql(self) -> str:
        return f"count({self.argument or '*'})"


@dataclass(frozen=True)
class Sum:
    """An exact sum, from which values can be subtracted."""

    argument: str
    type: str

    @property
    def sql(self) -> str:
        return f"sum({self.argument})"


@dataclass(frozen=True)
class Opaque:
    """Any other aggregate. It can only be computed from all the rows of its group."""

    sql: str


Part = Key | Count | Sum | Opaque


@dataclass(frozen=True)
class Groups:
    # The FROM and WHERE clauses.
    source: Select
    # The table's columns, in order. Each key is among them.
    parts: tuple[Part, ...]

    @property
    def tables(self) -> frozenset[TableName]:
        return self.source.tables

    @property
    def additive(self) -> bool:
        return not any(isinstance(part, Opaque) for part in self.parts)

    def rows(self, reads: Reads) -> str:
        items = tuple(f"{part.sql} AS {part_name(index)}" for index, part in enumerate(self.parts))
        ordinals = ", ".join(str(index + 1) for index in self._keys)
        return replace(self.source, items=items).rows(reads) + (f"\nGROUP BY {ordinals}" if ordinals else "")

    def reads_little(self, reads: Reads) -> bool:
        return self.additive and reads_little(self.source, reads)

    def upsert(self, reads: Reads, columns: Sequence[str]) -> Upsert:
        """`columns` are the stored table's names for the parts."""
        return self._add_to_totals(reads, columns) if self.additive else self._recompute_changed_groups(reads, columns)

    @property
    def _keys(self) -> list[int]:
        return [index for index, part in enumerate(self.parts) if isinstance(part, Key)]

    @property
    def _aggregates(self) -> list[int]:
        return [index for index, part in enumerate(self.parts) if not isinstance(part, Key)]

    def _same_key(self, columns: Sequence[str]) -> str:
        return " AND ".join(f"{_stored(columns, index)} <=> {_changed(index)}" for index in self._keys) or "true"

    def _differences(self, reads: Reads) -> str:
        """What each touched group's totals gain or lose."""
        values, differences = [], []
        for index, part in enumerate(self.parts):
            name = part_name(index)
            if isinstance(part, Sum):
                # Negated, not multiplied: a product of decimals can lose scale.
                values.append(f"CAST({part.argument} AS {part.type}) AS {name}")
                differences.append(f"CAST(sum(if({WEIGHT} > 0, {name}, -{name})) AS {part.type}) AS {name}")
            elif isinstance(part, Count):
                values.append(f"({part.argument or 1}) IS NOT NULL AS {name}")
                differences.append(f"coalesce(sum(if({name}, {WEIGHT}, 0)), 0) AS {name}")
            else:
                values.append(f"{part.sql} AS {name}")
                differences.append(name)
        changes = replace(self.source, items=tuple(values)).changes(reads)
        grouping = f" GROUP BY {', '.join(map(part_name, self._keys))}" if self._keys else ""
        return f"SELECT {', '.join(differences)} FROM ({changes}) AS changed{grouping}"

    def _add_to_totals(self, reads: Reads, columns: Sequence[str]) -> Upsert:
        def total(index: int, is_stored: bool) -> str:
            part, stored, added = self.parts[index], _stored(columns, index), _changed(index)
            if not isinstance(part, Sum):
                return f"{stored} + {added}" if is_stored else added
            value = f"coalesce({stored} + {added}, {stored}, {added})" if is_stored else added
            values_left = total(self.parts.index(Count(part.argument)), is_stored)
            return f"if({values_left} = 0, NULL, CAST({value} AS {part.type}))"

        rows = self.parts.index(Count())
        return Upsert(
            source=self._differences(reads),
            same_key=self._same_key(columns),
            # An aggregate with no keys has its one row even when no input is left.
            gone=f"{total(rows, True)} = 0" if self._keys else "false",
            differs=" OR ".join(f"{_changed(index)} <> 0" for index in self._aggregates),
            updates={columns[index]: total(index, True) for index in self._aggregates},
            arrives=f"{total(rows, False)} > 0",
            inserts={name: total(index, False) for index, name in enumerate(columns)},
        )

    def _recompute_changed_groups(self, reads: Reads, columns: Sequence[str]) -> Upsert:
        keys = {index: f"__lakeflow_key_{index}" for index in self._keys}
        selected = tuple(f"{self.parts[index].sql} AS {key}" for index, key in keys.items())
        changes = replace(self.source, items=selected).changes(reads)
        touched = f"(SELECT DISTINCT {', '.join(keys.values())} FROM ({changes}) AS changed) AS __lakeflow_touched"
        in_touched = " AND ".join(f"{key} <=> ({self.parts[index].sql})" for index, key in keys.items())
        filters = (*self.source.filters, f"EXISTS (SELECT 1 FROM {touched} WHERE {in_touched})")
        fresh = replace(self, source=replace(self.source, filters=filters)).rows(reads)

        items = [f"{keys.get(index, part_name(index))} AS {part_name(index)}" for index in range(len(self.parts))]
        source = f"""SELECT {", ".join(items)}, fresh.present IS NULL AS {_GONE}
FROM {touched}
LEFT JOIN (SELECT *, true AS present FROM ({fresh}) AS recomputed) AS fresh
ON {" AND ".join(f"{key} <=> {part_name(index)}" for index, key in keys.items())}"""
        same = " AND ".join(f"{_stored(columns, index)} <=> {_changed(index)}" for index in self._aggregates)
        return Upsert(
            source=source,
            same_key=self._same_key(columns),
            gone=f"source.{_GONE}",
            differs=f"NOT ({same})",
            updates={columns[index]: _changed(index) for index in self._aggregates},
            arrives=f"NOT source.{_GONE}",
            inserts={name: _changed(index) for index, name in enumerate(columns)},
        )


def part_name(index: int) -> str:
    return f"__lakeflow_part_{index}"


def _stored(columns: Sequence[str], index: int) -> str:
    return f"target.{identifier(columns[index])}"


def _changed(index: int) -> str:
    return f"source.{part_name(index)}"
