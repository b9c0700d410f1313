"""A view's frozen region: the rows that meet `frozen_where`, which stay as they are stored.

Stages, counts and the quarantine follow the whole query all the same. Only the write to the view's table leaves the
region out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.description import HAS_FROZEN_ROWS
from dbt.adapters.lakeflow.errors import ConfigError, SparkError, StateError, choose_from
from dbt.adapters.lakeflow.ivm.identity import identity, same_rows
from dbt.adapters.lakeflow.ivm.plan import WEIGHT
from dbt.adapters.lakeflow.sources.query.snapshot import read_clock
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.clock import constant, stop_clock, time_functions_in
from dbt.adapters.lakeflow.sql.functions import volatile_part
from dbt.adapters.lakeflow.sql.names import Column, by_name, conformed_items, nulls_query
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.sql.tokens import names_in
from dbt.adapters.lakeflow.sql.values import is_lost_as
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.guard import allow_data_loss, data_loss_error
from dbt.adapters.lakeflow.wording import counted


@dataclass(frozen=True)
class FrozenRegion:
    # Over the view's columns, with the clock stopped.
    condition: str
    # With one, it is the keys of the stored rows that freeze. With none, whatever meets the condition is in the region.
    key: tuple[Column, ...] = ()

    @classmethod
    def of(cls, spark: Spark, model: ModelSpec, columns: Sequence[Column]) -> "FrozenRegion | None":
        """Check the config, and return the region as it is now."""
        if (written := model.frozen_where) is None:
            return None
        names = by_name(columns)
        if unknown := next((name for name in model.frozen_key if name.lower() not in names), None):
            raise ConfigError(f"`unique_key` names {unknown}, which it has not.", choose_from(unknown, list(names)))
        times = read_clock(spark, time_functions_in(written, names))
        condition = subquery(stop_clock(written, names, lambda name: constant(name, times[name])))
        query = f"SELECT 1 FROM ({nulls_query((c.name, str(c.tree)) for c in columns)}) WHERE {condition}"
        remedy = 'Give a condition on the columns of the view, such as "day < current_date - 90".'
        try:
            spark.columns_of(query)
            tree = parse(query).tree
        except (SparkError, NotUnderstood) as error:
            raise ConfigError(f"`frozen_where` is not valid: {error}", remedy) from None
        varying = "a subquery" if tree.find(exp.Table) else None
        if varying := varying or volatile_part(query, tree, spark.capabilities.builtin_functions):
            raise ConfigError(f"`frozen_where` cannot have {varying}, by which rows could thaw.", remedy)
        key = tuple(names[name.lower()] for name in model.frozen_key)
        _refuse_crossing_keys(model, key or [column for name, column in names.items() if name in names_in(condition)])
        return cls(condition, key)

    def check_arrivals(self, context: Context, change: str, columns: Sequence[Column]) -> None:
        """Warn of late rows. Stop if they may be stored rows that were updated into the region, and would vanish."""
        if self.key:
            return
        places = ", ".join(identity(c) for c in columns if c.name.lower() in names_in(self.condition)) or "true"
        net = f"SELECT bool_or({self.condition}) AS is_frozen, sum({WEIGHT}) AS net FROM ({change}) GROUP BY {places}"
        came, went = context.spark.row(
            f"SELECT sum(if(is_frozen AND net > 0, net, 0)), count_if(is_frozen IS NOT TRUE AND net < 0) FROM ({net})"
        )
        if came and went and not context.model.allow_data_loss:
            raise StateError(
                f"{counted(came, 'row')} would be new in its frozen region while others leave the rest of it. "
                "A row that was updated into the region would vanish. Nothing was changed.",
                "Set `unique_key` to the columns that tell its rows apart, so that it can follow them. "
                f"To leave these rows out, {allow_data_loss(context.model.name)}.",
            )
        if came:
            context.warn(f"It leaves out {counted(came, 'row')} that would be new in its frozen region.")

    def staying(self, stored: str) -> str:
        """Return a query for the stored rows that are frozen."""
        return self._by_key(stored, "SEMI", stored) if self.key else self.inside(stored)

    def following(self, rows: str, stored: str) -> str:
        """Return a query for those of `rows` that follow the sources, in a view that has `stored`."""
        return self._by_key(rows, "ANTI", stored) if self.key else self.outside(rows)

    def _by_key(self, rows: str, join: str, stored: str) -> str:
        return f"""SELECT * FROM {subquery(rows)} AS candidates
