"""Run `stream`, `read_files` and `read_kafka` as plain reads of everything, which moves no checkpoint."""

from contextlib import suppress

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.base import ReadContext, Rows
from dbt.adapters.lakeflow.sources.registry import source_of
from dbt.adapters.lakeflow.sources.rescues import Rescue, refuse_lost_values
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import (
    Form,
    find_forms,
    replace_forms,
)
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases, without_watermark_aliases
from dbt.adapters.lakeflow.sql.tokens import queries_in, without_terminator


def batch_sql(
    spark: Spark,
    sql: str,
    resolver: PathResolver,
    warnings: list[str],
    model: ModelSpec | None = None,
    is_stored: bool = False,
    rescues: list[Rescue] | None = None,
) -> str:
    """Replace each form in `sql` by a query for all its rows.

    `model` is the one that `sql` belongs to, whose configs and rules bear on how files are read. The result of a
    model's query is stored, and that of other SQL if it `is_stored`. `warnings` and `rescues` gain the reads'.
    """
    sql, rescues = without_watermark_aliases(with_watermark_aliases(sql)), [] if rescues is None else rescues
    reads = {form: read_whole(spark, sql, form, resolver, model) for form in find_forms(sql)}
    if not reads:
        return sql
    for rows in reads.values():
        warnings += rows.warnings
        rescues += rows.rescues
    plain = replace_forms(sql, {form: rows.query for form, rows in reads.items()})
    if model is None and not is_stored:
        return plain
    for rescue in rescues:
        if query := _query_around(spark, plain, rescue.query):
            refuse_lost_values(spark, [rescue], query)
    return plain


def read_whole(spark: Spark, sql: str, form: Form, resolver: PathResolver, model: ModelSpec | None) -> Rows:
    """Read all the rows of one form in `sql`."""
    return source_of(form.source, resolver, form.options, model).read_all(ReadContext(spark, sql, model))


def _query_around(spark: Spark, statement: str, part: str) -> str | None:
    """Return the outermost query of a statement that has this part in it."""
    for query in queries_in(without_terminator(statement)):
        with suppress(SparkError):
            if part in query and spark.columns_of(query):
                return query
    return None
