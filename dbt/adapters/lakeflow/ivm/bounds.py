"""Literal ranges around the keys of a change, with which Delta skips files of the tables that it is joined to."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from dbt.adapters.lakeflow.ivm.plan import Changes, Node, Probe, Reads
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import marked_key

# Below this size, scanning a table costs less than the query that finds the ranges.
WORTH_SKIPPING_BYTES = 2 * 1024 * 1024
_RANGES = 8
# Each range takes time to plan, so a gap counts only if it is this many times as wide as the usual one.
_WIDE_GAP_FACTOR = 32
_CHANGED = "__lakeflow_changed"


@dataclass(frozen=True)
class _Coding:
    """How a type's values reach Python and come back as constants, exactly and in the same order."""

    to_plain: str
    to_sql: Callable[[int | str], str]
    has_distance: bool = True


_INTEGER = _Coding("{}", str)
_CODINGS = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), _INTEGER),
    "date": _Coding("unix_date({})", "date_from_unix_date({})".format),
    "timestamp": _Coding("unix_micros({})", "timestamp_micros({})".format),
    "string": _Coding("hex({})", "CAST(X'{}' AS string)".format, has_distance=False),
}


@dataclass(frozen=True)
class Bounds:
    """Ranges that cover all of a column's values in a change. Their ends are SQL constants."""

    type: str
    ranges: tuple[tuple[str, str], ...]
    has_null: bool
    # The same ranges with their ends rounded outwards. None for text.
    rounded: tuple[tuple[str, str], ...] | None = None

    def merge_conditions(self, value: str) -> list[str]:
        """Return what a MERGE may say of `value`. Delta logs that, so it must name no value, which may be erased."""
        return [] if self.rounded is None else [replace(self, ranges=self.rounded).contains(value)]

    def contains(self, value: str) -> str:
        """Return a condition that is true if `value` lies within the bounds."""
        tests = [f"({value}) >= {marked_key(low)} AND ({value}) <= {marked_key(high)}" for low, high in self.ranges]
        if self.has_null:
            tests.append(f"({value}) IS NULL")
        return f"({' OR '.join(tests) or 'false'})"


def is_worth_skipping(reads: Reads, tables: Iterable[TableName]) -> bool:
    return any(reads[table].bytes >= WORTH_SKIPPING_BYTES for table in tables)


def find_bounds(reads: Reads, changes: Changes, names: Collection[str], met: Iterable[TableName]) -> dict[str, Bounds]:
    """Query the bounds of the change's columns that have these lower-case names.

    Returns none unless one of the tables in `met`, which the change is joined to, is large.
    """
    return bounds_of_change(reads, changes, names) if is_worth_skipping(reads, met) else {}


def bounds_of_change(reads: Reads, changes: Changes, names: Collection[str]) -> dict[str, Bounds]:
    """Do as `find_bounds` does, where they are known to be worth a query."""
    if reads.probe is None or reads.hides_keys or not names:
        return {}
    # New rows often have new keys, however many they are.
    if not (changes.small or (changes.only_inserts and not changes.joined)):
        return {}
    every = reads.probe.columns_of(changes.sql)
    lower_names = [column.name.lower() for column in every]
    columns = [
        c for c in every if c.name.lower() in names and c.type in _CODINGS and lower_names.count(c.name.lower()) == 1
    ]
    if not columns:
        return {}
    question = _ends_and_gaps if changes.small else _ends
    answers = reads.probe.row(question(changes.sql, columns), no_codegen=changes.tiny)
    return {column.name: _bounds(column, json.loads(answer)) for column, answer in zip(columns, answers, strict=True)}


def bounds_of(row: Callable[[str], tuple[Any, ...]], rows: str, column: Column) -> Bounds:
    """Query the bounds of one column of a small result."""
    return _bounds(column, json.loads(row(_ends_and_gaps(rows, [column]))[0]))


def extremes_of(row: Callable[[str], tuple[Any, ...]], rows: str, columns: Iterable[Column]) -> dict[str, Bounds]:
    """Query one range for each of these columns whose type allows it."""
    ranged = [column for column in columns if column.type in _CODINGS]
    answers = row(_ends(rows, ranged)) if ranged else ()
    return {column.name: _bounds(column, json.loads(answer)) for column, answer in zip(ranged, answers, strict=True)}


