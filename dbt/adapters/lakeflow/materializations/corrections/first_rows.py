"""Tell which of a key's rows had arrived first, when input is read again and its order is no longer known.

It is the row that the table has. If that is gone, it is the row that a correction has put in its place, or else, as
after an edit, the one that shares most values with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.config.rules import Key
from dbt.adapters.lakeflow.expectations.evaluation import DUPLICATE, breaks
from dbt.adapters.lakeflow.expectations.held_keys import deduplication_key
from dbt.adapters.lakeflow.expectations.keys import in_scope, key_names, keys_of
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import any_holds, literal
from dbt.adapters.lakeflow.sql.row_hashes import has_values_among, hashed, row_hash

_VALUES = "__lakeflow_values"


def competed_keys(holdings: Holdings) -> list[tuple[Key, str | None]]:
    """Return each key that leaves rows out, with its `where`."""
    model = holdings.context.model
    keys = [(rule.key, rule.where) for rule in model.rules if rule.key and rule.removes_rows]
    first = deduplication_key(model, holdings.columns)
    return [(first, None), *keys] if first else keys


@dataclass(frozen=True)
class FirstRows:
    holdings: Holdings
    # A query for the table's rows that go, in the held columns.
    stored: str
    # Queries in the same columns, for the rows that corrections of the input have brought.
    corrected: Sequence[str] = ()

    def likeness(self, present: Sequence[Column]) -> str:
        """Return SQL for how like the stored row of its key a row with these columns is. It is 0 if there is none."""
        columns, top = self.holdings.columns, self._above_all_shares
        steady = self.holdings.steady_columns or columns
        corrections = [f"if({has_values_among(rows, steady, present)}, {top}, 0)" for rows in self.corrected]
        shares = [self._values_shared(key, where, present) for key, where in competed_keys(self.holdings)]
        is_stored, highest = has_values_among(self.stored, columns, present), top * (len(corrections) + 1)
        return f"if({is_stored}, {highest}, {' + '.join(('0', *corrections, *shares))})"

    def count_undecided(self, evaluated: str) -> int:
        """Count the keys whose stored row is equally like several of these rows, which have their actions."""
        holdings, present = self.holdings, self.holdings.incoming_columns
        lost = [breaks(rule) for rule in holdings.context.model.rules if rule.key and rule.removes_rows]
        competed = any_holds([f"{ACTION} IN ({literal(KEPT)}, {literal(DUPLICATE)})", *lost])
        counts = [0]
        for key, where in competed_keys(holdings):
            names = ", ".join(key_names(key))
            items = ", ".join((*key.parts, self.likeness(present), self._values(present)))
            rows = f"SELECT {items} FROM ({evaluated}) WHERE {competed} AND {in_scope(key, where)}"
            ranked = f"""SELECT likeness, count(DISTINCT own) AS rows,
              rank() OVER (PARTITION BY {names} ORDER BY likeness DESC) AS place
            FROM ({rows}) AS rows({names}, likeness, own) GROUP BY {names}, likeness"""
            is_tied = f"place = 1 AND rows > 1 AND likeness > 0 AND likeness < {self._above_all_shares}"
            counts.append(holdings.context.spark.count(f"SELECT 1 FROM ({ranked}) WHERE {is_tied}"))
        return max(counts)

    def count_missing(self, rows: str) -> int:
        """Count the stored rows whose values none of these rows of their key has. Those are in the held columns."""
        counts = [0]
        for key, where in competed_keys(self.holdings):
            tests = [f"stored.{name} <=> fresh.{name}" for name in key_names(key)]
            tests.append(f"size(array_except(stored.{_VALUES}, fresh.{_VALUES})) = 0")
            stored, fresh = self._keyed(self.stored, key, where), self._keyed(rows, key, None)
            missing = f"SELECT 1 FROM ({stored}) AS stored LEFT ANTI JOIN ({fresh}) AS fresh ON {' AND '.join(tests)}"
            counts.append(self.holdings.context.spark.count(missing))
        return max(counts)

    @property
    def _above_all_shares(self) -> int:
        """A likeness that no count of shared values reaches."""
        return len(self.holdings.columns) * len(competed_keys(self.holdings)) + 1

    def _values_shared(self, key: Key, where: str | None, present: Sequence[Column]) -> str:
        """Return SQL for the number of values that a row shares with the stored row of one key."""
        same = " AND ".join(f"{name} <=> ({part})" for name, part in zip(key_names(key), key.parts, strict=True))
        stored = f"SELECT flatten(collect_list({_VALUES})) FROM ({self._keyed(self.stored, key, where)}) WHERE {same}"
        return f"greatest(size(array_intersect(({stored}), {self._values(present)})), 0)"

    def _keyed(self, rows: str, key: Key, where: str | None) -> str:
        return keys_of(rows, key, where, [f"{self._values(self.holdings.columns)} AS {_VALUES}"])

    def _values(self, present: Sequence[Column]) -> str:
        """Return SQL for a hash of each value with its column. NULL is none, as old rows have it in new columns."""
        hashes = [
            f"if({column.sql} IS NULL, NULL, xxhash64({place}, {row_hash(hashed([column]), present)}))"
            for place, column in enumerate(self.holdings.steady_columns or self.holdings.columns)
            if column.name.lower() in by_name(present)
        ]
        return f"array_except(array({', '.join(hashes)}), array(bigint(NULL)))"
