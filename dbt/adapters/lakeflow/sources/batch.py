"""Run `stream`, `read_files` and `read_kafka` as plain reads of everything, which moves no progress."""

from contextlib import suppress

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.delta.new_rows import as_inserts
from dbt.adapters.lakeflow.sources.delta.spec import read_table_stream
from dbt.adapters.lakeflow.sources.files.listing import confirm_unchanged, list_files
from dbt.adapters.lakeflow.sources.files.reader import Purpose, read_files
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.kafka.new_records import all_records
from dbt.adapters.lakeflow.sources.kafka.spec import read_kafka_spec
from dbt.adapters.lakeflow.sources.rescues import Rescue, refuse_lost_values
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.forms import (
    FileCall,
    Form,
    KafkaCall,
    find_forms,
    replace_forms,
    uses_file_metadata,
)
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_marks, without_marks
from dbt.adapters.lakeflow.sql.tokens import queries_in, without_terminator


def batch_sql(
    spark: Spark,
    sql: str,
    places: Places,
    warnings: list[str],
    model: ModelSpec | None = None,
    is_stored: bool = False,
    rescues: list[Rescue] | None = None,
) -> str:
    """`model` is the one that `sql` belongs to, whose configs and rules bear on how files are read.

    The result of a model's query is stored, and that of other SQL if it `is_stored`. `rescues` gains the inputs with
    rescued values.
    """
    sql, rescues = without_marks(with_marks(sql)), [] if rescues is None else rescues
    forms = find_forms(sql)
    if not forms:
        return sql
    plain = replace_forms(
        sql, {form: whole_input(spark, sql, form, places, warnings, rescues, model) for form in forms}
    )
    for rescue in rescues if model or is_stored else ():
        if query := _query_around(spark, plain, rescue.query):
            refuse_lost_values(spark, [rescue], query)
    return plain


def _query_around(spark: Spark, statement: str, part: str) -> str | None:
    """The outermost query of a statement that has this part in it."""
    for query in queries_in(without_terminator(statement)):
        with suppress(SparkError):
            if part in query and spark.columns_of(query):
                return query
    return None


def whole_input(
    spark: Spark,
    sql: str,
    form: Form,
    places: Places,
    warnings: list[str],
    rescues: list[Rescue],
    model: ModelSpec | None,
) -> str:
    if isinstance(form.source, KafkaCall):
        return all_records(spark, read_kafka_spec(form.source, places))
    if not isinstance(form.source, FileCall):
        changes = read_table_stream(form.source, form.options).change_feed
        return as_inserts(form.source.sql, 0, "current_timestamp()") if changes else f"SELECT * FROM {form.source.sql}"
    spec = read_files_spec(form.source, places).excluding(model.excluded_files if model else ())
    texts = model.text_columns if model else ()
    listing = list_files(spark, spec)
    read = read_files(spark, spec, listing.new, None, Purpose(with_metadata=uses_file_metadata(sql), texts=texts))
    if read.files:
        confirm_unchanged(spark, spec, read.files)
    if not listing.folder_exists:
        warnings.append(f"Spark finds nothing at {spec.folder}.")
    warnings += read.warnings
    rescues += read.rescues
    return read.query
