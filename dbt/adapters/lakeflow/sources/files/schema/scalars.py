"""Give a single value its type. The result is NULL where the value does not fit."""

from dbt.adapters.lakeflow.sources.files.spec import ValueFormat
from dbt.adapters.lakeflow.sql.casts import AMBIGUOUS_POINT, cast_text, is_out_of_range, without_zero_fraction
from dbt.adapters.lakeflow.sql.quoting import literal
from dbt.adapters.lakeflow.sql.types import is_decimal, is_integer, is_number

_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
WHOLE_NUMBER = r"0|-?[1-9]\d*"
_NUMBER = r"-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?|[eE][+-]\d+)?"
# Spark's casts take more, such as 007 for a number and 2024 for a date, but that would alter the value.
_UNALTERED = {
    "boolean": r"(?i:true|false)",
    "date": _DAY,
    "timestamp": rf"{_DAY}({_TIME} ?(Z|UTC|[+-]\d\d(:?\d\d)?)?)?",
    "timestamp_ntz": rf"{_DAY}({_TIME})?",
}
_TIMES = ("date", "timestamp", "timestamp_ntz")
# With an exponent, programs write a double in up to this many digits.
_DIGITS_OF_A_DOUBLE = 19


def from_text(text: str, type_: str, value_format: ValueFormat, inferred: bool) -> str:
    """Return SQL that converts text to a type.

    A type that the user declared may round the value; an inferred one must keep it.
    """
    if type_ == "variant":
        return f"try_parse_json({text})"
    if not (inferred or value_format.patterns or value_format.separators or value_format.floats):
        return cast_text(text, type_)
    text = f"trim({text})"
    if pattern := value_format.patterns.get(type_):
        return f"CAST(try_to_timestamp({text}, {literal(pattern)}) AS {type_})"
    if is_number(type_):
        text = _plain_number(text, type_, value_format)
        return _exact_number(text, type_, value_format) if inferred else cast_text(text, type_)
    if not inferred or type_ not in _UNALTERED:
        return cast_text(text, type_)
    return f"if({matches(text, _UNALTERED[type_])}, try_cast({text} AS {type_}), NULL)"


def from_typed(value: str, found: str, type_: str, inferred: bool) -> str:
    """Return SQL that converts a value from the type `found` to `type_`."""
    if type_ == "string" and found == "binary":
        return f"try_validate_utf8(CAST({value} AS string))"
    cast = f"try_cast({value} AS {type_})"
    if type_ in ("string", "variant"):
        return cast
    if is_number(found) and is_number(type_) and not (inferred or is_integer(type_)):
        return f"if({is_out_of_range(f'CAST({value} AS string)', cast)}, NULL, {cast})" if type_ == "float" else cast
    if (is_number(found) and is_number(type_)) or (found in _TIMES and type_ in _TIMES):
        return f"if(try_cast({cast} AS {found}) = {value}, {cast}, NULL)"
    return from_text(f"CAST({value} AS string)", type_, ValueFormat(), inferred)


def matches(text: str, pattern: str) -> str:
    return f"{text} RLIKE {literal(f'^(?:{pattern})$')}"


def _exact_number(text: str, type_: str, value_format: ValueFormat) -> str:
    cast = f"try_cast({text} AS {type_})"
    if is_integer(type_):
        whole = WHOLE_NUMBER + (r"|0\d\d?" if value_format.pads_numbers else "")
        rounded = f"try_cast({without_zero_fraction(text)} AS {type_})"
        return f"CASE WHEN {matches(text, whole)} THEN {cast} WHEN {matches(text, _NUMBER)} THEN {rounded} END"
    sure = f"(?!{AMBIGUOUS_POINT}$)" if value_format.has_decimal_commas else ""
    same_digits = f"{_digits(text)} = {_digits(f'CAST({cast} AS string)')}"
    if is_decimal(type_):
        return f"if({matches(text, sure + _NUMBER)} AND {same_digits}, {cast}, NULL)"
    is_exact = same_digits
    if type_ == "double":
        is_ordinary = f"length({_digits(text)}) <= {_DIGITS_OF_A_DOUBLE} AND abs({cast}) BETWEEN 1e-307 AND 1e308"
        is_exact = f"if({text} RLIKE '[eE]', {is_ordinary}, length({text}) <= 15) OR {same_digits}"
    return f"if({matches(text, f'{sure}{_NUMBER}|NaN|-?Infinity')} AND ({is_exact}), {cast}, NULL)"


def _digits(number: str) -> str:
    """Return SQL for a number's significant digits."""
    return f"regexp_replace({number}, '^[-0.]+|[0.]*([eE].*)?$|[.]', '')"


def _plain_number(text: str, type_: str, value_format: ValueFormat) -> str:
    plain = text
    if value_format.separators:
        point, group = (f"\\Q{symbol}\\E" if symbol.strip() else "\\h" for symbol in value_format.separators)
        # Group separators must stand between thousands, or 1.5 would be read as 15.
        written = literal(rf"^[-+]?(\d+|\d{{1,3}}({group}\d{{3}})+)({point}\d+)?([eE][-+]?\d+)?$")
        bare = f"regexp_replace(regexp_replace({text}, {literal(group)}, ''), {literal(point)}, '.')"
        plain = f"if({text} RLIKE {written}, {bare}, NULL)"
    if value_format.floats and type_ in ("float", "double"):
        words = "".join(f"WHEN {literal(own)} THEN {literal(word)} " for own, word in value_format.floats.items())
        plain = f"CASE {text} {words}ELSE {plain} END"
    return plain
