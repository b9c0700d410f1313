"""A model's query with its columns in their stored types, checked against its rules before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.checkpoint.outbox import FILE, HASH
from dbt.adapters.lakeflow.config.rules import Rule, casts_of
from dbt.adapters.lakeflow.errors import ConfigError, SparkError
from dbt.adapters.lakeflow.expectations.casts import typed
from dbt.adapters.lakeflow.expectations.evaluation import violation
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.sql.row_hashes import Hashed, hashed, row_hash
from dbt.adapters.lakeflow.update.columns import cast_columns, output_columns


@dataclass(frozen=True)
class TypedRows:
    # After `columns`, it may have FILE, and the raw values of those under `expect_type`.
    query: str
    columns: list[Column]
    # If it has FILE and HASH, the columns that the hash is taken over.
    hashed: Hashed | None = None
    # Whether they are known to be so few that Spark can broadcast their keys.
    are_few: bool = False

    def with_hashes(self, held: Sequence[Column], more: Sequence[Column] = ()) -> "TypedRows":
        """Add the hash that each row has once it is stored in the `held` columns. The query has `more` than its own."""
        hash_ = row_hash(hashed(held), [*more, *self.columns])
        return TypedRows(f"SELECT *, {hash_} AS {HASH} FROM {subquery(self.query)}", self.columns, hashed(held))

    @classmethod
    def of(
        cls, spark: Spark, query: str, rules: Sequence[Rule], declared: Mapping[str, str | None] | None = None
    ) -> "TypedRows":
        columns, casts = output_columns(spark, query), casts_of(rules)
        if strict := {name: type_ for name, type_ in (declared or {}).items() if type_ and name.lower() not in casts}:
            query = cast_columns(query, columns, strict)
            columns = spark.columns_of(query)
        if not rules:
            return cls(query, _own(columns))
        try:
            found = spark.columns_of(_as_filter(typed(query, columns, rules), rules))
        except SparkError:
            _blame(spark, query, columns, rules)
            raise
        return cls(typed(query, columns, rules), _own(found[: len(columns)]))


def _own(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.name != FILE]


def _as_filter(query: str, rules: Sequence[Rule]) -> str:
    """Return the query filtered by its rules, which Spark refuses if one has an aggregate, window or generator."""
    return f"SELECT * FROM {subquery(query)} WHERE coalesce({', '.join(map(violation, rules))})"


def _blame(spark: Spark, query: str, columns: Sequence[Column], rules: Sequence[Rule]) -> None:
    queries = {rule: typed(query, columns, [rule]) for rule in rules if rule.cast}
    for rule, tried in [
        *queries.items(),
        *((rule, _as_filter(typed(query, columns, rules), [rule])) for rule in rules),
    ]:
        try:
            spark.columns_of(tried)
        except SparkError as error:
            raise ConfigError(f"The rule {rule} is not valid: {error.summary}") from None
