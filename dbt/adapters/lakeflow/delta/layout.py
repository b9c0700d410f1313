"""Bring a table's clustering and properties in line with its model, in place."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.parse import quote, unquote

from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.delta.ddl import MAPPING, set_properties
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name
from dbt.adapters.lakeflow.sql.quoting import identifiers, literals
from dbt.adapters.lakeflow.sql.types import Nested, Type

# The names of what the model's configs have set, so that what others set is never taken off.
DECLARED = "lakeflow.declared"
CLUSTERING = "clusteringColumns"
_WITH_STATISTICS = "delta.dataSkippingNumIndexedCols"
_CAN_CLUSTER = re.compile(r"(tiny|small|big)?int|float|double|decimal\(.*|date|timestamp(_ntz)?|string|(var)?char\(.*")
# Each further column makes Delta skip fewer files for the others.
_COLUMNS_PICKED = 2


@dataclass(frozen=True)
class Alteration:
    """The changes that bring a table's properties and clustering in line with its model."""

    set: Mapping[str, str] = field(default_factory=dict)
    unset: Sequence[str] = ()
    # None leaves it as it is.
    cluster_by: Sequence[str] | None = None
    # The configs that ask for it.
    configs: Sequence[str] = ()

    def apply(self, spark: Spark, table: TableName) -> None:
        # DECLARED changes last, so that a run which is cut short leaves the rest to the next.
        early = {
            key: value
            for key, value in self.set.items()
            if key != DECLARED or not (self.unset or self.cluster_by == [])
        }
        set_properties(spark, table, early, {})
        if self.cluster_by is not None:
            columns = f"({identifiers(self.cluster_by)})" if self.cluster_by else "NONE"
            spark.execute(f"ALTER TABLE {table.sql} CLUSTER BY {columns}", repeatable=True)
        if self.unset:
            spark.execute(f"ALTER TABLE {table.sql} UNSET TBLPROPERTIES IF EXISTS ({literals(self.unset)})")
        set_properties(spark, table, self.set, early)


def has_layout(layout: Layout, current: Mapping[str, str]) -> bool:
    """Return whether the model declares properties or clustering, or did so before."""
    return bool(layout.properties or layout.cluster_by or layout.clusters_itself or current.get(DECLARED))


def declaration(layout: Layout) -> dict[str, str]:
    """Return the table property that lists what the model's configs set."""
    names = list(layout.properties)
    if layout.cluster_by or layout.clusters_itself:
        names.append(CLUSTERING)
    return {DECLARED: " ".join(quote(name, safe="") for name in sorted(names))} if names else {}


def clustering_of(current: Mapping[str, str]) -> list[str]:
    return [".".join(path) for path in json.loads(current.get(CLUSTERING, "[]"))]


def clustering_columns(layout: Layout, columns: Sequence[Column]) -> list[Column]:
    """Return the columns to cluster by: the named ones, validated, or else those that are used most."""
    known = by_name(columns)
    if layout.clusters_itself:
        scores = Counter[str]()
        for use in sorted(layout.uses, key=lambda use: use.column):
            if use.column in known and _CAN_CLUSTER.fullmatch(known[use.column].type):
                scores[use.column] += use.weight
        return [known[name] for name in sorted(name for name, _ in scores.most_common(_COLUMNS_PICKED))]
    for name in layout.cluster_by:
        if name.lower() not in known:
            raise ConfigError(
                f"`liquid_clustered_by` names `{name}`, which is no column.",
                choose_from(name, (c.name for c in columns)),
            )
        if not _CAN_CLUSTER.fullmatch(type_ := known[name.lower()].type):
            raise ConfigError(
                f"Delta cannot cluster by `{name}`, which is {type_}.", "Use a number, a date, a time or text."
            )
    return [known[name.lower()] for name in layout.cluster_by]


def alteration(layout: Layout, columns: Sequence[Column], current: Mapping[str, str]) -> Alteration:
    """Compare a model's layout with a table's `current` properties, and return what must change."""
    declared = set(map(unquote, current.get(DECLARED, "").split()))
    differing = {key: value for key, value in layout.properties.items() if _differs(key, value, current)}
    # Taking column mapping off would rewrite the table.
    removed = sorted((declared & current.keys()) - {*layout.properties, CLUSTERING, MAPPING})
    note = declaration(layout).get(DECLARED, "")
    own = {DECLARED: note} if note != current.get(DECLARED, "") else {}
    wanted = clustering_columns(layout, columns)
    is_ours = CLUSTERING in declared or layout.cluster_by or layout.clusters_itself
    reclusters = is_ours and [column.name for column in wanted] != clustering_of(current)
    if reclusters and "delta.dataSkippingStatsColumns" not in {*current, *layout.properties}:
        # Delta clusters only by columns that it keeps statistics of, which are the first 32.
        places = dict(zip(columns, accumulate(_leaves(column.tree) for column in columns), strict=True))
        needed = max((places[column] for column in wanted), default=0)
        if 0 <= int(current.get(_WITH_STATISTICS, 32)) < needed:
            own[_WITH_STATISTICS] = str(needed)
    configs = []
    if differing or removed:
        configs.append("`tblproperties`")
    if reclusters and not (layout.clusters_itself and CLUSTERING in declared):
        configs.append("`liquid_clustered_by`")
    return Alteration(
        own | differing,
        removed,
        [column.name for column in wanted] if reclusters else None,
        configs,
    )


def _differs(key: str, value: str, current: Mapping[str, str]) -> bool:
    """Return whether a property has another value now. Delta corrects the letter case of its own keys."""
    if key.lower().startswith("delta."):
        return {name.lower(): stored for name, stored in current.items()}.get(key.lower()) != value
    return current.get(key) != value


def _leaves(type_: Type) -> int:
    return sum(_leaves(part) for _, part in type_.parts) if isinstance(type_, Nested) and type_.kind == "struct" else 1
