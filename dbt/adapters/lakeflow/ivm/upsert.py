"""A change to a table that has one row for each key, and the two ways to write it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.ivm.plan import WEIGHT
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers

_PRESENT = "__lakeflow_present"


@dataclass(frozen=True)
class Upsert:
    """A change by key. Conditions and values are SQL over `target`, a stored row, and `source`, its key's change."""

    source: str
    same_key: str
    gone: str
    differs: str
    # By column, for a key that is stored.
    updates: Mapping[str, str]
    arrives: str
    # For every column in order, for a key that is not.
    inserts: Mapping[str, str]

    @property
    def as_inserted(self) -> str:
        """A query for the row that each key would get if it were new."""
        return f"SELECT {', '.join(self.inserts.values())} FROM ({self.source}) AS source"

    def merge_into(self, table: str, within: Sequence[str]) -> str:
        """Return the MERGE. `within` has conditions on `target` by which Delta can skip files."""
        assignments = ", ".join(f"{identifier(name)} = {value}" for name, value in self.updates.items())
        return f"""MERGE INTO {table} AS target
USING ({self.source}) AS source
ON {" AND ".join([*within, self.same_key])}
WHEN MATCHED AND {self.gone} THEN DELETE
WHEN MATCHED AND ({self.differs}) THEN UPDATE SET {assignments}
WHEN NOT MATCHED AND {self.arrives}
THEN INSERT ({identifiers(self.inserts)}) VALUES ({", ".join(self.inserts.values())})"""

    def applied_to(self, rows: str) -> str:
        """Return the old and new rows in one query, weighted 0 if they stay, -1 if they go and 1 if they come."""
        values = ",\n  ".join(
            f"CASE WHEN {WEIGHT} <= 0 THEN target.{identifier(name)} WHEN target.{_PRESENT} IS NULL THEN {inserted} "
            f"ELSE {self.updates.get(name, inserted)} END AS {identifier(name)}"
            for name, inserted in self.inserts.items()
        )
        return f"""SELECT {values}, {WEIGHT}
FROM (SELECT *, true AS {_PRESENT} FROM ({rows}) AS stored) AS target
FULL JOIN (SELECT *, true AS {_PRESENT} FROM ({self.source}) AS changed) AS source ON {self.same_key}
LATERAL VIEW explode(CASE
  WHEN source.{_PRESENT} IS NULL THEN array(0)
  WHEN target.{_PRESENT} IS NULL THEN if({self.arrives}, array(1), NULL)
  WHEN {self.gone} THEN array(-1)
  WHEN {self.differs} THEN array(-1, 1)
  ELSE array(0) END) weights AS {WEIGHT}"""
