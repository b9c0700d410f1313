"""Give raw values their types without changing any, and tell which ones do not fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.inputs.files.raw import RawField, RawFiles
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.transport.client import Spark

_DAY = r"\d{4}-\d\d-\d\d"
# Spark's casts take more, such as 007 for a number and 2024 for a date, but that would alter the value.
_SPELLINGS = {
    "bigint": r"0|-?[1-9]\d*",
    "double": r"-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?",
    "boolean": r"(?i:true|false)",
    "date": _DAY,
    "timestamp": _DAY + r"([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?",
}
_KEYS_WITH_VALUES = literal('":(?!null)')


@dataclass(frozen=True)
class Conversion:
    value: str
    # None when every value fits.
    fits: str | None = None


def convert(field: RawField, type_: str, inferred: bool) -> Conversion:
    """A type that the user declared takes whatever Spark can cast; an inferred one must keep the value."""
    raw = field.column
    if field.type == type_:
        return Conversion(raw)
    cast = f"try_cast({raw} AS {type_})"
    if field.type != "string":
        return _checked(raw, cast, f"try_cast({cast} AS {field.type}) <=> {raw}")
    if "<" in type_:
        # from_json silently leaves out nested fields that it does not know or cannot convert.
        parsed = f"from_json({raw}, {literal(type_)})"
        kept, given = (f"regexp_count({text}, {_KEYS_WITH_VALUES})" for text in (f"to_json({parsed})", raw))
        return Conversion(parsed, f"({raw} IS NULL OR {kept} <=> {given})")
    cast = f"try_cast(trim({raw}) AS {type_})"
    tests = [f"{cast} IS NOT NULL"]
    if inferred and type_ in _SPELLINGS:
        tests.append(f"trim({raw}) RLIKE {literal(f'^(?:{_SPELLINGS[type_]})$')}")
    if inferred and type_ == "double":
        exact = "decimal(38, 18)"
        tests.append(
            f"(length({raw}) <= 15 OR {raw} RLIKE '[eE]' "
            f"OR try_cast({raw} AS {exact}) = try_cast(CAST({cast} AS string) AS {exact}))"
        )
    return _checked(f"nullif(trim({raw}), '')", cast, " AND ".join(tests))


def infer_types(spark: Spark, raw: RawFiles, fields: Sequence[RawField]) -> dict[str, str]:
    """For each field's column, the first candidate type that all of its values fit."""
    types = {field.column: field.type for field in fields}
    undecided = []
    for field in fields:
        if field.candidates and "<" in field.candidates[0]:
            types[field.column] = field.candidates[0]
        elif field.candidates:
            undecided.append(field)
    if undecided:
        choices = spark.row(f"SELECT {', '.join(map(_first_fit, undecided))} FROM ({raw.query})")
        types |= {field.column: choice for field, choice in zip(undecided, choices, strict=True)}
    return types


def _checked(given: str, cast: str, test: str) -> Conversion:
    fits = f"({given} IS NULL OR ({test}) IS TRUE)"
    return Conversion(f"if({fits}, {cast}, NULL)", fits)


def _first_fit(field: RawField) -> str:
    tests = "".join(
        f"WHEN bool_and({convert(field, type_, inferred=True).fits}) THEN {literal(type_)} "
        for type_ in field.candidates
    )
    return f"CASE WHEN count(nullif(trim({field.column}), '')) = 0 THEN 'string' {tests}ELSE 'string' END"
