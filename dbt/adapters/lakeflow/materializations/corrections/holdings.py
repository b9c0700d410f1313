"""The rows that a model holds of its input: those of its table, or the events of its journal, and of its quarantine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dbt.adapters.lakeflow.cdc.events import SEQUENCE
from dbt.adapters.lakeflow.cdc.retention import is_below
from dbt.adapters.lakeflow.checkpoint.quarantine import QUARANTINE_COLUMNS, ROW_ID, with_row_ids
from dbt.adapters.lakeflow.checkpoint.side_status import QUARANTINE
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.expectations.casts import typed
from dbt.adapters.lakeflow.expectations.evaluation import with_actions
from dbt.adapters.lakeflow.expectations.held_keys import deduplication_key
from dbt.adapters.lakeflow.expectations.keys import Keys, order_of
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.apply_changes.journal import Journal
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms, replace_forms
from dbt.adapters.lakeflow.sql.extensions.watermarks import without_watermark_aliases
from dbt.adapters.lakeflow.sql.names import Column, by_name, conformed_items
from dbt.adapters.lakeflow.sql.quoting import identifiers, subquery
from dbt.adapters.lakeflow.sql.row_hashes import hashed, row_hash
from dbt.adapters.lakeflow.sql.values import converted
from dbt.adapters.lakeflow.sql.volatility import volatile_columns
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.schema_evolution import CASTABLE, SchemaDiff

# Tells apart the rows of a quarantine that differ only in values which do not fit their columns.
RAW_HASH = "__lakeflow_raw_hash"


@dataclass(frozen=True)
class Holdings:
    context: Context
    # The model's query over the input of this update, and what that changes in the table's columns.
    rows: TypedRows
    diff: SchemaDiff
    # Of `apply_changes`, whose rows are then events.
    journal: Journal | None = None

    @classmethod
    def of(cls, context: Context, query: str) -> "Holdings":
        model = context.model
        if model.changes:
            return cls.of_journal(Journal.of(context, query))
        rows = TypedRows.of(context.spark, query, model.rules, model.declared_types)
        diff = SchemaDiff.of(context.stored_columns, rows.columns, CASTABLE if model.copy else ())
        return cls(context, rows, diff)

    @classmethod
    def of_journal(cls, journal: Journal) -> "Holdings":
        return cls(journal.new.context, journal.new.rows, journal.new.diff, journal)

    @property
    def noun(self) -> str:
        return "event" if self.journal else "row"

    @property
    def columns(self) -> list[Column]:
        """Those of a held row, once this update has been written."""
        return self.journal.new.journal_columns if self.journal else self.diff.columns

    @property
    def listed(self) -> str:
        return identifiers(column.name for column in self.columns)

    @cached_property
    def steady_columns(self) -> list[Column] | None:
        """Those in which the same input gives the same values again. None if it may even give other rows."""
        context = self.context
        sql = replace_forms(context.model.sql, dict.fromkeys(find_forms(context.model.sql), "SELECT 1"))
        names = volatile_columns(without_watermark_aliases(sql), context.spark.capabilities.builtin_functions)
        return None if names is None else [column for column in self.columns if column.name.lower() not in names]

    @cached_property
    def held(self) -> str:
        """A query for all of them, in `columns`. Those of the quarantine also have a ROW_ID and a RAW_HASH."""
        if self.journal:
            kept = self.shaped(self.journal.events(), self.columns)
        else:
            kept = self.shaped(f"SELECT * FROM {self.context.stored_version}", self.context.stored_columns)
        kept = f"SELECT *, CAST(NULL AS bigint) AS {ROW_ID}, CAST(NULL AS bigint) AS {RAW_HASH} FROM ({kept})"
        return f"{kept}\nUNION ALL\n{self._quarantined()}" if self._quarantine else kept

    def kept_among(self, held: str) -> str:
        """Return those of some held rows that are not in the quarantine."""
        return f"SELECT {self.listed} FROM ({held}) WHERE {ROW_ID} IS NULL"

    def quarantined_among(self, held: str) -> str | None:
        """Return the others, as the quarantine has them."""
        if self._quarantine is None:
            return None
        rows, ids = with_row_ids(*self._quarantine), f"SELECT {ROW_ID} FROM ({held})"
        return f"SELECT * EXCEPT ({ROW_ID}) FROM ({rows}) AS quarantined LEFT SEMI JOIN ({ids}) AS ids USING ({ROW_ID})"

    @property
    def incoming(self) -> str:
        """A query for the update's rows as its rules see them, which for events is with their sequence and kind."""
        return self.journal.new.query if self.journal else self.rows.query

    @property
    def incoming_columns(self) -> list[Column]:
        return [*self.journal.new.event_columns, *self.rows.columns] if self.journal else self.rows.columns

    def with_actions(self, incoming: str, keys: Keys | None = None) -> str:
        """Evaluate the rules. An event is late only if the journal has folded those around it."""
        if self.journal is None:
            model = self.context.model
            keys = keys or Keys(order_of(self.rows.columns), deduplicate_by=deduplication_key(model, self.rows.columns))
            return with_actions(incoming, model.rules, {}, keys=keys)
        new, folded = self.journal.new, self.journal.folded_below
        return with_actions(incoming, self.context.model.rules, new.exemptions, folded and is_below(new.shape, folded))

    def shaped(self, query: str, present: Sequence[Column] | None = None, more: Sequence[str] = ()) -> str:
        """Return a query's rows in `columns`, followed by `more` items. By default it has the `incoming_columns`."""
        found = [c for c in present or self.incoming_columns if c.name != SEQUENCE]
        # A journal keeps its sequence in a narrower type until the next write.
        items = [
            f"CAST({c.sql} AS {c.tree}) AS {c.sql}" if c.name == SEQUENCE else conformed_items([c], found)
            for c in self.columns
        ]
        return f"SELECT {', '.join((*items, *more))} FROM {subquery(query)}"

    @cached_property
    def _quarantine(self) -> tuple[str, list[Column]] | None:
        """The version of the quarantine that this update sees, and its columns."""
        spark, table = self.context.spark, self.context.side_table(QUARANTINE)
        if table is None:
            return None
        snapshot = f"{table.sql} VERSION AS OF {Table(spark, table).version()}"
        return snapshot, spark.columns_of(f"SELECT * FROM {snapshot}")

    def _quarantined(self) -> str:
        """Return the quarantine's rows as they would be held. A value that does not fit its column is NULL."""
        assert self._quarantine is not None
        spark, (snapshot, stored) = self.context.spark, self._quarantine
        own = [column for column in stored if column.name not in QUARANTINE_COLUMNS]
        absent = [column for column in self.rows.columns if column.name.lower() not in by_name(own)]
        items = [
            *(c.sql for c in own),
            *(c.null for c in absent),
            ROW_ID,
            f"{row_hash(hashed(own), own)} AS {RAW_HASH}",
        ]
        columns = [*own, *absent, Column(ROW_ID, "bigint"), Column(RAW_HASH, "bigint")]
        casts = [
            rule for rule in self.context.model.rules if rule.cast and rule.cast.column.lower() in by_name(columns)
        ]
        rows = typed(f"SELECT {', '.join(items)} FROM ({with_row_ids(snapshot, stored)})", columns, casts)
        rows = self.journal.new.events_of(rows) if self.journal else rows
        found = {name: column.tree for name, column in by_name(spark.columns_of(rows)).items()}
        values = ", ".join(converted(c.sql, found.get(c.name.lower()), c.tree) for c in self.columns)
        return f"SELECT {values}, {ROW_ID}, {RAW_HASH} FROM ({rows})"
