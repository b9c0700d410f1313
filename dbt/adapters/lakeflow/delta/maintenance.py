"""Give a table the layout that its model asks for, and compact the tables that dbt builds itself."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, takewhile
from urllib.parse import unquote

from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.delta.compaction import WRITES_BETWEEN_LOOKS, compact
from dbt.adapters.lakeflow.delta.ddl import can_have_change_feed, is_mapped, set_properties
from dbt.adapters.lakeflow.delta.description import CHANGE_FEED, Description
from dbt.adapters.lakeflow.delta.layout import alteration, has_layout
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, ConnectionLost, SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.spark.errors import is_conflict
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers

Say = Callable[[str], None]


def is_held_back(
    spark: Spark, table: TableName, layout: Layout, found: Description | None, warn: Say, others: Sequence[str] = ()
) -> bool:
    """Return whether `on_configuration_change` leaves the model alone. `others` are more configs that have changed."""
    if layout.on_change == "apply" or found is None or not found.is_delta:
        return False
    try:
        changed = [*others, *alteration(layout, found.columns, Table(spark, table).properties()).configs]
    except ConfigError:
        changed = ["`liquid_clustered_by`"]
    if not changed:
        return False
    cause = f"Its {' and '.join(changed)} changed, and `on_configuration_change` is {layout.on_change}"
    if layout.on_change == "fail":
        raise ConfigError(f"{cause}.", "Set it to apply, undo the change, or use --full-refresh.")
    warn(f"{cause}, so the table was neither altered nor updated.")
    return True


def arrange(spark: Spark, table: TableName, layout: Layout, known: Mapping[str, str], tell: Say) -> bool:
    """Apply a layout to a table, and return whether it got other clustering columns.

    `known` has its properties, perhaps cut short.
    """
    if not has_layout(layout, known):
        return False
    change = alteration(layout, spark.columns_of(f"SELECT * FROM {table.sql}"), Table(spark, table).properties())
    change.apply(spark, table)
    if layout.clusters_itself and change.cluster_by is not None:
        tell(_picked(layout, change.cluster_by))
    return bool(change.cluster_by)


def warn_of_location(layout: Layout, found: Description | None, warn: Say) -> None:
    if layout.location and found and found.is_delta and not is_at(found, layout.location):
        warn(f"Delta cannot move a table, so it stays in {found.location}. `location_root` applies once it is dropped.")


def is_at(found: Description, location: str) -> bool:
    """Return whether a table is stored at this location."""
    path = location.removeprefix("file:").strip("/").removeprefix("./")
    return any(stored.endswith(path) for stored in (found.location, unquote(found.location)))


def maintain_builtin_table(spark: Spark, table: TableName, layout: Layout, warn: Say, tell: Say) -> None:
    """Apply the layout to a table that dbt has built itself, and compact it when that is due.

    Such a table has no checkpoint to count its writes in, so they are counted in its history.
    """
    found = Table(spark, table).describe()
    if found is None or not found.is_delta:
        return
    is_reclustered = arrange(spark, table, layout, found.plain_properties, tell)
    # A table with column mapping cannot get a change feed in the commit that creates it.
    lacks_feed = CHANGE_FEED not in (*found.plain_properties, *layout.properties)
    if lacks_feed and is_mapped(found.plain_properties) and can_have_change_feed(found.columns):
        set_properties(spark, table, {CHANGE_FEED: "true"}, {})
    if not layout.auto_optimize:
        return
    if layout.zorder and not (layout.cluster_by or layout.clusters_itself):
        zorder(spark, table, layout)
        return
    if layout.zorder:
        warn("A clustered table cannot take `zorder`, so that is ignored.")
    with only_warning(warn):
        recent = takewhile(lambda c: c.operation != "OPTIMIZE" and not c.starts_over, Table(spark, table).history())
        is_due = len(list(islice(recent, WRITES_BETWEEN_LOOKS))) == WRITES_BETWEEN_LOOKS
        if is_reclustered or is_due:
            compact(spark, table, unclustered=is_reclustered)


@contextmanager
def only_warning(warn: Say) -> Iterator[None]:
    """Turn a failed compaction into a warning."""
    try:
        yield
    except (SparkError, ConnectionLost) as error:
        # Another writer's compaction serves as well.
        if not (isinstance(error, SparkError) and is_conflict(error)):
            warn(f"Its small files were not compacted, which does not affect its rows: {error.cause}")


def zorder(spark: Spark, table: TableName, layout: Layout) -> None:
    spark.execute(f"OPTIMIZE {table.sql} ZORDER BY ({identifiers(layout.zorder)})", repeatable=True)


def _picked(layout: Layout, columns: Sequence[str]) -> str:
    reasons = {name: sorted({use.why for use in layout.uses if use.column == name.lower()}) for name in columns}
    shown = [f"{name} ({', '.join(why[:3])}{', ...' if why[3:] else ''})" for name, why in reasons.items()]
    return f"Clustered by {' and '.join(shown) or 'nothing, as no key, filter or join is left to go by'}."
