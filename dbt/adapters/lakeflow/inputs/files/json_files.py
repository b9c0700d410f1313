"""JSON: an object on each line, or a file that is one array or one indented object.

Records are parsed as variants, which keep numbers exactly as they are written.
"""

import re
from collections.abc import Sequence

from dbt.adapters.lakeflow.errors import NotBuilt
from dbt.adapters.lakeflow.inputs.files.listing import open_files
from dbt.adapters.lakeflow.inputs.files.raw import MALFORMED, URI, RawField, RawFiles, group_by_start
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.spec.values import setting
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.transport.client import Spark

# A document starts an array over several lines, or an object whose second line starts no other object.
_DOCUMENT = r"^(?:\xEF\xBB\xBF)?\s*(?:\[(?![^\r\n]*\][ \t]*[\r\n]\s*\[)|\{[^\r\n]*[\r\n]\s*[\x22},])"
_PADDING = "^[\\s\ufeff]+"


def read_json(spark: Spark, spec: FilesSpec, names: Sequence[str]) -> RawFiles:
    if spec.encoding.upper() not in ("UTF-8", "UTF8"):
        raise NotBuilt("JSON in another encoding than UTF-8")
    texts = []
    for alike in group_by_start(spark, spec, names, f"head RLIKE {literal(_DOCUMENT)}"):
        options = {"wholetext": setting(bool(re.match(_DOCUMENT, alike.head)))}
        texts.append(
            f"SELECT regexp_replace(value, {literal(_PADDING)}, '') AS text, input_file_name() AS {URI} "
            f"FROM {open_files(spark, spec, alike.names, 'text', options)}"
        )
    records = _records("\nUNION ALL\n".join(texts))
    found = spark.execute(f"""
        SELECT min(key), schema_of_variant_agg(value)
        FROM (SELECT {URI}, posexplode(record) AS (position, key, value), text FROM ({records}))
        GROUP BY lower(key)
        ORDER BY min(struct({URI}, nullif(instr(text, concat('"', key, '"')), 0))), 1""").rows
    fields = [
        RawField(name, f"field_{index}", candidates=_candidates(type_)) for index, (name, type_) in enumerate(found)
    ]
    items = [f"CAST(try_element_at(lowered, lower({literal(f.name)})) AS string) AS {f.column}" for f in fields]
    query = f"""SELECT {", ".join((*items, MALFORMED, URI))}
        FROM (SELECT *, transform_keys(record, (key, value) -> lower(key)) AS lowered FROM ({records}))"""
    return RawFiles(query, fields)


def _records(texts: str) -> str:
    # Spark's parser ignores whatever follows the first value. Inside brackets, that is an error.
    values = "try_cast(try_parse_json(concat('[', text, ']')) AS array<variant>)"
    elements = f"flatten(transform({values}, v -> coalesce(try_cast(v AS array<variant>), array(v))))"
    # Two keys that differ only in case would be one column.
    distinct_keys = "size(array_distinct(transform(map_keys(parsed), key -> lower(key)))) = size(parsed)"
    return f"""SELECT {URI}, text, if({distinct_keys}, parsed, NULL) AS record,
               if({distinct_keys}, NULL, coalesce(to_json(element), text)) AS {MALFORMED}
        FROM (
            SELECT {URI}, if(size(elements) > 1, left(text, 4096), text) AS text, element,
                   try_cast(element AS map<string, variant>) AS parsed
            FROM (SELECT *, {elements} AS elements FROM ({texts}))
            LATERAL VIEW explode(coalesce(elements, array(CAST(NULL AS variant)))) AS element
        )"""


def _candidates(variant_type: str) -> tuple[str, ...]:
    """Spark's type for a variant's values, as types that a Delta column can have."""
    type_ = re.sub(r"\bDECIMAL\(\d+,\d+\)", "DOUBLE", variant_type)
    type_ = re.sub(r"\b(VOID|VARIANT)\b(?![:`])|\bOBJECT<>", "STRING", type_)
    type_ = re.sub(r"\bOBJECT<", "STRUCT<", type_)
    return () if type_ == "STRING" else (type_ if "<" in type_ else type_.lower(),)
