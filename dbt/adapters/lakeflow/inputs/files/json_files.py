"""JSON: a value on each line, or files whose arrays and objects span lines.

Records are parsed as variants, which keep numbers exactly as they are written.
"""

import re
from collections.abc import Sequence

from dbt.adapters.lakeflow.errors import DataError
from dbt.adapters.lakeflow.inputs.files.heads import Checks, group_by_start
from dbt.adapters.lakeflow.inputs.files.listing import File, open_files
from dbt.adapters.lakeflow.inputs.files.raw import MALFORMED, URI, Expected, RawField, RawFiles
from dbt.adapters.lakeflow.spec.files import FilesSpec
from dbt.adapters.lakeflow.spec.values import setting
from dbt.adapters.lakeflow.sql.quoting import literal, literals
from dbt.adapters.lakeflow.sql.types import Nested, Type, parse_type
from dbt.adapters.lakeflow.transport.client import Spark

# How a document starts: with an array, or with an object that goes on past its first line.
_ARRAY = r"\[(?![^\r\n]*\][ \t]*[\r\n]\s*\[)"
_OPEN_OBJECT = r"\{[^\r\n]*(?:[\r\n]\s*[^{\s]|[\[,:][ \t]*[\r\n]\s*\{)"
_DOCUMENT = rf"^(?:\xEF\xBB\xBF)?\s*(?:{_ARRAY}|{_OPEN_OBJECT})"
_ARRAY_OF_RECORDS = r"\A\[\s*\{"
_RECORD_ON_ONE_LINE = r"(?:\A|[\r\n])\{[^\r\n]*\}[ \t]*(?:[\r\n]|\z)"
_PADDING = "^[\\s\ufeff]+"
# A string cannot hold a line break, so this only ever stands between two values.
_BETWEEN_VALUES = r"([}\]])[ \t]*+[\r\n]\s*+(?=[{\[])"
# Spark's variants hold no more.
_LARGEST_DOCUMENT = 100 << 20


def read_json(spark: Spark, spec: FilesSpec, files: Sequence[File], _: Expected) -> list[RawFiles]:
    elements = _elements(spec, _texts(spark, spec, files))
    if name := spec.options.get("singleVariantColumn"):
        query = f"SELECT element, if(element IS NULL, text, NULL) AS {MALFORMED}, {URI} FROM ({elements})"
        return [RawFiles(query, [RawField(name, "element", "variant")], can_be_malformed=True)]
    records = _records(elements)
    found = spark.execute(_keys_and_types(records)).rows
    fields = [
        RawField(name, f"field_{index}", "variant", _candidates(spec, parse_type(type_)))
        for index, (name, type_) in enumerate(found)
    ]
    items = [f"try_element_at(lowered, lower({literal(field.name)})) AS {field.column}" for field in fields]
    query = f"""SELECT {", ".join((*items, MALFORMED, URI))}
        FROM (SELECT *, transform_keys(record, (key, value) -> lower(key)) AS lowered FROM ({records}))"""
    return [RawFiles(query, fields, can_be_malformed=True)]


def _texts(spark: Spark, spec: FilesSpec, files: Sequence[File]) -> str:
    by_form: dict[bool, list[File]] = {False: [], True: []}
    for alike in group_by_start(spark, spec, files, f"head RLIKE {literal(_DOCUMENT)}", Checks(utf8=True)):
        # Spark finds the ends of lines in UTF-8 only.
        by_form[re.match(_DOCUMENT, alike.text(spec)) is not None or spec.codec != "utf-8"] += alike.files
    for file in by_form[True]:
        if file.size > _LARGEST_DOCUMENT:
            raise DataError(
                f"{spec.shown(file.name)} is one JSON document of over {_LARGEST_DOCUMENT >> 20} MB.",
                "Save it as UTF-8 with one record on each line.",
            )
    text = "value" if spec.codec == "utf-8" else f"decode(CAST(value AS binary), {literal(spec.encoding)})"
    reads = {
        whole: f"SELECT regexp_replace({text}, {literal(_PADDING)}, '') AS text, input_file_name() AS {URI} "
        f"FROM {open_files(spark, spec, members, 'text', {'wholetext': setting(whole)})}"
        for whole, members in by_form.items()
        if members
    }
    parts = (_documents_or_lines(spec, read) if whole else read for whole, read in reads.items())
    return "\nUNION ALL\n".join(parts) or f"SELECT '' AS text, '' AS {URI}"


