"""What change events and snapshots share: check a query of events against config and table, and merge its result."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.cdc.bloom_filter import BloomFilter, bits_query, bloom_filter_size
from dbt.adapters.lakeflow.cdc.events import (
    END_AT,
    EVENT_KIND,
    SEQUENCE,
    START_AT,
    TRUNCATE,
    EventShape,
    as_events,
    check_columns,
    exemptions,
    is_sequenced,
    sequence_of,
)
from dbt.adapters.lakeflow.cdc.scd import Versions, current_rows
from dbt.adapters.lakeflow.cdc.sequences import as_text, constant, leading_type, mixed_numerals_query, recast_text
from dbt.adapters.lakeflow.checkpoint.checkpoint import Cause
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.state import ChangesState, ModelState
from dbt.adapters.lakeflow.config.apply_changes import ChangesSpec
from dbt.adapters.lakeflow.delta.partitions import refuse_empty_partitions
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.expectations.checks import check_table
from dbt.adapters.lakeflow.expectations.enforcement import Evaluated, evaluate
from dbt.adapters.lakeflow.expectations.held_keys import stored_rows
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.materializations.corrections.erasures import without_erased
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, row_as_json, subquery
from dbt.adapters.lakeflow.sql.types import Type, grown, is_integer, is_number, leaves, parse_type
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.contract import check_contract, within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh, RowChanges
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff, type_change_error
from dbt.adapters.lakeflow.update.transaction import Transaction

# Delta skips whole files, so one that held all of a task's rows would hold closed versions too.
_FILES_OF_OPEN_VERSIONS = {"spark.sql.files.maxRecordsPerFile": "1000000"}


@dataclass(frozen=True)
class BatchStatistics:
    """What a batch of events holds. Sequence values are text, and None where there are no events."""

    count: int
    lowest: str | None
    # Of all events so far.
    highest: str | None
    # Whether they all come after the earlier ones.
    in_order: bool
    truncates: bool
    # Whether a key is NULL in all its columns, and in any.
    null_key: bool
    null_in_key: bool
    # Whether two of them may share a key and a sequence value.
    may_repeat: bool = True


@dataclass(frozen=True)
class VersionsToWrite:
    """The rows that a batch's keys must have, and what the model remembers once they are written."""

    versions: Versions
    statistics: BatchStatistics
    bloom_filter: BloomFilter | None
    state: ChangesState
    # Conditions on `target` that the stored rows among them all meet.
    within: Sequence[str] = ()


