"""The keys that a change touches, and the stored rows that have them."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.bounds import Bounds, is_none_within
from dbt.adapters.lakeflow.ivm.plan import Changes, Reads
from dbt.adapters.lakeflow.sql.names import Column


def key_names(count: int) -> list[str]:
    return [f"__lakeflow_key_{number}" for number in range(count)]


@dataclass(frozen=True)
class TouchedKeys:
    # Of the keys, among the columns of `changes`.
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

    def merge_conditions(self, keys: Sequence[Column]) -> list[str]:
        """Return the ranges as conditions on `target`."""
        bounded = ((self.bounds[name], key) for name, key in zip(self.names, keys, strict=True) if name in self.bounds)
        return [test for bounds, key in bounded for test in bounds.merge_conditions(f"target.{key.sql}")]

    def are_new(self, reads: Reads, stored: str, values: Sequence[str]) -> bool:
        """Return whether no stored row is within the keys' ranges."""
        ranges = " AND ".join(self.ranges(values))
        if reads.probe is None or not (ranges and self.changes.only_inserts):
            return False
        return is_none_within(reads.probe, stored, ranges)

    def among(self, rows: str, values: Sequence[str]) -> str:
        return f"SELECT * FROM ({rows}) AS stored WHERE {' AND '.join([*self.ranges(values), self.includes(values)])}"