def is_none_within(probe: Probe, rows: str, ranges: str) -> bool:
    """Return whether none of `rows` lies within `ranges`. Delta can mostly tell without reading a file."""
    return not _count_within(probe, rows, ranges, 1)


def has_narrow_change(reads: Reads, node: Node, name: str) -> bool:
    """Ask whether few of a node's rows lie within the bounds of its change, as with keys that grow with time."""
    if reads.probe is None or not node.tables <= reads.tables.keys():
        return False
    if (change := node.changes(replace(reads, probe=None))) is None:
        return True
    # To find a joined change's keys may take as long as a recompute.
    if change.joined or not (bounds := bounds_of_change(reads, change, [name])):
        return False
    # A changed row takes some tens of bytes, so this allows some tens of rows for each.
    most = min(sum(own.bytes for table in node.tables if (own := reads[table].changes)), 2**31 - 1)
    return _count_within(reads.probe, node.rows(reads), bounds[name].contains(name), most) < most


def _count_within(probe: Probe, rows: str, ranges: str, most: int) -> int:
    found = f"SELECT /*+ COALESCE(1) */ 1 FROM ({rows}) AS stored WHERE {ranges} LIMIT {most}"
    return int(probe.row(f"SELECT count(*) FROM ({found})", no_codegen=most == 1)[0])


def _ends(changes: str, columns: list[Column]) -> str:
    answers = []
    for column in columns:
        value = _CODINGS[column.type].to_plain.format(column.sql)
        answers.append(f"to_json(struct(array(min({value}), max({value})) AS ends, bool_or({value} IS NULL) AS nulls))")
    return _with(changes, f"SELECT {', '.join(answers)} FROM {_CHANGED}")


def _ends_and_gaps(changes: str, columns: list[Column]) -> str:
    """Return a query for each column's extremes and widest gaps.

    Without the gaps, a change to both old rows and new ones would span the whole table.
    """
    sets, answers = [], []
    for n, column in enumerate(columns):
        coding, values = _CODINGS[column.type], f"values_{n}"
        sets.append(f"sort_array(collect_set({coding.to_plain.format(column.sql)})) AS {values}")
        sets.append(f"count_if({column.sql} IS NULL) AS nulls_{n}")
        width = "CAST(high AS double) - low" if coding.has_distance else "0"
        pairs = f"zip_with({values}, slice({values}, 2, size({values})), (low, high) -> struct({width}, low, high))"
        gaps = f"slice(sort_array(filter({pairs}, gap -> gap.high IS NOT NULL), false), 1, {_RANGES - 1})"
        ends = f"array(array_min({values}), array_max({values}))"
        answers.append(f"to_json(struct({ends} AS ends, {gaps} AS gaps, nulls_{n} AS nulls, size({values}) AS size))")
    return _with(changes, f"SELECT {', '.join(answers)} FROM (SELECT {', '.join(sets)} FROM {_CHANGED})")


def _with(changes: str, question: str) -> str:
    """Put the user's SQL first. After the word `array` or `struct`, Spark's lexer takes `>>` for two brackets."""
    return f"WITH {_CHANGED} AS ({changes})\n{question}"


def _bounds(column: Column, answer: dict[str, Any]) -> Bounds:
    coding, (low, high), gaps = _CODINGS[column.type], answer["ends"], answer.get("gaps", [])
    if gaps and coding.has_distance:
        usual = (high - low - sum(gap["high"] - gap["low"] for gap in gaps)) / (answer["size"] - len(gaps))
        gaps = [gap for gap in gaps if gap["high"] - gap["low"] > _WIDE_GAP_FACTOR * max(usual, 1)]
    edges = [] if low is None else sorted([low, high, *(gap[side] for gap in gaps for side in ("low", "high"))])
    pairs = list(zip(edges[::2], edges[1::2], strict=True))
    ranges, rounded = tuple((coding.to_sql(first), coding.to_sql(last)) for first, last in pairs), None
    if coding.has_distance:
        blocks = dict.fromkeys(column.rounded_range(first, last) for first, last in pairs)
        rounded = tuple((coding.to_sql(first), coding.to_sql(last)) for first, last in blocks)
    return Bounds(column.type, ranges, bool(answer.get("nulls")), rounded)
