"""Send a statement that may be Databricks SQL."""

import re

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.spark.transport import Result, Transport
from dbt.adapters.lakeflow.sql.dialect.databricks import in_spark_dialect
from dbt.adapters.lakeflow.sql.dialect.json_paths import Path, with_json_functions
from dbt.adapters.lakeflow.sql.tokens import is_script

_ON_A_VARIANT = re.compile(r'Cannot resolve "get_json_object\((.*), (\$.*?)\)" .* has the type "VARIANT"', re.DOTALL)


def execute_translated(transport: Transport, sql: str) -> Result:
    """Only Spark knows whether a colon path is on text or on a variant. It says so before it runs anything."""
    sql = in_spark_dialect(sql)
    try:
        return transport.execute(sql)
    except SparkError as error:
        # Of a script, the earlier statements have run.
        if not _may_be_about_a_path(error) or is_script(sql):
            raise
        refusal = error
    on_variants: list[Path] = []
    while True:
        translated, paths = with_json_functions(sql, on_variants)
        if not paths:
            raise refusal
        try:
            return transport.execute(translated)
        except SparkError as error:
            if not (blamed := _blamed(error, paths)):
                raise
            on_variants += blamed


def _may_be_about_a_path(error: SparkError) -> bool:
    # Spark has no text for this condition, and reports that as an internal error.
    if "COLUMN_IS_NOT_VARIANT_TYPE" in error.summary:
        return True
    # Its grammar has neither `[*]` nor a second colon.
    is_at_path = error.is_any("PARSE_SYNTAX_ERROR") and re.search(r"near '[*:\[]'", error.summary)
    return bool(is_at_path) or error.is_any("INVALID_USAGE_OF_STAR_OR_REGEX")


def _blamed(error: SparkError, paths: list[Path]) -> list[Path]:
    if (found := _ON_A_VARIANT.search(error.cause)) is None:
        return []
    suspects = [path for path in paths if path.json_path == found[2]]
    named = [path for path in suspects if path.operand.lower().rpartition(".")[2].strip("`") == found[1].lower()]
    return named or [path for path in suspects if "(" in path.operand] or suspects
