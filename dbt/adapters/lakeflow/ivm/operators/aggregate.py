"""A table with one row for each group. A change is added to its totals, or else the touched groups are recomputed.

For a group with stored totals T, whose changed rows have the values v and the weights w:

    count       T + sum(w)
    sum         T + sum(w * v), or NULL when no value is left
    min, max    least or greatest of T and the new values

A group whose row count falls to 0 is deleted. The touched groups are recomputed if there is any other aggregate, or a
min or max and the change removes rows. Without keys, a min or max is kept if no removed value reaches it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.bounds import bounds_of_change
from dbt.adapters.lakeflow.ivm.operators.aggregate_columns import Count, Extreme, Key, Opaque, Part, Sum
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.operators.window import Partitions
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Reads, Step, part_name, part_names, reads_sources
from dbt.adapters.lakeflow.ivm.touched import TouchedKeys, key_names
from dbt.adapters.lakeflow.ivm.upsert import Upsert
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifier

_LOST = "_lost"


@dataclass(frozen=True)
class Groups:
    """A GROUP BY, stored with one row for each group."""

    # The FROM and WHERE clauses.
    source: Select
    # The table's columns, in order. Each key is among them.
    parts: tuple[Part, ...]
    # Of the parts; needed only if groups may be recomputed.
    types: tuple[str, ...] = ()
    # Whether one of the groups holds every row, as in a ROLLUP.
    has_grand_total: bool = False

    @property
    def tables(self) -> frozenset[TableName]:
        return self.source.tables

    @property
    def width(self) -> int:
        return len(self.parts)

    @property
    def keys(self) -> list[int]:
        return [index for index, part in enumerate(self.parts) if isinstance(part, Key)]

    def has(self, *kinds: type) -> bool:
        return any(isinstance(part, kinds) for part in self.parts)

    @property
    def description(self) -> str:
        if self.has(Opaque):
            return "recomputes the groups that changed" if self.keys else "aggregates the stage before it again"
        if self.has(Extreme):
            return "adds new rows to each group's totals and extremes, and recomputes a group that lost rows"
        return "adds the change to each group's totals"

    @property
    def block(self) -> Select:
        items = (f"{part.sql} AS {part_name(index)}" for index, part in enumerate(self.parts))
        ordinals = ", ".join(str(index + 1) for index in self.keys)
        return replace(self.source.selecting(*items), ending=ordinals and f"GROUP BY {ordinals}")

    def rows(self, reads: Reads) -> str:
        return self.block.rows(reads)

    def refreshed(self, reads: Reads, stored: str) -> Step:
        names = part_names(self.width)
        if differences := self._differences(reads, stored, names):
            return Step(self._upsert(differences, names).applied_to(stored), "group_aggregate", differences)
        return self._flag_if_sweeping(self._partitions.refreshed(reads, stored))

    def patched(self, reads: Reads, stored: str) -> Step | None:
        differences = self._differences(reads, stored, part_names(self.width)) if self.keys else None
        if differences is None:
            recompute = self._partitions.patched(reads, stored)
            return recompute and self._flag_if_sweeping(recompute)
        if not differences.small:
            return None
        kept, touched = self._with_keys(reads, differences)
        parts = tuple(map(part_name, self.keys))
        rows = self._upsert(kept, part_names(self.width)).applied_to(touched.among(stored, parts))
        return Step(rows, "group_aggregate", differences, keys=parts)

    def merged(self, reads: Reads, table: str, stored: str, columns: Sequence[Column], is_large: bool) -> Step:
        """Return the write to a view's own table, whose columns are the parts."""
        names, keys = [column.name for column in columns], [columns[index] for index in self.keys]
        if differences := self._differences(reads, stored, names):
            kept, within = differences, []
            if is_large and keys and differences.small:
                kept, touched = self._with_keys(reads, differences)
                within = touched.merge_conditions(keys)
            upsert = self._upsert(kept, names)
            return Step(upsert.merge_into(table, within), "group_aggregate", differences, arriving=upsert.as_inserted)
        return self._flag_if_sweeping(self._partitions.merged(reads, table, stored, columns, keys, lambda rows: rows))

    @property
    def _partitions(self) -> Partitions:
        keys = tuple((self.parts[index].sql, index) for index in self.keys)
        return Partitions(self.block, self.types, keys, "generic_aggregate", self.description)

    def _with_keys(self, reads: Reads, differences: Changes) -> tuple[Changes, TouchedKeys]:
        """Return the differences in a form that is cheap to read again, and their keys."""
        kept = differences if differences.tiny else replace(differences, sql=reads.keep(differences.sql))
        names = key_names(len(self.keys))
        items = ", ".join(f"{part_name(index)} AS {name}" for index, name in zip(self.keys, names, strict=True))
        keys = replace(kept, sql=f"SELECT {items} FROM ({kept.sql}) AS differences")
        return kept, TouchedKeys(names, keys, bounds_of_change(reads, keys, names))

    def _flag_if_sweeping(self, recompute: Step) -> Step:
        """Flag a recompute as sweeping if one group holds every row of the sources."""
        if (self.keys and not self.has_grand_total) or not reads_sources(self.tables):
            return recompute
        return replace(recompute, changes=Changes("", sweeping="an aggregate over all rows had to be recomputed"))

    def _differences(self, reads: Reads, stored: str, columns: Sequence[str]) -> Changes | None:
        """Return what each touched group gains or loses, or None if that does not determine its new values."""
        if self.has(Opaque):
            return None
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
            elif isinstance(part, Extreme):
                values.append(f"{part.argument} AS {name}")
                differences.append(f"{part.function}(if({WEIGHT} > 0, {name}, NULL)) AS {name}")
                differences.append(f"{part.function}(if({WEIGHT} < 0, {name}, NULL)) AS {name}{_LOST}")
            else:
                values.append(f"{part.sql} AS {name}")
                differences.append(name)
        changes = self.source.selecting(*values).changes(reads)
        assert changes is not None
        grouping = f" GROUP BY {', '.join(map(part_name, self.keys))}" if self.keys else ""
        changes = replace(changes, sql=f"SELECT {', '.join(differences)} FROM ({changes.sql}) AS changed{grouping}")
        safe = changes.only_inserts or not self.has(Extreme) or self._keeps_extremes(reads, changes, stored, columns)
        return changes if safe else None

    def _keeps_extremes(self, reads: Reads, differences: Changes, stored: str, columns: Sequence[str]) -> bool:
        """Return whether no removed value reaches a min or max.

        Spark is asked only if there are no keys, where a recompute reads everything.
        """
        if self.keys or reads.probe is None:
            return False
        reached = " OR ".join(
            f"{_changed(index)}{_LOST} {'<=' if part.function == 'min' else '>='} {self._total(columns, index, True)}"
            for index, part in enumerate(self.parts)
            if isinstance(part, Extreme)
        )
        both = f"({stored}) AS target CROSS JOIN ({differences.sql}) AS source"
        return not reads.probe.row(f"SELECT count(*) FROM {both} WHERE {reached}")[0]

    def _total(self, columns: Sequence[str], index: int, is_stored: bool) -> str:
        """Return SQL for a part's new value, in a group that is stored or in a new one."""
        part, stored, added = self.parts[index], _stored(columns, index), _changed(index)
        if isinstance(part, Extreme) and is_stored:
            return part.of(stored, added)
        if not isinstance(part, Sum):
            return f"{stored} + {added}" if is_stored else added
        value = f"CAST(coalesce({stored} + {added}, {stored}, {added}) AS {part.type})" if is_stored else added
        # Totals that only ever gain rows have no need of counts.
        if Count(part.argument) not in self.parts:
            return value
        return f"if({self._total(columns, self.parts.index(Count(part.argument)), is_stored)} = 0, NULL, {value})"

    def _upsert(self, differences: Changes, columns: Sequence[str]) -> Upsert:
        aggregates = [index for index in range(self.width) if index not in self.keys]
        differs = (f"NOT ({self._total(columns, index, True)} <=> {_stored(columns, index)})" for index in aggregates)
        rows = self.parts.index(Count()) if Count() in self.parts and self.keys else None
        return Upsert(
            source=differences.sql,
            same_key=" AND ".join(f"{_stored(columns, index)} <=> {_changed(index)}" for index in self.keys) or "true",
            # An aggregate with no keys has its one row even when no input is left.
            gone="false" if rows is None else f"{self._total(columns, rows, True)} = 0",
            differs=" OR ".join(differs),
            updates={columns[index]: self._total(columns, index, True) for index in aggregates},
            arrives="true" if rows is None else f"{self._total(columns, rows, False)} > 0",
            inserts={name: self._total(columns, index, False) for index, name in enumerate(columns)},
        )


def _stored(columns: Sequence[str], index: int) -> str:
    return f"target.{identifier(columns[index])}"


def _changed(index: int) -> str:
    return f"source.{part_name(index)}"
