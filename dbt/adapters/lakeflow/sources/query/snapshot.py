"""Fix a query to one moment, and to one version of each table that it reads, looking through views."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from sqlglot import exp

from dbt.adapters.lakeflow.checkpoint.checkpoint import Record, TablePosition
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.sources.delta.changes import Pin, pin_table
from dbt.adapters.lakeflow.sources.query.catalog import Catalog
from dbt.adapters.lakeflow.sources.query.hidden_inputs import has_moments, hidden_input
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.clock import NOW, TODAY, constant, hands_read, stop_clock
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms, replace_forms
from dbt.adapters.lakeflow.sql.functions import is_arbitrary, volatile_part
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, Query, defining_cte, parse, table_name
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, subquery
from dbt.adapters.lakeflow.streaming.user_aggregates import builtins_of


@dataclass(frozen=True)
class PinnedQuery:
    # With views written out.
    sql: str
    # The same, with each Delta table at its pin. The clock still runs.
    pinned_sql: str
    pins: Mapping[TableName, Pin]
    settings: Mapping[str, str]
    # With marks where it reads the clock.
    query: Query | None
    # What can change the result while the pinned tables and the moment stay the same.
    unpinned: str | None
    # For each hand of the clock that it reads.
    moment: Mapping[str, int] = field(default_factory=dict)

    @property
    def stopped_sql(self) -> str:
        """The query at its pins and its moment."""
        if not self.moment:
            return self.pinned_sql
        return stop_clock(self.pinned_sql, _column_names(self.pins), lambda hand: constant(hand, self.moment[hand]))

    def exact_sql(self, columns: Sequence[Column]) -> str:
        """The same under the names of `columns`, as Spark names a column with no alias after its SQL."""
        if not self.moment:
            return self.pinned_sql
        return f"SELECT * FROM {subquery(self.stopped_sql)} AS result({identifiers(c.name for c in columns)})"

    def as_recorded(self, record: Record) -> "PinnedQuery":
        """The same query as an earlier refresh saw it."""
        pins = {name: replace(pin, position=record.tables[str(name)]) for name, pin in self.pins.items()}
        return replace(self, pins=pins, pinned_sql=_at_pins(parse(self.sql), pins), moment=record.moment)


def pin_query(spark: Spark, sql: str, positions: Mapping[str, TablePosition]) -> PinnedQuery:
    catalog = Catalog(spark)
    try:
        expanded = catalog.expand_views(sql)
        query = parse(expanded)
    except NotUnderstood as unknown:
        return PinnedQuery(sql, sql, {}, catalog.settings, None, f"the query has {unknown}")
    pins: dict[TableName, Pin] = {}
    obstacles = [catalog.obstacle(table) for table in query.tree.find_all(exp.Table) if table_name(table) is None]
    for table in query.tables():
        obstacles.append(catalog.obstacle(table))
        if (name := table_name(table)) and not obstacles[-1] and name not in pins:
            pins[name] = pin_table(spark, name, catalog.description(name), positions.get(str(name)))
    pinned_sql = _at_pins(query, pins)

    # Where a table's columns are unknown, one of them may be named like the clock.
    hands = () if any(obstacles) else hands_read(expanded, _column_names(pins))
    marked = stop_clock(expanded, _column_names(pins), str) if hands else expanded
    query = parse(marked) if hands else query
    volatile = volatile_part(marked, query.tree, cache(partial(builtins_of, spark)))
    if volatile := volatile or (None if any(obstacles) else hidden_input(spark, pinned_sql)):
        obstacles.append(f"{volatile} may give another result each time")
    unpinned = next(filter(None, obstacles), None)
    return PinnedQuery(expanded, pinned_sql, pins, catalog.settings, query, unpinned, _read_clock(spark, hands))


def is_repeatable(spark: Spark, model: ModelSpec, expressions: Iterable[str]) -> bool:
    """Whether its query, and these expressions over it, depend on nothing but each new row."""
    sql, forms = model.sql, find_forms(model.sql)
    if model.copy is None and not all(form.streamed for form in forms):
        return False
    text = f"SELECT {', '.join(expressions)} FROM {subquery(replace_forms(sql, dict.fromkeys(forms, 'SELECT 1')))}"
    try:
        tree = parse(text).tree
    except NotUnderstood:
        return False
    reads_more = any(defining_cte(table) is None for table in tree.find_all(exp.Table))
    # These may pick among equal rows, and a copy_into can have them.
    picks = tree.find(exp.Window, exp.Limit, exp.Group) or any(map(is_arbitrary, tree.find_all(exp.Func)))
    return not (reads_more or picks or has_moments(text) or volatile_part(text, tree, partial(builtins_of, spark)))


def _at_pins(query: Query, pins: Mapping[TableName, Pin]) -> str:
    hinted = query.hinted_names

    def pinned(table: exp.Table) -> str | None:
        name = table_name(table)
        if name is None or name not in pins or table.args.get("version"):
            return None
        # A hint finds a version of a table only by an alias.
        needs_alias = name.name in hinted and not (table.alias or table.args.get("pivots"))
        return pins[name].at() + f" AS {identifier(name.name)}" * needs_alias

    return query.rewrite_tables(pinned)


def _column_names(pins: Mapping[TableName, Pin]) -> set[str]:
    return {column.name.lower() for pin in pins.values() for column in pin.columns}


def _read_clock(spark: Spark, hands: Sequence[str]) -> dict[str, int]:
    """The server's, in its session's time zone."""
    if not hands:
        return {}
    today, now = spark.row("SELECT unix_date(current_date()), unix_micros(current_timestamp())")
    return {hand: {TODAY: today, NOW: now}[hand] for hand in hands}
