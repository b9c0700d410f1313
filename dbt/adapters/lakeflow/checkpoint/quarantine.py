"""Apply a change to a quarantine, whose rows carry stamps that the change does not know."""

from collections.abc import Collection, Sequence

from dbt.adapters.lakeflow.ivm.identity import identity, same_rows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT, Changes
from dbt.adapters.lakeflow.ivm.rows import write_rows
from dbt.adapters.lakeflow.sql.names import Column, with_file_metadata
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers

ROW_ID = "__lakeflow_row"
MOVED = "__lakeflow_moved"
_RANK = "__lakeflow_rank"


def apply_change(change: str, table: str, columns: Sequence[Column], stamps: Collection[str]) -> str:
    """`change` has the table's columns and a net WEIGHT. Of equal rows, those that came last go first."""
    values, listed = [c for c in columns if c.name not in stamps], identifiers(c.name for c in columns)
    order = ", ".join(f"held.{identifier(name)} DESC" for name in stamps)
    copies = f"PARTITION BY {', '.join(identity(column, 'held') for column in values)} ORDER BY {order}"
    stamped = f"""SELECT {listed}, {WEIGHT} FROM ({change}) WHERE {WEIGHT} > 0
UNION ALL
SELECT {listed}, -1 FROM (
  SELECT held.*, gone.{WEIGHT}, row_number() OVER ({copies}) AS {_RANK}
  FROM {table} AS held JOIN ({change}) AS gone ON gone.{WEIGHT} < 0 AND {same_rows(values, "held", "gone")}
) WHERE {_RANK} <= -{WEIGHT}"""
    return _write(stamped, table, columns)


def apply_verdicts(verdicts: str, table: str, columns: Sequence[Column], relabelled: str) -> str:
    """`verdicts` has ROW_ID, MOVED and a new value for the column `relabelled`.

    Rows are found by their ids, as users may have edited them since. MERGE cannot match on those itself.
    """
    label = f"if({WEIGHT} > 0, verdict.{identifier(relabelled)}, held.{identifier(relabelled)})"
    items = (label if column.name == relabelled else f"held.{column.sql}" for column in columns)
    change = f"""SELECT {", ".join(items)}, {WEIGHT}
FROM ({with_row_ids(table, columns)}) AS held JOIN ({verdicts}) AS verdict ON held.{ROW_ID} = verdict.{ROW_ID}
LATERAL VIEW explode(if(verdict.{MOVED}, array(-1), array(-1, 1))) AS {WEIGHT}"""
    return _write(change, table, columns)


def with_row_ids(table: str, columns: Sequence[Column]) -> str:
    rows, file = with_file_metadata(table, columns)
    return f"SELECT *, {file}.row_id AS {ROW_ID} FROM {rows}"


def _write(change: str, table: str, columns: Sequence[Column]) -> str:
    return write_rows(Changes(change), table, f"SELECT * FROM {table}", columns).sql
