"""What feeds and snapshots share: check a query of events against config and table, survey it, and write."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dbt.adapters.lakeflow.cdc.bloom_filter import Sieve, bits_query, sieve_size
from dbt.adapters.lakeflow.cdc.events import (
    END_AT,
    KIND,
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
from dbt.adapters.lakeflow.checkpoint.checkpoint import EventsSeen
from dbt.adapters.lakeflow.config.apply_changes import ChangesSpec
from dbt.adapters.lakeflow.delta.partitions import refuse_empty_partitions
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, DataError, SparkError, StateError
from dbt.adapters.lakeflow.expectations.enforcement import Batch, evaluate
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, row_as_json, subquery
from dbt.adapters.lakeflow.sql.types import Type, grown, leaves, parse_type
from dbt.adapters.lakeflow.streaming.micro_batch import Feed
from dbt.adapters.lakeflow.update.contract import settle_columns, within_constraints
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.schema_evolution import Growth
from dbt.adapters.lakeflow.update.transaction import Attempt

# Delta skips whole files, so one that held all of a task's rows would hold closed versions too.
_FILES_OF_OPEN_VERSIONS = {"spark.sql.files.maxRecordsPerFile": "1000000"}


@dataclass(frozen=True)
class Survey:
    """Sequence values are text, and None where there are no events."""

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


@dataclass(frozen=True)
class NewEvents:
    attempt: Attempt
    shape: EventShape
    rows: TypedRows
    sequence: str
    # Those of the user's columns that the table gets.
    stored: list[Column]
    growth: Growth
    # START_AT and END_AT, for type 2.
    interval: list[Column]
    seen: EventsSeen

    @classmethod
    def of(cls, attempt: Attempt, feed: Feed, before: Sequence[Column], sequence: str | None = None) -> "NewEvents":
        """`before` has the columns of earlier events. `sequence` serves where there is no `sequence_by`."""
        spark, spec = attempt.spark, attempt.model.changes
        assert spec is not None
        rows = TypedRows.of(spark, feed.query, attempt.model.rules)
        check_columns(spec, rows.columns)
        sequence = sequence or sequence_of(spec, rows.columns)
        column = _sequence_column(spark, spec, rows.query, sequence)
        seen = (attempt.last and attempt.last.events) or EventsSeen(str(column.tree), spec.scd_type)
        if seen.sequence_type != str(column.tree):
            seen = _with_wider_sequence(spark, seen, column.tree)
            sequence = f"CAST({sequence} AS {seen.sequence_type})"
            column = _sequence_column(spark, spec, rows.query, sequence)

        stored = [each for each in rows.columns if spec.stores(each.name)]
        interval = [replace(column, name=name) for name in (START_AT, END_AT)] if spec.scd_type == 2 else []
        growth = Growth.of(attempt.stored_columns, stored + interval).checked(spark, attempt.model.table)
        shape = EventShape(spec, Growth.of(before, stored).types, column.tree)
        return cls(attempt, shape, rows, sequence, stored, growth, interval, seen)

    @property
    def query(self) -> str:
        return self.events_of(self.rows.query)

    @property
    def exemptions(self) -> Mapping[str, str]:
        return exemptions(self.shape.spec, self.attempt.model.rules, self.rows.columns)

    def events_of(self, rows: str) -> str:
        """With SEQUENCE and KIND before their columns."""
        return as_events(rows, self.shape.spec, self.sequence)

    def settle_columns(self) -> None:
        settle_columns(self.attempt, self.stored + self.interval, own=(START_AT, END_AT))

    @property
    def technique(self) -> str:
        return f"scd{self.shape.spec.scd_type}"

    def constant(self, text: str) -> str:
        return constant(text, self.shape.sequence)

    def shaped(self, rows: str) -> str:
        return self.shape.events(f"({rows})", self.stored)

    def evaluate(self, query: str, late: str | None = None) -> Batch:
        events = TypedRows(query, self.rows.columns)
        return evaluate(self.attempt, events, always_stored=True, exemptions=self.exemptions, late=late)

    def survey(self, rows: str) -> Survey:
        type_, before = self.shape.sequence, self.constant(self.seen.highest) if self.seen.highest else "NULL"
        nulls = [f"{identifier(key)} IS NULL" for key in self.shape.key_names]
        count, unsequenced, lowest, highest, overlaps, truncates, *null_keys = self.attempt.spark.row(
            f"""SELECT count, unsequenced, {as_text("lowest", type_)}, {as_text("highest", type_)},
              lowest <= {before}, truncates, null_key, null_in_key
            FROM (
              SELECT count(*) AS count, count_if(NOT {is_sequenced(type_)}) AS unsequenced, min({SEQUENCE}) AS lowest,
                greatest(max({SEQUENCE}), {before}) AS highest, count_if({KIND} = {TRUNCATE}) > 0 AS truncates,
                count_if({" AND ".join(nulls)}) > 0 AS null_key, count_if({" OR ".join(nulls)}) > 0 AS null_in_key
              FROM ({rows})
            )"""
        )
        if unsequenced:
            raise self._unsequenced(rows)
        if count and not (lowest and highest):
            raise DataError("A value of `sequence_by` cannot be recorded exactly.", "Use a number, a time or text.")
        if count:
            self._refuse_mixed_numerals(rows)
        return Survey(count, lowest, highest, not overlaps, truncates, *null_keys)

    def current_rows(self) -> str | None:
        """None before the first event."""
        attempt, highest = self.attempt, self.seen.highest
        table = f"{attempt.model.table.sql} VERSION AS OF {attempt.progress.version}"
        return highest and current_rows(self.shape, table, attempt.stored_columns, self.constant(highest))

    def sieve(self, events: str, count: int) -> Sieve | None:
        size = None if self.attempt.rebuild else sieve_size(count)
        if size is None:
            return None
        (bits,) = self.attempt.spark.row(bits_query(self.shape, events, size))
        return Sieve.of(size, json.loads(bits))

    def statement(self, result: Versions, sieve: Sieve | None = None, adds_columns: bool = False) -> str:
        """Only the query, for a table that is built anew."""
        if self.attempt.rebuild:
            return result.rows()
        return result.merge_into(self.attempt.model.table.sql, self.attempt.stored_columns, sieve, adds_columns)

    def write(
        self, result: Versions, survey: Survey, sieve: Sieve | None, reason: str, progress: dict[str, Any]
    ) -> Outcome:
        attempt = self.attempt
        if attempt.rebuild:
            settings = _FILES_OF_OPEN_VERSIONS if self.interval else {}
            with within_constraints(attempt, result.rows()), attempt.spark.settings(settings):
                rows = attempt.build(self.statement(result), self.stored + self.interval, **progress)
            return Outcome("full", self.technique, attempt.rebuild, rows, progress["counts"])
        refuse_empty_partitions(attempt.spark, result.rows(), attempt.text_partitions)
        self.growth.prepare(attempt.spark, attempt.model.table, attempt.model.layout.properties)
        adds_columns = self.growth.leaves_columns_to_merge(attempt.spark, attempt.model.table)
        # A version is matched by its start too. A truncate reaches keys that the survey has not seen.
        has_keys = bool(self.interval) or not (survey.null_key or survey.truncates)
        with within_constraints(attempt, result.rows()):
            rows = attempt.write(self.statement(result, sieve, adds_columns), has_keys=has_keys, **progress)
        return Outcome("incremental", self.technique, reason, rows, progress["counts"])

    def _refuse_mixed_numerals(self, rows: str) -> None:
        values = f"SELECT {SEQUENCE} FROM ({rows})"
        values += f" UNION ALL SELECT {self.constant(self.seen.highest)}" if self.seen.highest else ""
        query = mixed_numerals_query(values, SEQUENCE, self.shape.sequence)
        for short, long in self.attempt.spark.execute(query).rows if query else ():
            raise DataError(
                f"`sequence_by` is text, and has numerals of different lengths: {short!r} and {long!r}. "
                "As text, they are not in the order of their numbers. Nothing was written.",
                "Order by a number, as in cast(x as bigint), or conv(x, 16, 10) cast to decimal(20) for each "
                "hexadecimal part. A table that exists already then needs --full-refresh.",
            )

    def _unsequenced(self, rows: str) -> DataError:
        fields = identifiers(column.name for column in self.rows.columns)
        (row,) = self.attempt.spark.row(
            f"SELECT {row_as_json(fields)} FROM ({rows}) WHERE NOT {is_sequenced(self.shape.sequence)} LIMIT 1"
        )
        return DataError(
            f"An event has no `sequence_by` value, so it has no place in the order. Nothing was written.\n"
            f"The event: {row}\n",
            "Correct the input, or add a rule that drops or quarantines such events.",
        )


def _with_wider_sequence(spark: Spark, seen: EventsSeen, now: Type) -> EventsSeen:
    """What is remembered of earlier events, in a type that holds their sequence values and those of the type `now`."""
    was = parse_type(seen.sequence_type)
    wider = grown(was, now, widen=True)
    if [path for path, _ in leaves(was)] != [path for path, _ in leaves(now)] or grown(now, was, widen=True) != wider:
        raise StateError(f"`sequence_by` gave {was}, and now gives {now}.", f"Cast it back. Or: {FULL_REFRESH}")

    def widened(text: str, before: Type = was, after: Type = wider) -> str:
        return text if before == after else spark.row(f"SELECT {recast_text(text, before, after)}")[0]

    return replace(
        seen,
        sequence_type=str(wider),
        highest=seen.highest and widened(seen.highest),
        folded_below=seen.folded_below and widened(seen.folded_below, leading_type(was), leading_type(wider)),
        frontier=seen.frontier and widened(seen.frontier, leading_type(was), leading_type(wider)),
        marks=[(clock, widened(value)) for clock, value in seen.marks],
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
    trials = {key: f"if({subquery(condition)}, 1, 0)" for key, condition in conditions.items() if condition}
    trials |= {"sequence_by": sequence_of(spec, spark.columns_of(rows))} if spec.sequence_by else {}
    for key, expression in trials.items():
        try:
            spark.columns_of(f"SELECT {expression}, * FROM {subquery(rows)}")
        except SparkError as error:
            raise ConfigError(f"`{key}` is not valid: {error.summary}") from None
