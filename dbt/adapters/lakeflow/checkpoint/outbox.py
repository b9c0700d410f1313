"""The outbox: rows that are stored before a commit, so that a side table can get them after it."""

from dataclasses import dataclass
from typing import Any

from dbt.adapters.lakeflow.checkpoint.serialization import Serializable
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, literal, rows_from_json
from dbt.adapters.lakeflow.wording import TextEnum

# The column that says what happens to a row: the `on_violation` of a rule, or KEPT.
ACTION = "__lakeflow_route"
KEPT = "kept"


class Content(TextEnum):
    # To append.
    ROWS = "rows"
    # Of a view's quarantine, as rows with weights.
    CHANGE = "change"
    # Of a replay, for each row of a quarantine.
    RESULTS = "results"


@dataclass(frozen=True)
class Outbox(Serializable):
    """Rows for a side table: those of `table` (with this `action`, if any), or else `rows`, typed by `fields`."""

    count: int
    table: tuple[str, ...] | None = None
    action: str | None = None
    omit: tuple[str, ...] = ()
    rows: list[dict[str, Any]] | None = None
    fields: str | None = None
    # In place of all but `omit`: columns of `table`, each with its name in the side table.
    columns: list[tuple[str, str]] | None = None
    content: Content = Content.ROWS

    @property
    def query(self) -> str:
        if self.table is None:
            return rows_from_json(self.rows or [], self.fields or "")
        named = ", ".join(f"{identifier(stored)} AS {identifier(name)}" for stored, name in self.columns or ())
        items = named or f"* EXCEPT ({identifiers(dict.fromkeys((ACTION, *self.omit)))})"
        condition = f" WHERE {ACTION} = {literal(self.action)}" if self.action else ""
        return f"SELECT {items} FROM {TableName(self.table).sql}{condition}"