LEFT {join} JOIN ({self.inside(stored)}) AS frozen ON {same_rows(self.key, "candidates", "frozen")}"""

    def inside(self, rows: str) -> str:
        return f"SELECT * FROM {subquery(rows)} WHERE {self.condition}"

    def outside(self, rows: str) -> str:
        return f"SELECT * FROM {subquery(rows)} WHERE NOT {self.condition} OR {self.condition} IS NULL"


def _refuse_crossing_keys(model: ModelSpec, deciding: Sequence[Column]) -> None:
    """Refuse a key that leaves rows out, unless it has the columns that decide whether a row is frozen.

    Rules see only the query's rows, so such a key would let in the duplicate of a frozen one.
    """
    for rule in model.rules:
        parts = {part.strip("`").lower() for part in rule.key.parts} if rule.key else set()
        if parts and rule.removes_rows and not parts >= by_name(deciding).keys():
            raise ConfigError(
                f"The rule {rule} cannot {rule.action} rows, as a frozen row may have the key of one that is not.",
                "Set its on_violation to fail, or move it to a model that this one reads. "
                "Or set `unique_key` to the rule's columns, so that each key is frozen as a whole.",
            )


def last_region(context: Context, key: tuple[Column, ...] = ()) -> FrozenRegion | None:
    last = context.stored.last_checkpoint
    return FrozenRegion(last.state.view.frozen, key) if last and last.state.view.frozen else None


def with_frozen_rows(context: Context, region: FrozenRegion | None, query: str, columns: Sequence[Column]) -> str:
    """Return a query for the rows of a recomputed view. Stop if it loses frozen ones, unless that is allowed."""
    stored, model = context.stored, context.model
    if stored.description is None or stored.kind != model.kind or stored.is_sample:
        return query
    old, found = f"SELECT * FROM {context.stored_version}", stored.description.columns
    kept = None if model.full_refresh else region

    def conformed(rows: str) -> str:
        return f"SELECT {conformed_items(columns, found)} FROM ({rows})"

    if HAS_FROZEN_ROWS in stored.properties and not model.allow_data_loss:
        frozen = _region_at_stake(last_region(context), region, found, columns).inside(old)
        leaving = kept.outside(conformed(frozen)) if kept else conformed(frozen)
        losses = [*_lost_values(context.spark, frozen, found, columns)]
        if losses := losses or [*_lost_rows(context.spark, leaving, query, found, columns)]:
            raise data_loss_error(context.spark, model.name, model.table, losses, "A recompute")
    if kept is None:
        return query
    return f"{kept.staying(conformed(old))}\nUNION ALL\n{kept.following(query, conformed(old))}"


def _region_at_stake(
    last: FrozenRegion | None, now: FrozenRegion | None, found: Sequence[Column], columns: Sequence[Column]
) -> FrozenRegion:
    """Return the stored rows that were frozen, or that the clock has frozen since. If nothing tells, any may be."""
    added = by_name(columns).keys() - by_name(found).keys()
    known = [each.condition for each in (last, None if now and names_in(now.condition) & added else now) if each]
    return FrozenRegion(f"({' OR '.join(known) or 'true'})")


def _lost_values(spark: Spark, frozen: str, found: Sequence[Column], columns: Sequence[Column]) -> Iterator[str]:
    wanted = {name: column.tree for name, column in by_name(columns).items()}
    changed = [column for column in found if wanted.get(column.name.lower()) != column.tree]
    tests = [f"bool_or({is_lost_as(c.sql, c.tree, wanted.get(c.name.lower()))})" for c in changed]
    losses = spark.row(f"SELECT {', '.join(tests)} FROM ({frozen})") if tests else ()
    if lost := [column.name for column, is_lost in zip(changed, losses, strict=True) if is_lost]:
        way = "to keep a column, select it under that name and in its type"
        yield f"would lose values that its frozen rows have in {', '.join(lost)} ({way})"


def _lost_rows(
    spark: Spark, leaving: str, query: str, found: Sequence[Column], columns: Sequence[Column]
) -> Iterator[str]:
    """Yield a loss unless the query gives each row that is to be frozen no longer, in the columns that those have."""
    items = ", ".join(identity(column) for column in columns if column.name.lower() in by_name(found)) or "1"
    lacking = f"SELECT {items} FROM ({leaving}) EXCEPT ALL SELECT {items} FROM {subquery(query)}"
    if spark.has_rows(leaving) and (count := spark.count(lacking)):
        yield f"would lose {counted(count, 'frozen row')} that its query no longer gives"
