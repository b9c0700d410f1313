"""The write of an `incremental` model. Each strategy is one statement, so a reader never sees half of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.config.contracts import Constraint
from dbt.adapters.lakeflow.config.incremental import IncrementalSpec
from dbt.adapters.lakeflow.config.layout import Layout
from dbt.adapters.lakeflow.delta import constraints
from dbt.adapters.lakeflow.delta.description import DELETION_VECTORS, Description
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName, by_name, padded_items
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, literal, subquery
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff
from dbt.adapters.lakeflow.update.transaction import MERGE_BY_REWRITING

_REMOVES = "__lakeflow_removes"


@dataclass(frozen=True)
class Increment:
    """The new rows of an `incremental` model, and the table that they go into."""

    spark: Spark
    spec: IncrementalSpec
    layout: Layout
    table: TableName
    stored: Description
    # The relation that holds the new rows.
    source: str
    columns: Sequence[Column]
    # Of a microbatch: its start and its end.
    batch: tuple[str, str] | None = None

    def statement(self) -> str:
        """Return the statement that writes the new rows. It may need settings, which the connection then keeps."""
        if self.stored.plain_properties.get(DELETION_VECTORS, "").lower() == "true":
            self.spark.configure(MERGE_BY_REWRITING)
        strategy = self.spec.strategy
        if strategy == "merge":
            return self._merge()
        if strategy == "delete+insert" and self.spec.keys:
            return self._replace_by("unique_key", self.spec.keys, self._rows(self.spec.predicates))
        if strategy == "insert_overwrite" or (strategy == "microbatch" and not self.stored.is_delta):
            return self._overwrite()
        conditions = [*self.spec.predicates, *self._batch_conditions()]
        if strategy in ("replace_where", "microbatch") and conditions:
            return self._replace_where(_all(conditions))
        return f"INSERT INTO {self.table.sql} {self._rows()}"

    def _rows(self, conditions: Sequence[str] = ()) -> str:
        """Return a query for the new rows in the table's column order, with NULL for a column that they lack."""
        items = padded_items(self.stored.columns, self.columns)
        where = f" WHERE {_all(conditions)}" if conditions else ""
        return f"SELECT {items} FROM {self.source} AS {self.spec.merge.source}{where}"

    def _overwrite(self) -> str:
        if self.layout.cluster_by:
            return self._replace_by("liquid_clustered_by", self.layout.cluster_by, self._rows())
        mode = "dynamic" if self.layout.partition_by else "static"
        self.spark.configure({"spark.sql.sources.partitionOverwriteMode": mode})
        return f"INSERT OVERWRITE {self.table.sql} {self._rows()}"

    def _replace_where(self, condition: str) -> str:
        """Return a statement that replaces the rows that meet a condition.

        For REPLACE WHERE, Spark passes Delta only comparisons of columns with constants. Any other condition takes a
        MERGE.
        """
        statement = f"INSERT INTO {self.table.sql} REPLACE WHERE {condition}\n{self._rows()}"
        if "does not support overwrite by expression" not in str(self.spark.execute(f"EXPLAIN {statement}").rows):
            return statement
        outside = literal("A new row does not meet `incremental_predicates`, so no later run would replace it.")
        return f"""MERGE INTO {self.table.sql}
USING ({self._rows([f"if({condition}, true, raise_error({outside}))"])}) ON false
WHEN NOT MATCHED THEN INSERT *
WHEN NOT MATCHED BY SOURCE AND {condition} THEN DELETE"""

    def _replace_by(self, config: str, keys: Sequence[str], rows: str) -> str:
        """Return a MERGE that replaces the stored rows that share a key with a new one.

        Each new row comes twice: to delete the stored rows with its key, and to be inserted.
        """
        names = [column.name for column in self.stored.columns]
        return f"""MERGE INTO {self.table.sql} AS stored
USING (SELECT *, explode(array(true, false)) AS {_REMOVES} FROM {subquery(rows)}) AS new
ON new.{_REMOVES} AND {_all(self._same(config, keys, "new", "stored"))}
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND NOT new.{_REMOVES} THEN INSERT ({identifiers(names)}) VALUES ({identifiers(names, "new")})"""

    def _merge(self) -> str:
        merge, stored = self.spec.merge, by_name(self.stored.columns)
        matches = self._same("unique_key", self.spec.keys, merge.source, merge.target) or ["false"]
        names = [column.name for column in self.columns if merge.evolves or column.name.lower() in stored]
        excluded = {name.lower() for name in merge.excluded_columns}
        updated = merge.updated_columns or [name for name in names if name.lower() not in excluded]
        assignments = ", ".join(f"{name} = {merge.source}.{name}" for name in map(identifier, updated))
        values = f"({identifiers(names)}) VALUES ({identifiers(names, merge.source)})"
        # With a star, a column that the query has lost is an error, as dbt documents for `ignore`.
        if self.spec.ignores_schema_change:
            values, assignments = "*", assignments if merge.updated_columns or excluded else "*"
        evolves = merge.evolves and self._leaves_columns_to_merge()
        clauses = [
            f"MERGE {'WITH SCHEMA EVOLUTION ' if evolves else ''}INTO {self.table.sql} AS {merge.target}",
            f"USING {self.source} AS {merge.source} ON {_all([*self.spec.predicates, *matches])}",
            merge.updates and f"WHEN MATCHED{_and(merge.update_if)} THEN UPDATE SET {assignments}",
            merge.inserts and f"WHEN NOT MATCHED{_and(merge.insert_if)} THEN INSERT {values}",
            merge.otherwise and f"WHEN NOT MATCHED BY SOURCE{_and(merge.otherwise_if)} THEN {merge.otherwise}",
        ]
        return "\n".join(clause for clause in clauses if clause)

    def _leaves_columns_to_merge(self) -> bool:
        """Return whether the MERGE itself is to evolve the schema.

        It may widen types too, so the task is taken from it only where a char(n) column stands in the way.
        """
        if not any(column.is_padded for column in self.spark.declared_columns_of(f"SELECT * FROM {self.table.sql}")):
            return True
        return SchemaDiff.of(self.stored.columns, self.columns).leaves_columns_to_merge(self.spark, self.table)

    def _same(self, config: str, keys: Sequence[str], left: str, right: str) -> list[str]:
        known, paths = by_name(self.columns), []
        for key in keys:
            if key.lower() not in known and key.lower().partition(".")[0] not in known:
                raise ConfigError(f"`{config}` names `{key}`, which is no column.", choose_from(key, known))
            paths.append(identifier(key) if key.lower() in known else TableName(tuple(key.split("."))).sql)
        return [f"{left}.{path} <=> {right}.{path}" for path in paths]

    def _batch_conditions(self) -> list[str]:
        """Return the conditions that bound a microbatch.

        They cast the bounds, as Spark takes no cast of the column there.
        """
        if self.batch is None or self.spec.event_time is None:
            return []
        column = by_name(self.stored.columns).get(self.spec.event_time.lower().strip("`"))
        type_ = column.type if column and column.type in ("date", "timestamp_ntz") else "timestamp"
        start, end = (f"CAST({literal(bound)} AS {type_})" for bound in self.batch)
        return [f"{self.spec.event_time} >= {start}", f"{self.spec.event_time} < {end}"]


def _all(conditions: Sequence[str]) -> str:
    return " AND ".join(f"({condition}\n)" if "--" in condition else f"({condition})" for condition in conditions)


def _and(condition: str | None) -> str:
    return f" AND {_all([condition])}" if condition else ""


def keep_constraints(spark: Spark, table: TableName, wanted: Sequence[Constraint], columns_may_follow: bool) -> None:
    """Update the constraints of an `incremental` model's table, which outlasts a change to its contract."""
    found = Table(spark, table).describe()
    if found is None or not found.is_delta or constraints.are_stored(wanted, found.plain_properties):
        return
    if not (columns_may_follow and constraints.invalid(spark, f"SELECT * FROM {table.sql}", wanted)):
        constraints.store(spark, table, wanted)
