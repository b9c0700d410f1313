"""A block that treats each key's rows on their own, so that only the keys that a change touches are recomputed.

The touched keys are those of the changed input rows. The block runs again on the new rows of those keys, and the result
replaces their stored rows. Rows that come out the same do not count as changed. Windows, LIMIT and aggregates that have
no running totals are all maintained in this way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.bounds import find_bounds
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Reads, Step, part_name, part_names, union_all
from dbt.adapters.lakeflow.ivm.rows import count_replacement, merge_counted, weigh_counted
from dbt.adapters.lakeflow.ivm.touched import TouchedKeys, key_names
from dbt.adapters.lakeflow.sql.names import Column, TableName


@dataclass(frozen=True)
class Partitions:
    """A stored block that is recomputed key by key."""

    block: Select
    types: tuple[str, ...]
    # SQL over the block's inputs, and the column that holds its value. With no keys, all rows are one partition.
    keys: tuple[tuple[str, int], ...]
    technique: str
    description: str
    # The SELECT whose change gives the touched keys, if not the block itself.
    watched: Select | None = None
    # An alias and a PIVOT clause, which make the stored rows from the block's.
    pivot: str = ""

    @property
    def tables(self) -> frozenset[TableName]:
        return self.block.tables

    @property
    def width(self) -> int:
        return len(self.types)

    def rows(self, reads: Reads) -> str:
        rows = self.block.rows(reads)
        rows = f"SELECT * FROM ({rows}) {self.pivot}" if self.pivot else rows
        return f"SELECT * FROM ({rows}) AS kept({', '.join(part_names(self.width))})"

    def refreshed(self, reads: Reads, stored: str) -> Step:
        touched = self._touched(reads)
        others = f"SELECT *, 0 AS {WEIGHT} FROM ({stored}) AS stored WHERE NOT {touched.includes(self._key_parts)}"
        return Step(union_all([self._weighed(reads, stored, touched), others]), self.technique, touched.changes)

    def patched(self, reads: Reads, stored: str) -> Step | None:
        touched = self._touched(reads)
        if not (self.keys and touched.changes.small):
            return None
        return Step(self._weighed(reads, stored, touched), self.technique, touched.changes, keys=self._key_parts)

    def merged(
        self,
        reads: Reads,
        table: str,
        stored: str,
        columns: Sequence[Column],
        keys: Sequence[Column],
        finish: Callable[[str], str],
    ) -> Step:
        """Return the write to a view's own table, which has the keys. `finish` makes its rows from the block's."""
        touched, shown = self._touched(reads), [key.sql for key in keys]
        fresh = finish(self._fresh(reads, touched))
        if touched.are_new(reads, stored, shown):
            return Step(f"INSERT INTO {table}\n{fresh}", self.technique, touched.changes, arriving=fresh)
        counted = count_replacement(touched.among(stored, shown), fresh, columns)
        within = touched.merge_conditions(keys)
        return Step(merge_counted(counted, table, columns, within), self.technique, touched.changes, arriving=fresh)

    @property
    def _key_parts(self) -> tuple[str, ...]:
        return tuple(part_name(index) for _, index in self.keys)

    def _weighed(self, reads: Reads, stored: str, touched: TouchedKeys) -> str:
        """Return the old and new rows of the touched keys."""
        columns = list(map(Column, part_names(self.width), self.types))
        counted = count_replacement(touched.among(stored, self._key_parts), self._fresh(reads, touched), columns)
        return weigh_counted(counted, columns)

    def _touched(self, reads: Reads) -> TouchedKeys:
        if not self.keys:
            return TouchedKeys((), Changes(""), {})
        names = key_names(len(self.keys))
        items = (f"{sql} AS {name}" for (sql, _), name in zip(self.keys, names, strict=True))
        changes = (self.watched or self.block).selecting(*items).changes(reads)
        assert changes is not None
        return TouchedKeys(names, replace(changes, tiny=False), find_bounds(reads, changes, names, self.tables))

    def _fresh(self, reads: Reads, touched: TouchedKeys) -> str:
        keys = [sql for sql, _ in self.keys]
        return replace(self, block=self.block.where(*touched.ranges(keys), touched.includes(keys))).rows(reads)