@dataclass(frozen=True)
class NewEvents:
    """A query of events that has been checked against the model's config and its table."""

    context: Context
    shape: EventShape
    rows: TypedRows
    sequence: str
    # Those of the user's columns that the table gets.
    stored: list[Column]
    diff: SchemaDiff
    # START_AT and END_AT, for type 2.
    interval: list[Column]
    state: ChangesState

    @classmethod
    def of(cls, context: Context, query: str, before: Sequence[Column], sequence: str | None = None) -> "NewEvents":
        """Check a query of events. `before` has the columns of earlier ones, and `sequence` replaces `sequence_by`."""
        spark, spec = context.spark, context.model.changes
        assert spec is not None
        rows = TypedRows.of(spark, query, context.model.rules)
        check_columns(spec, rows.columns)
        sequence = sequence or sequence_of(spec, rows.columns)
        column = _sequence_column(spark, spec, rows.query, sequence)
        state = (context.state and context.state.changes) or ChangesState(str(column.tree), spec.scd_type)
        if state.sequence_type != str(column.tree):
            state = _with_wider_sequence(spark, state, column.tree)
            sequence = f"CAST({sequence} AS {state.sequence_type})"
            column = _sequence_column(spark, spec, rows.query, sequence)

        stored = [each for each in rows.columns if spec.stores(each.name)]
        interval = [replace(column, name=name) for name in (START_AT, END_AT)] if spec.scd_type == 2 else []
        diff = SchemaDiff.of(context.stored_columns, stored + interval).checked(spark, context.model.table)
        _refuse_ambiguous_keys(spec, diff)
        shape = EventShape(spec, SchemaDiff.of(before, stored).types, column.tree)
        return cls(context, shape, rows, sequence, stored, diff, interval, state)

    @property
    def query(self) -> str:
        return self.events_of(self.rows.query)

    @property
    def exemptions(self) -> Mapping[str, str]:
        return exemptions(self.shape.spec, self.context.model.rules, self.rows.columns)

    def events_of(self, rows: str) -> str:
        """Return a query for these rows as events, with SEQUENCE and EVENT_KIND before their columns."""
        return as_events(rows, self.shape.spec, self.sequence)

    @property
    def columns(self) -> list[Column]:
        """Those that the update gives the table."""
        return self.stored + self.interval

    def check_contract(self) -> None:
        check_contract(self.context, self.columns, own=(START_AT, END_AT))

    @property
    def technique(self) -> str:
        return f"scd{self.shape.spec.scd_type}"

    def constant(self, text: str) -> str:
        return constant(text, self.shape.sequence)

    def shaped(self, rows: str) -> str:
        return self.shape.events(f"({rows})", self.stored)

    @property
    def event_columns(self) -> list[Column]:
        """SEQUENCE and EVENT_KIND."""
        return [Column.of(SEQUENCE, self.shape.sequence), Column(EVENT_KIND, "int")]

    @property
    def journal_columns(self) -> list[Column]:
        return [*self.event_columns, *(Column.of(name, type_) for name, type_ in self.shape.types.items())]

    def evaluate(
        self, transaction: Transaction, query: str, late: str | None = None, is_traced: bool = False
    ) -> Evaluated:
        query, erased = without_erased(transaction, query, [*self.event_columns, *self.rows.columns])
        events = TypedRows(query, self.rows.columns)
        events = events.with_hashes(self.journal_columns, self.event_columns) if is_traced else events
        evaluated = evaluate(transaction, events, always_stored=True, exemptions=self.exemptions, late=late)
        return replace(evaluated, counts=replace(evaluated.counts, erased=erased))

    def statistics(self, rows: str, counts_repeats: bool = False) -> BatchStatistics:
        """Ask what a batch holds. `counts_repeats` shuffles it, and may save the search for ties."""
        repeats = f"count(DISTINCT struct({self.shape.keys}, {SEQUENCE})) < count(*)" if counts_repeats else "true"
        type_, before = self.shape.sequence, self.constant(self.state.highest) if self.state.highest else "NULL"
        nulls = [f"{identifier(key)} IS NULL" for key in self.shape.key_names]
        count, unsequenced, lowest, highest, overlaps, truncates, *of_keys = self.context.spark.row(
            f"""SELECT count, unsequenced, {as_text("lowest", type_)}, {as_text("highest", type_)},
              lowest <= {before}, truncates, null_key, null_in_key, repeats
            FROM (
              SELECT count(*) AS count, count_if(NOT {is_sequenced(type_)}) AS unsequenced, min({SEQUENCE}) AS lowest,
                greatest(max({SEQUENCE}), {before}) AS highest, count_if({EVENT_KIND} = {TRUNCATE}) > 0 AS truncates,
                count_if({" AND ".join(nulls)}) > 0 AS null_key, count_if({" OR ".join(nulls)}) > 0 AS null_in_key,
                {repeats} AS repeats
              FROM ({rows})
            )"""
        )
        if unsequenced:
            raise self._unsequenced(rows)
        if count and not (lowest and highest):
            raise DataError("A value of `sequence_by` cannot be recorded exactly.", "Use a number, a time or text.")
        if count:
            self._refuse_mixed_numerals(rows)
        return BatchStatistics(count, lowest, highest, not overlaps, truncates, *of_keys)

    def current_rows(self) -> str | None:
        """Return a query for the table's current rows as events, or None before the first event."""
        context, highest = self.context, self.state.highest
        return highest and current_rows(
            self.shape, context.stored_version, context.stored_columns, self.constant(highest)
        )

    def bloom_filter(self, events: str, count: int) -> BloomFilter | None:
        size = None if self.context.rebuild else bloom_filter_size(count)
        if size is None:
            return None
        (bits,) = self.context.spark.row(bits_query(self.shape, events, size))
        return BloomFilter.of(size, json.loads(bits))

    def write(
        self, transaction: Transaction, merge: VersionsToWrite, state: ModelState, cause: Cause = Cause.INPUT
    ) -> RowChanges:
        """Commit the new versions: as the table's rows if it is built anew, and otherwise by a MERGE."""
        context, rows = self.context, merge.versions.rows()
        spark, table = context.spark, context.model.table
        if context.rebuild:
            check_table(transaction, rows)
            with (
                within_constraints(transaction, rows),
                spark.settings(_FILES_OF_OPEN_VERSIONS if self.interval else {}),
            ):
                return transaction.build(rows, self.columns, state)
        refuse_empty_partitions(spark, rows, context.text_partitions)
        if context.model.checks:
            columns = self.diff.columns
            check_table(transaction, merge.versions.merged_into(stored_rows(context, columns), columns), rows)
        self.diff.prepare(spark, table, context.model.layout.properties)
        adds_columns = self.diff.leaves_columns_to_merge(spark, table)
        statement = merge.versions.merge_into(
            table.sql, context.stored_columns, merge.bloom_filter, adds_columns, merge.within
        )
        # A version is matched by its start too. A truncate reaches keys that the batch does not have.
        has_keys = bool(self.interval) or not (merge.statistics.null_key or merge.statistics.truncates)
        with within_constraints(transaction, rows):
            return transaction.write(statement, state, cause, has_keys=has_keys)

    def outcome(self, reason: str, rows: RowChanges, counts: Counts) -> Outcome:
        refresh = Refresh.FULL if self.context.rebuild else Refresh.INCREMENTAL
        return Outcome(refresh, self.technique, self.context.rebuild or reason, rows, counts)

    def _refuse_mixed_numerals(self, rows: str) -> None:
        values = f"SELECT {SEQUENCE} FROM ({rows})"
        values += f" UNION ALL SELECT {self.constant(self.state.highest)}" if self.state.highest else ""
        query = mixed_numerals_query(values, SEQUENCE, self.shape.sequence)
        if query and (found := self.context.spark.execute(query).rows):
            short, long = found[0]
            raise DataError(
                f"`sequence_by` is text, and has numerals of different lengths: {short!r} and {long!r}. "
                "As text, they are not in the order of their numbers. Nothing was written.",
                "Order by a number, as in cast(x as bigint), or conv(x, 16, 10) cast to decimal(20) for each "
                "hexadecimal part. A table that exists already then needs --full-refresh.",
            )

    def _unsequenced(self, rows: str) -> DataError:
        fields = identifiers(column.name for column in self.rows.columns)
        (row,) = self.context.spark.row(
            f"SELECT {row_as_json(fields)} FROM ({rows}) WHERE NOT {is_sequenced(self.shape.sequence)} LIMIT 1"
        )
        return DataError(
            f"An event has no `sequence_by` value, so it has no place in the order. Nothing was written.\n"
            f"The event: {row}\n",
            "Correct the input, or add a rule that drops or quarantines such events.",
        )


