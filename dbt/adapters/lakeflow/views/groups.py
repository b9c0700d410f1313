"""A table with one row for each group, and the two ways to keep it fresh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.views.plan import WEIGHT, Reads, Write
from dbt.adapters.lakeflow.views.select import Select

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

    def write(self, reads: Reads, table: str, columns: Sequence[Column]) -> Write:
        if self.additive:
            return Write("group_aggregate", self._add_to_totals(reads, table, columns), self.source.joins)
        return Write("generic_aggregate", self._recompute_changed_groups(reads, table, columns), True)

    @property
    def _keys(self) -> list[int]:
        return [index for index, part in enumerate(self.parts) if isinstance(part, Key)]

    def _add_to_totals(self, reads: Reads, table: str, columns: Sequence[Column]) -> str:
        values, differences = [], []
        for index, part in enumerate(self.parts):
            name = part_name(index)
            if isinstance(part, Sum):
                # Negated, not multiplied: a product of decimals can lose scale.
                values.append(f"CAST({part.argument} AS {part.type}) AS {name}")
                differences.append(f"sum(if({WEIGHT} > 0, {name}, -{name})) AS {name}")
            elif isinstance(part, Count):
                values.append(f"({part.argument or 1}) IS NOT NULL AS {name}")
                differences.append(f"coalesce(sum(if({name}, {WEIGHT}, 0)), 0) AS {name}")
            else:
                values.append(f"{part.sql} AS {name}")
                differences.append(name)
        changes = replace(self.source, items=tuple(values)).changes(reads)
        keys = ", ".join(map(part_name, self._keys))
        source = f"SELECT {', '.join(differences)} FROM ({changes}) AS changed" + (f" GROUP BY {keys}" if keys else "")

        def merged(index: int) -> str:
            part, stored, added = (self.parts[index], f"target.{columns[index].sql}", f"source.{part_name(index)}")
            if not isinstance(part, Sum):
                return f"{stored} + {added}"
            total = f"CAST(coalesce({stored} + {added}, {stored}, {added}) AS {part.type})"
            return f"if({merged(self.parts.index(Count(part.argument)))} = 0, NULL, {total})"

        def inserted(index: int) -> str:
            part, added = self.parts[index], f"source.{part_name(index)}"
            if not isinstance(part, Sum):
                return added
            return f"if({inserted(self.parts.index(Count(part.argument)))} = 0, NULL, {added})"

        totals = [index for index in range(len(self.parts)) if index not in self._keys]
        rows = self.parts.index(Count())
        differs = " OR ".join(f"source.{part_name(index)} <> 0" for index in totals)
        return _merge(
            table,
            columns,
            source,
            self._keys,
            # An aggregate with no keys has its one row even when no input is left.
            gone=f"{merged(rows)} = 0" if self._keys else "false",
            differs=differs,
            updates={index: merged(index) for index in totals},
            arrives=f"{inserted(rows)} > 0",
            inserts=[inserted(index) for index in range(len(self.parts))],
        )

    def _recompute_changed_groups(self, reads: Reads, table: str, columns: Sequence[Column]) -> str:
        keys = {f"__lakeflow_key_{index}": index for index in self._keys}
        changes = replace(self.source, items=tuple(f"{self.parts[i].sql} AS {k}" for k, i in keys.items())).changes(
            reads
        )
        touched = f"(SELECT DISTINCT {', '.join(keys)} FROM ({changes}) AS changed) AS __lakeflow_touched"
        in_touched = " AND ".join(f"{key} <=> ({self.parts[index].sql})" for key, index in keys.items())
        filters = (*self.source.filters, f"EXISTS (SELECT 1 FROM {touched} WHERE {in_touched})")
        fresh = replace(self, source=replace(self.source, filters=filters)).rows(reads)

        names = [part_name(index) for index in range(len(self.parts))]
        key_of = {index: key for key, index in keys.items()}
        items = ", ".join(f"{key_of.get(index, name)} AS {name}" for index, name in enumerate(names))
        source = f"""SELECT {items}, fresh.present IS NULL AS {_GONE}
FROM {touched}
LEFT JOIN (SELECT *, true AS present FROM ({fresh}) AS recomputed) AS fresh
ON {" AND ".join(f"{key} <=> {part_name(index)}" for key, index in keys.items())}"""
        values = [index for index in range(len(self.parts)) if index not in self._keys]
        same = [f"target.{columns[i].sql} <=> source.{names[i]}" if columns[i].comparable else "false" for i in values]
        return _merge(
            table,
            columns,
            source,
            self._keys,
            gone=f"source.{_GONE}",
            differs=f"NOT ({' AND '.join(same)})",
            updates={index: f"source.{names[index]}" for index in values},
            arrives=f"NOT source.{_GONE}",
            inserts=[f"source.{name}" for name in names],
        )


def part_name(index: int) -> str:
    return f"__lakeflow_part_{index}"


def _merge(
    table: str,
    columns: Sequence[Column],
    source: str,
    keys: Sequence[int],
    *,
    gone: str,
    differs: str,
    updates: dict[int, str],
    arrives: str,
    inserts: Sequence[str],
) -> str:
    same_group = " AND ".join(f"target.{columns[index].sql} <=> source.{part_name(index)}" for index in keys)
    assignments = ", ".join(f"{columns[index].sql} = {value}" for index, value in updates.items())
    return f"""MERGE INTO {table} AS target
USING ({source}) AS source
ON {same_group or "true"}
WHEN MATCHED AND {gone} THEN DELETE
WHEN MATCHED AND ({differs}) THEN UPDATE SET {assignments}
WHEN NOT MATCHED AND {arrives} THEN INSERT ({identifiers(c.name for c in columns)}) VALUES ({", ".join(inserts)})"""
