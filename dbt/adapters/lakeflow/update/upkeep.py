"""After an update: give the table the layout that its model asks for, and compact what needs it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, takewhile
from urllib.parse import unquote

from dbt.adapters.lakeflow.checkpoint.commit import is_conflict
from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.delta.compaction import SMALL_FILE, WRITES_BETWEEN_LOOKS, compact
from dbt.adapters.lakeflow.delta.ddl import can_have_change_feed, is_mapped, set_properties
from dbt.adapters.lakeflow.delta.history import Commit, history
from dbt.adapters.lakeflow.delta.layout import CLUSTERING, alteration, has_layout
from dbt.adapters.lakeflow.delta.table import CHANGE_FEED, Description, describe, properties
from dbt.adapters.lakeflow.errors import ConfigError, ConnectionLost, SparkError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.update.transaction import Attempt

Say = Callable[[str], None]
_FILES_WORTH_A_LOOK = 16


def is_held_back(
    spark: Spark, table: TableName, layout: Layout, found: Description | None, warn: Say, others: Sequence[str] = ()
) -> bool:
    """Whether `on_configuration_change` leaves the model alone. `others` are more configs that have changed."""
    if layout.on_change == "apply" or found is None or not found.is_delta:
        return False
    try:
        changed = [*others, *alteration(layout, found.columns, properties(spark, table)).configs]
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
    """Whether it got other clustering columns. `known` has its properties, perhaps cut short."""
    if not has_layout(layout, known):
        return False
    change = alteration(layout, spark.columns_of(f"SELECT * FROM {table.sql}"), properties(spark, table))
    change.apply(spark, table)
    if layout.clusters_itself and change.cluster_by is not None:
        tell(_picked(layout, change.cluster_by))
    return bool(change.cluster_by)


def warn_of_location(layout: Layout, found: Description | None, warn: Say) -> None:
    if layout.location and found and found.is_delta and not is_at(found, layout.location):
        warn(f"Delta cannot move a table, so it stays in {found.location}. `location_root` applies once it is dropped.")


def is_at(found: Description, location: str) -> bool:
    path = location.removeprefix("file:").strip("/").removeprefix("./")
    return any(spelling.endswith(path) for spelling in (found.location, unquote(found.location)))


def compact_after(attempt: Attempt, is_reclustered: bool) -> None:
    spark, model, record, landed = attempt.spark, attempt.model, attempt.committed, attempt.landed
    if not model.layout.auto_optimize:
        return
    with only_warning(attempt.warnings.append):
        is_due = record is not None and record.writes % WRITES_BETWEEN_LOOKS == 0
        # A large write to a clustered table does not wait.
        is_large = landed is not None and landed.bytes_added * 4 > attempt.stored_bytes + SMALL_FILE
        unclustered = is_reclustered or (is_large and CLUSTERING in attempt.progress.properties)
        if model.layout.zorder and CLUSTERING not in attempt.progress.properties and not is_reclustered:
            if is_due or (landed and attempt.rebuild):
                _zorder(spark, model.table, model.layout)
        elif is_due or unclustered or (landed and _is_scattered(landed, model.layout)):
            compact(spark, model.table, unclustered=unclustered)
        for side in record.sides.values() if record else ():
            if side.outbox and side.writes % WRITES_BETWEEN_LOOKS == 0:
                compact(spark, TableName(side.name))


def look_after_ordinary(spark: Spark, table: TableName, layout: Layout, warn: Say, tell: Say) -> None:
    """For a table that dbt has built itself, and so has no record to count its writes in."""
    found = describe(spark, table)
    if found is None or not found.is_delta:
        return
    is_reclustered = arrange(spark, table, layout, found.plain_properties, tell)
    # It could not have one from the commit that created it.
    lacks_feed = CHANGE_FEED not in (*found.plain_properties, *layout.properties)
    if lacks_feed and is_mapped(found.plain_properties) and can_have_change_feed(found.columns):
        set_properties(spark, table, {CHANGE_FEED: "true"}, {})
    if not layout.auto_optimize:
        return
    if layout.zorder and not (layout.cluster_by or layout.clusters_itself):
        _zorder(spark, table, layout)
        return
    if layout.zorder:
        warn("A clustered table cannot take `zorder`, so that is ignored.")
    with only_warning(warn):
        recent = takewhile(lambda c: c.operation != "OPTIMIZE" and not c.starts_over, history(spark, table.sql))
        is_due = len(list(islice(recent, WRITES_BETWEEN_LOOKS))) == WRITES_BETWEEN_LOOKS
        if is_reclustered or is_due:
            compact(spark, table, unclustered=is_reclustered)


@contextmanager
def only_warning(warn: Say) -> Iterator[None]:
    try:
        yield
    except (SparkError, ConnectionLost) as error:
        # Another writer's compaction serves as well.
        if not (isinstance(error, SparkError) and is_conflict(error)):
            warn(f"Its small files were not compacted, which does not affect its rows: {error.cause}")


def _zorder(spark: Spark, table: TableName, layout: Layout) -> None:
    spark.execute(f"OPTIMIZE {table.sql} ZORDER BY ({identifiers(layout.zorder)})", repeatable=True)


def _is_scattered(commit: Commit, layout: Layout) -> bool:
    """Whether it wrote many small files that could be one."""
    files = commit.metric("numFiles") + commit.metric("numTargetFilesAdded")
    return not layout.partition_by and files >= _FILES_WORTH_A_LOOK and commit.bytes_added < files * SMALL_FILE // 8


def _picked(layout: Layout, columns: Sequence[str]) -> str:
    reasons = {name: sorted({use.why for use in layout.uses if use.column == name.lower()}) for name in columns}
    shown = [f"{name} ({', '.join(why[:3])}{', ...' * bool(why[3:])})" for name, why in reasons.items()]
    return f"Clustered by {' and '.join(shown) or 'nothing, as no key, filter or join is left to go by'}."
