"""Cast text to a declared type. The result is NULL unless all of the text is a value that the type can hold.

Spark's own casts read `2024-01-05 is wrong` and `2024` as dates, `12F` as 12, and `1e50` as a float's infinity.
"""

from dbt.adapters.lakeflow.sql.quoting import literal

# With three digits after it, a point may stand between thousands.
AMBIGUOUS_POINT = r"-?[1-9]\d{0,2}\.\d{3}"
_INTEGERS = ("tinyint", "byte", "smallint", "short", "int", "integer", "bigint", "long")
_FLOATS = ("float", "real", "double")
_DAY = r"^\s*[+-]?\d{4,7}-\d\d?-\d\d?"
_UTC = r" ?(Z|UTC|[+-]00(:?00)?)?"
_WHOLE_TEXT = {
    "date": rf"{_DAY}([T ]00:00(:00(\.0+)?)?{_UTC})?\s*$",
    "timestamp": _DAY,
    "timestamp_ltz": _DAY,
    "timestamp_ntz": rf"{_DAY}([T ][\d:.]*{_UTC})?\s*$",
}


def cast_text(text: str, type_: str) -> str:
    """Return SQL that casts text to a type, or gives NULL. Digits beyond the precision are rounded off, as in SQL."""
    name, cast = type_.strip().lower(), f"try_cast({text} AS {type_})"
    if name in _INTEGERS:
        return f"coalesce({cast}, try_cast({without_zero_fraction(text)} AS {type_}))"
    if name in _FLOATS:
        is_plain = f"{text} RLIKE '^[-0-9.]{{1,30}}$'"
        is_java = f"{text} RLIKE {literal(r'(?i)[0-9.][df]|x')}"
        return f"CASE WHEN {is_plain} THEN {cast} WHEN NOT ({is_java} OR {is_out_of_range(text, cast)}) THEN {cast} END"
    if name not in _WHOLE_TEXT:
        return cast
    # Far cheaper than the pattern, and true of nearly every date.
    usual = f"(octet_length({text}) = 10 AND substring({text}, 8, 1) = '-') OR " if name == "date" else ""
    return f"if({usual}{text} RLIKE {literal(_WHOLE_TEXT[name])}, {cast}, NULL)"


def without_zero_fraction(text: str) -> str:
    """Return SQL that gives `101` for `101.0`, and an empty string for any other kind of text."""
    pattern = rf"^\s*(?!{AMBIGUOUS_POINT}\s*$)([-+]?\d+)\.0+\s*$"
    return f"regexp_extract({text}, {literal(pattern)}, 1)"


def is_out_of_range(text: str, cast: str) -> str:
    """Return a condition for a number that its cast to a float or a double has made infinite, or zero."""
    return f"(abs({cast}) = double('inf') AND {text} RLIKE '[0-9]') OR ({cast} = 0 AND {text} RLIKE '^[^eE]*[1-9]')"
