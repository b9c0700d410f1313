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
from dbt.adapters.lakeflow.expectations.keys import in_scope, key_names
from dbt.adapters.lakeflow.materializations.corrections.holdings import Holdings
from dbt.adapters.lakeflow.sql.names import Column, by_name
from dbt.adapters.lakeflow.sql.quoting import any_holds, literal
from dbt.adapters.lakeflow.sql.row_hashes import hashed, row_hash

_VALUES = "__lakeflow_values"


def removing_keys(holdings: Holdings) -> list[tuple[Key, str | None]]:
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
        shared = ["0", *(f"if({_is_among(rows, steady, present)}, {top}, 0)" for rows in self.corrected)]
        for key, where in removing_keys(self.holdings):
            same = " AND ".join(f"{name} <=> ({part})" for name, part in zip(key_names(key), key.parts, strict=True))
            values = (
                f"SELECT flatten(collect_list({_VALUES})) FROM ({self._keyed(self.stored, key, where)}) WHERE {same}"
            )
            shared.append(f"greatest(size(array_intersect(({values}), {self._values(present)})), 0)")
        return (
            f"if({_is_among(self.stored, columns, present)}, {top * (len(self.corrected) + 1)}, {' + '.join(shared)})"
        )

    def count_undecided(self, evaluated: str) -> int:
        """Count the keys whose stored row is equally like several of these rows, which have their actions."""
        holdings, present = self.holdings, self.holdings.incoming_columns
        lost = [breaks(rule) for rule in holdings.context.model.rules if rule.key and rule.removes_rows]
        competed = any_holds([f"{ACTION} IN ({literal(KEPT)}, {literal(DUPLICATE)})", *lost])
        counts = [0]
        for key, where in removing_keys(holdings):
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
        for key, where in removing_keys(self.holdings):
            tests = [f"stored.{name} <=> fresh.{name}" for name in key_names(key)]
            tests.append(f"size(array_except(stored.{_VALUES}, fresh.{_VALUES})) = 0")
            stored, fresh = self._keyed(self.stored, key, where), self._keyed(rows, key, None)
            missing = f"SELECT 1 FROM ({stored}) AS stored LEFT ANTI JOIN ({fresh}) AS fresh ON {' AND '.join(tests)}"
            counts.append(self.holdings.context.spark.count(missing))
        return max(counts)

    @property
    def _above_all_shares(self) -> int:
        """A likeness that no count of shared values reaches."""
        return len(self.holdings.columns) * len(removing_keys(self.holdings)) + 1

    def _keyed(self, rows: str, key: Key, where: str | None) -> str:
        items = ", ".join(f"{part} AS {name}" for part, name in zip(key.parts, key_names(key), strict=True))
        values = self._values(self.holdings.columns)
        return f"SELECT {items}, {values} AS {_VALUES} FROM ({rows}) WHERE {in_scope(key, where)}"

    def _values(self, present: Sequence[Column]) -> str:
        """Return SQL for a hash of each value with its column. NULL is none, as old rows have it in new columns."""
        hashes = [
            f"if({column.sql} IS NULL, NULL, xxhash64({place}, {row_hash(hashed([column]), present)}))"
            for place, column in enumerate(self.holdings.steady_columns or self.holdings.columns)
            if column.name.lower() in by_name(present)
        ]
        return f"array_except(array({', '.join(hashes)}), array(bigint(NULL)))"


def _is_among(rows: str, columns: Sequence[Column], present: Sequence[Column]) -> str:
    """Return a condition that one of these rows has the same values in the columns."""
    hashes = f"SELECT {row_hash(hashed(columns), columns)} AS __lakeflow_held FROM ({rows})"
    return f"EXISTS (SELECT 1 FROM ({hashes}) WHERE __lakeflow_held = {row_hash(hashed(columns), present)})"
