"""XML. Spark finds the structure, and every value arrives as text."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.errors import ConfigError, DataError, SparkError
from dbt.adapters.lakeflow.inputs.files.heads import require_text
from dbt.adapters.lakeflow.inputs.files.listing import File, halves, open_files
from dbt.adapters.lakeflow.inputs.files.raw import TEXT_CANDIDATES, Expected, RawFiles, as_they_are
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.transport.client import Spark


def read_xml(spark: Spark, spec: FilesSpec, files: Sequence[File], _: Expected) -> list[RawFiles]:
    if "rowTag" not in spec.options:
        raise ConfigError("XML needs `rowTag`.", "Name the element that is one row, as in rowTag => 'order'.")
    require_text(spark, spec, files)
    view = _open(spark, spec, files)
    raw = as_they_are(view, spark.columns_of(f"SELECT * FROM {view}"), TEXT_CANDIDATES)
    if raw.fields:
        return [raw]
    warning = f"{spec.shown(files[0].name)} has no <{spec.options['rowTag']}> element, which `rowTag` names."
    return [replace(raw, query=f"{raw.query} WHERE false", warnings=[warning])]


def _open(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> str:
    """Spark does not say which file it cannot parse, so that is found by halves."""
    options = {**spec.reader_options("xml"), "encoding": spec.encoding, "inferSchema": "false", "mode": "FAILFAST"}
    try:
        return open_files(spark, spec, files, "xml", options)
    except SparkError as error:
        if len(files) == 1:
            raise DataError(f"{spec.shown(files[0].name)} cannot be read as XML: {error.summary}") from None
        for half in halves(files):
            _open(spark, spec, half)
        raise
