"""A block that treats each key's rows on their own, so that only the keys that a change touches are recomputed.

The touched keys are those of the changed input rows. The block runs again on the new rows of those keys, and the result
replaces their stored rows. Rows that come out the same do not count as changed. Windows, LIMIT and aggregates that have
no running totals are all maintained in this way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.bounds import Bounds, find_bounds, is_none_within
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes, Reads, Step, part_name, part_names, union_all
from dbt.adapters.lakeflow.ivm.rows import count_replacement, merge_counted, weigh_counted
from dbt.adapters.lakeflow.sql.names import Column, TableName


@dataclass(frozen=True)
class _Touched:
    """The keys that a change touches."""

    names: Sequence[str]
    changes: Changes
    bounds: dict[str, Bounds]

    def includes(self, values: Sequence[str]) -> str:
        if not self.names:
            return "true"
        hint = "/*+ BROADCAST(__lakeflow_touched) */ " if self.changes.broadcastable else ""
        keys = f"(SELECT DISTINCT {', '.join(self.names)} FROM ({self.changes.sql}) AS changed) AS __lakeflow_touched"
        same = " AND ".join(f"{name} <=> ({value})" for name, value in zip(self.names, values, strict=True))
        return f"EXISTS (SELECT {hint}1 FROM {keys} WHERE {same})"

    def ranges(self, values: Sequence[str]) -> list[str]:
        pairs = zip(self.names, values, strict=True)
        return [self.bounds[name].contains(value) for name, value in pairs if name in self.bounds]

    def are_new(self, reads: Reads, stored: str, values: Sequence[str]) -> bool:
        """Return whether no stored row is within the keys' ranges."""
        ranges = " AND ".join(self.ranges(values))
        if reads.probe is None or not (ranges and self.changes.only_inserts):
            return False
        return is_none_within(reads.probe, stored, ranges)

    def among(self, rows: str, values: Sequence[str]) -> str:
        return f"SELECT * FROM ({rows}) AS stored WHERE {' AND '.join([*self.ranges(values), self.includes(values)])}"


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
        touched, keys = self._touched(reads), [part_name(index) for _, index in self.keys]
        columns = list(map(Column, part_names(self.width), self.types))
        counted = count_replacement(touched.among(stored, keys), self._fresh(reads, touched), columns)
        others = f"SELECT *, 0 AS {WEIGHT} FROM ({stored}) AS stored WHERE NOT {touched.includes(keys)}"
        return Step(union_all([weigh_counted(counted, columns), others]), self.technique, touched.changes)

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
            return Step(f"INSERT INTO {table}\n{fresh}", self.technique, touched.changes)
        counted = count_replacement(touched.among(stored, shown), fresh, columns)
        within = touched.ranges([f"target.{key.sql}" for key in keys])
        return Step(merge_counted(counted, table, columns, within), self.technique, touched.changes)

    def _touched(self, reads: Reads) -> _Touched:
        if not self.keys:
            return _Touched((), Changes(""), {})
        names = [f"__lakeflow_key_{number}" for number in range(len(self.keys))]
        items = (f"{sql} AS {name}" for (sql, _), name in zip(self.keys, names, strict=True))
        changes = (self.watched or self.block).selecting(*items).changes(reads)
        assert changes is not None
        return _Touched(names, replace(changes, tiny=False), find_bounds(reads, changes, names, self.tables))

    def _fresh(self, reads: Reads, touched: _Touched) -> str:
        keys = [sql for sql, _ in self.keys]
        return replace(self, block=self.block.where(*touched.ranges(keys), touched.includes(keys))).rows(reads)
