"""XML. Spark finds the structure, and every value arrives as text."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.sources.files.formats.heads import require_text
from dbt.adapters.lakeflow.sources.files.formats.raw import URI, Expected, RawFiles, as_they_are
from dbt.adapters.lakeflow.sources.files.listing import File, halves, name_of_uri, open_files
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.quoting import literal


def read_xml(spark: Spark, spec: FilesSpec, files: Sequence[File], _: Expected) -> list[RawFiles]:
    if "rowTag" not in spec.options:
        raise ConfigError("XML needs `rowTag`.", "Name the element that is one row, as in rowTag => 'order'.")
    digests, view = require_text(spark, spec, files), _open(spark, spec, files)
    raw = as_they_are(view, spark.columns_of(f"SELECT * FROM {view}"), is_text=True)
    _refuse_files_without_rows(spark, spec, files, raw)
    raw = replace(raw, digests=digests, value_tag=spec.options.get("valueTag", "_VALUE"))
    return [raw if raw.fields else replace(raw, query=f"{raw.query} WHERE false")]


def _refuse_files_without_rows(spark: Spark, spec: FilesSpec, files: Sequence[File], raw: RawFiles) -> None:
    """Refuse a file with no `rowTag` element, unless it holds nothing but an empty root element."""
    names = {name for (name,) in spark.execute(f"SELECT {name_of_uri(spec)} FROM ({raw.query}) GROUP BY {URI}").rows}
    if rowless := [file for file in files if file.name not in names]:
        view = open_files(spark, spec, rowless, "text", {"wholetext": "true"})
        text = "value" if spec.codec == "utf-8" else f"decode(CAST(value AS binary), {literal(spec.encoding)})"
        elements = f"regexp_count({text}, '<[^/?!]')"
        named = f"SELECT {name_of_uri(spec, 'input_file_name()')} AS name, {elements} AS elements FROM {view}"
        for (name,) in spark.execute(f"SELECT name FROM ({named}) WHERE elements > 1 ORDER BY name LIMIT 1").rows:
            raise DataError(
                f"{spec.shown(name)} has no <{spec.options['rowTag']}> element, which `rowTag` names.",
                "Correct `rowTag`, or leave the file out with a glob or `exclude_files`.",
            )


def _open(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> str:
    """Return a view of the files. Spark does not say which file it cannot parse, so that is found by bisection."""
    options = {**spec.reader_options("xml"), "encoding": spec.encoding, "inferSchema": "false", "mode": "FAILFAST"}
    try:
        return open_files(spark, spec, files, "xml", options)
    except SparkError as error:
        if len(files) == 1:
            raise DataError(f"{spec.shown(files[0].name)} cannot be read as XML: {error.summary}") from None
        for half in halves(files):
            _open(spark, spec, half)
        raise
