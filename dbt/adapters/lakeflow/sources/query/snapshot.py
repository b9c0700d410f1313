"""Fix a query to one evaluation time, and to one version of each table that it reads, looking through views."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from sqlglot import exp

from dbt.adapters.lakeflow.checkpoint.positions import TablePosition
from dbt.adapters.lakeflow.checkpoint.state import ModelState
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.sources.delta.snapshot import TableSnapshot, snapshot_of_table
from dbt.adapters.lakeflow.sources.query.catalog import Catalog
from dbt.adapters.lakeflow.sources.query.hidden_inputs import has_time_strings, hidden_input
from dbt.adapters.lakeflow.sources.query.sql_functions import SqlFunctions
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.clock import NOW, TODAY, constant, stop_clock, time_functions_in
from dbt.adapters.lakeflow.sql.extensions.forms import find_forms, replace_forms
from dbt.adapters.lakeflow.sql.functions import is_arbitrary, volatile_part
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, Query, defining_cte, parse, table_name
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, subquery


@dataclass(frozen=True)
class QuerySnapshot:
    # With views written out.
    sql: str
    # The same, with each Delta table at its snapshot. Time functions are not yet fixed.
    snapshot_sql: str
    snapshots: Mapping[TableName, TableSnapshot]
    settings: Mapping[str, str]
    # Parsed, with markers in place of its time functions.
    query: Query | None
    # What can change the result while the snapshots and the evaluation time stay the same.
    volatile_because: str | None
    # The value of each time function that it calls.
    evaluation_time: Mapping[str, int] = field(default_factory=dict)
    # A hash of each SQL function that it calls, by name.
    functions: Mapping[str, str] = field(default_factory=dict)

    @property
    def stopped_sql(self) -> str:
        """The query at its snapshots and its evaluation time."""
        if not self.evaluation_time:
            return self.snapshot_sql
        return stop_clock(
            self.snapshot_sql,
            _column_names(self.snapshots),
            lambda time_function: constant(time_function, self.evaluation_time[time_function]),
        )

    def exact_sql(self, columns: Sequence[Column]) -> str:
        """Return `stopped_sql` under the names of `columns`, as Spark names a column with no alias after its SQL."""
        if not self.evaluation_time:
            return self.snapshot_sql
        return f"SELECT * FROM {subquery(self.stopped_sql)} AS result({identifiers(c.name for c in columns)})"

    def for_query(self, spark: Spark, sql: str) -> "QuerySnapshot":
        """Return the snapshot with another query to run, which reads the same tables and the same clock."""
        if self.query is None:
            return replace(self, snapshot_sql=sql)
        return replace(self, snapshot_sql=_at_snapshots(parse(Catalog(spark).expand_views(sql)), self.snapshots))

    def as_recorded(self, state: ModelState) -> "QuerySnapshot":
        """Return the same query as an earlier refresh saw it."""
        positions = state.table_positions
        snapshots = {name: replace(each, position=positions[str(name)]) for name, each in self.snapshots.items()}
        sql = _at_snapshots(parse(self.sql), snapshots)
        return replace(self, snapshots=snapshots, snapshot_sql=sql, evaluation_time=state.view.evaluation_time)


def snapshot_of_query(spark: Spark, sql: str, positions: Mapping[str, TablePosition] | None) -> QuerySnapshot:
    """Take a snapshot of each table that a query reads, and of the clock.

    `positions` are those of its last update. None is for a model that keeps none, and so needs no table's id.
    """
    catalog = Catalog(spark)
    try:
        expanded = catalog.expand_views(sql)
        query = parse(expanded)
    except NotUnderstood as unknown:
        return QuerySnapshot(sql, sql, {}, catalog.settings, None, f"the query has {unknown}")
    snapshots: dict[TableName, TableSnapshot] = {}
    obstacles = [catalog.obstacle(table) for table in query.tree.find_all(exp.Table) if table_name(table) is None]
    for table in query.tables():
        obstacles.append(catalog.obstacle(table))
        if (name := table_name(table)) and not obstacles[-1] and name not in snapshots:
            since = None if positions is None else positions.get(str(name))
            snapshots[name] = snapshot_of_table(spark, name, catalog.description(name), since, positions is not None)
    snapshot_sql = _at_snapshots(query, snapshots)

    # Where a table's columns are unknown, one of them may be named like the clock.
    time_functions = () if any(obstacles) else time_functions_in(expanded, _column_names(snapshots))
    marked = stop_clock(expanded, _column_names(snapshots), str) if time_functions else expanded
    query = parse(marked) if time_functions else query
    functions = SqlFunctions(spark, cache(spark.capabilities.builtin_functions))
    volatile = volatile_part(marked, query.tree, functions.builtins, functions.is_deterministic)
    if volatile := volatile or (None if any(obstacles) else hidden_input(spark, snapshot_sql)):
        obstacles.append(f"{volatile} may give another result each time")
    volatile_because = next(filter(None, obstacles), None)
    clock, definitions = read_clock(spark, time_functions), functions.definitions
    return QuerySnapshot(
        expanded, snapshot_sql, snapshots, catalog.settings, query, volatile_because, clock, definitions
    )


def is_repeatable(spark: Spark, model: ModelSpec, expressions: Iterable[str]) -> bool:
    """Return whether its query, and these expressions over it, depend on nothing but each new row."""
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
    return not (
        reads_more or picks or has_time_strings(text) or volatile_part(text, tree, spark.capabilities.builtin_functions)
    )


def _at_snapshots(query: Query, snapshots: Mapping[TableName, TableSnapshot]) -> str:
    hinted = query.hinted_names

    def at_snapshot(table: exp.Table) -> str | None:
        name = table_name(table)
        if name is None or name not in snapshots or table.args.get("version"):
            return None
        # A hint finds a version of a table only by an alias.
        needs_alias = name.name in hinted and not (table.alias or table.args.get("pivots"))
        return snapshots[name].at() + (f" AS {identifier(name.name)}" if needs_alias else "")

    return query.rewrite_tables(at_snapshot)


def _column_names(snapshots: Mapping[TableName, TableSnapshot]) -> set[str]:
    return {column.name.lower() for snapshot in snapshots.values() for column in snapshot.columns}


def read_clock(spark: Spark, time_functions: Sequence[str]) -> dict[str, int]:
    """Return the value of each time function by the server's clock, in its session's time zone."""
    if not time_functions:
        return {}
    today, now = spark.row("SELECT unix_date(current_date()), unix_micros(current_timestamp())")
    return {time_function: {TODAY: today, NOW: now}[time_function] for time_function in time_functions}