def _documents_or_lines(spec: FilesSpec, whole_files: str) -> str:
    """A bad line near its start makes a file of lines look like a document, and must not take the others with it."""
    document = f"regexp_replace(text, {literal(_BETWEEN_VALUES)}, '$1,')"
    may_be_lines = f"text NOT RLIKE {literal(_ARRAY_OF_RECORDS)} AND text RLIKE {literal(_RECORD_ON_ONE_LINE)}"
    parts = f"if({may_be_lines} AND {_values(spec, document)} IS NULL, split(text, '[\\r\\n]+'), array({document}))"
    return f"SELECT explode({parts}) AS text, {URI} FROM ({whole_files})"


def _values(spec: FilesSpec, text: str) -> str:
    """NULL if the text is not JSON."""
    # Spark's parser ignores whatever follows the first value. Inside brackets, that is an error.
    bracketed = f"concat('[', {text}, {literal(chr(10) + ']')})"
    settings = literals(part for pair in spec.reader_options("json").items() for part in pair)
    # As in Spark's reader, this one takes NaN and single quotes by default.
    parsed = f"from_json({bracketed}, 'variant'{settings and f', map({settings})'})"
    return f"try_cast({parsed if settings else f'coalesce(try_parse_json({bracketed}), {parsed})'} AS array<variant>)"


def _elements(spec: FilesSpec, texts: str) -> str:
    values = _values(spec, "text")
    elements = f"flatten(transform({values}, v -> coalesce(try_cast(v AS array<variant>), array(v))))"
    return f"""SELECT {URI}, text, element
        FROM (
            SELECT {URI}, if(size(elements) > 1, left(text, 4096), text) AS text, elements
            FROM (SELECT *, {elements} AS elements FROM ({texts}))
        )
        LATERAL VIEW explode(coalesce(elements, array(CAST(NULL AS variant)))) AS element"""


def _records(elements: str) -> str:
    # Two keys that differ only in case would be one column.
    distinct_keys = "size(array_distinct(transform(map_keys(parsed), key -> lower(key)))) = size(parsed)"
    whole = f"parsed IS NOT NULL AND {distinct_keys}"
    return f"""SELECT {URI}, text, if({whole}, parsed, NULL) AS record,
               if({whole}, NULL, coalesce(to_json(element), text)) AS {MALFORMED}
        FROM (SELECT *, try_cast(element AS map<string, variant>) AS parsed FROM ({elements}))"""


def _keys_and_types(records: str) -> str:
    """In the order of the files, which a variant forgets. Of an array, `written` has the first record's keys."""
    written = "json_object_keys(trim(LEADING '[ \\t\\r\\n' FROM text))"
    among_later = """greatest(size(written), 0) + instr(text, concat('"', key, '"'))"""
    return f"""SELECT min_by(key, {URI}), schema_of_variant_agg(value)
        FROM (SELECT {URI}, record, text, {written} AS written FROM ({records}))
        LATERAL VIEW explode(record) AS key, value
        GROUP BY lower(key)
        ORDER BY min(struct({URI}, coalesce(nullif(array_position(written, key), 0), {among_later}))), 1"""


def _candidates(spec: FilesSpec, found: Type) -> tuple[Type, ...]:
    """Numbers are doubles if that keeps their digits. What fits no other type stays JSON text."""
    if spec.flag("primitivesAsString"):
        return _storable(found, {}), "string"
    exact = {"bigint": "bigint", "boolean": "boolean"}
    rounded = {**exact, "decimal": "double", "double": "double"}
    return tuple(dict.fromkeys((_storable(found, rounded), _storable(found, exact), "string")))


def _storable(found: Type, leaves: dict[str, str]) -> Type:
    if isinstance(found, str):
        return leaves.get(found.partition("(")[0], "string")
    parts: dict[str, tuple[str, Type]] = {}
    for name, part in found.parts:
        parts.setdefault(name.lower(), (name, _storable(part, leaves)))
    return Nested(found.kind, tuple(parts.values())) if parts else "string"