def _refuse_ambiguous_keys(spec: ChangesSpec, diff: SchemaDiff) -> None:
    """Refuse to turn a key into text if it has several spellings, such as 1.5 and 1.50. Each would be another key."""
    for each in diff.retyped:
        before = each.stored.type
        has_spellings = before.startswith("timestamp") or (is_number(before) and not is_integer(before))
        if spec.is_key(each.stored.name) and each.type == "string" and has_spellings:
            raise type_change_error(each)


def _with_wider_sequence(spark: Spark, state: ChangesState, now: Type) -> ChangesState:
    """Convert the remembered sequence values to a type that holds both them and those of the type `now`."""
    was = parse_type(state.sequence_type)
    wider = grown(was, now, widen=True)
    if [path for path, _ in leaves(was)] != [path for path, _ in leaves(now)] or grown(now, was, widen=True) != wider:
        raise StateError(f"`sequence_by` gave {was}, and now gives {now}.", f"Cast it back. Or: {FULL_REFRESH}")

    def widened(text: str, before: Type = was, after: Type = wider) -> str:
        return text if before == after else spark.row(f"SELECT {recast_text(text, before, after)}")[0]

    return replace(
        state,
        sequence_type=str(wider),
        highest=state.highest and widened(state.highest),
        folded_below=state.folded_below and widened(state.folded_below, leading_type(was), leading_type(wider)),
        frontier=state.frontier and widened(state.frontier, leading_type(was), leading_type(wider)),
        arrivals=[(clock, widened(value)) for clock, value in state.arrivals],
    )


def _sequence_column(spark: Spark, spec: ChangesSpec, rows: str, expression: str) -> Column:
    try:
        sequence = spark.columns_of(as_events(rows, spec, expression))[0]
    except SparkError:
        _blame_config(spark, spec, rows)
        raise
    if not sequence.is_sortable or sequence.type == "void":
        raise ConfigError(f"`sequence_by` gives {sequence.type}, which has no order.", "Use a number or a time.")
    return sequence


def _blame_config(spark: Spark, spec: ChangesSpec, rows: str) -> None:
    conditions = {"apply_as_deletes": spec.deletes, "apply_as_truncates": spec.truncates}
    expressions = {key: f"if({subquery(condition)}, 1, 0)" for key, condition in conditions.items() if condition}
    expressions |= {"sequence_by": sequence_of(spec, spark.columns_of(rows))} if spec.sequence_by else {}
    for key, expression in expressions.items():
        try:
            spark.columns_of(f"SELECT {expression}, * FROM {subquery(rows)}")
        except SparkError as error:
            raise ConfigError(f"`{key}` is not valid: {error.summary}") from None
