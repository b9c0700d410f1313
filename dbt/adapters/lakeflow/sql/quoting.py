"""The one place where text becomes SQL."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# Spark expands ${...} before it parses a statement, even inside a string.
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\0": "\\u0000"})
_ESCAPED = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[01][0-7]{2}|.)|''|\"\"", re.DOTALL)
_KEY_MARK = "/*key*/"
_MARKED_KEY = re.compile(f"{re.escape(_KEY_MARK)}.*?{re.escape(_KEY_MARK)}")
_MEANINGS = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": "\\%", "_": "\\_"}


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def identifiers(names: Iterable[str], qualifier: str = "") -> str:
    prefix = f"{qualifier}." if qualifier else ""
    return ", ".join(prefix + identifier(name) for name in names)


def literal(text: str) -> str:
    return "'" + text.translate(_ESCAPES).replace("${", "$\\{") + "'"


def literal_text(written: str) -> str:
    """Return the text that Spark reads from a string literal."""

    def meaning(escape: re.Match[str]) -> str:
        code = escape[1]
        if code is None:
            return written[0] if escape[0][0] == written[0] else escape[0]
        if len(code) == 1:
            return _MEANINGS.get(code, code)
        return chr(int(code[1:], 16) if code[0] in "uU" else int(code, 8))

    return written[2:-1] if written[0] in "rR" else _ESCAPED.sub(meaning, written[1:-1])


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def marked_key(constant: str) -> str:
    """Mark a constant that comes from a table's rows, for `without_keys`."""
    return f"{_KEY_MARK}{constant}{_KEY_MARK}"


def without_keys(sql: str) -> str:
    """Return a statement as a log may have it. A row can be erased from its tables, but not from a log."""
    return _MARKED_KEY.sub("<key>", sql)


def without_key_marks(sql: str) -> str:
    return _MARKED_KEY.sub(lambda marked: marked[0][len(_KEY_MARK) : -len(_KEY_MARK)], sql)


def timestamp(epoch_milliseconds: int) -> str:
    return f"timestamp_millis({epoch_milliseconds})"


def assignments(pairs: Mapping[str, str]) -> str:
    """Return the bracketed list that TBLPROPERTIES and OPTIONS take."""
    return "(" + ", ".join(f"{literal(key)} = {literal(value)}" for key, value in pairs.items()) + ")"


def rows_from_json(rows: Sequence[Mapping[str, Any]], fields: str) -> str:
    """Return a query for these rows. One literal parses far faster than a long VALUES list."""
    text = literal(json.dumps(rows, separators=(",", ":")))
    return f"SELECT inline(from_json({text}, {literal(f'array<struct<{fields}>>')}, map('mode', 'FAILFAST')))"


def row_as_json(columns: str, length: int = 1000) -> str:
    """Return SQL for these columns as JSON, cut to `length` characters for a message."""
    return f"left(to_json(struct({columns}), map('ignoreNullFields', 'false')), {length})"


def glob_literal(path: str) -> str:
    """Return a Hadoop glob that matches this path and no other."""
    return re.sub(r"([\\*?\[\]{},])", r"\\\1", path)


def glob_of(folder: str, names: Iterable[str]) -> str:
    """Return a Hadoop glob for exactly these files. Spark silently skips any that are missing."""
    # With a slash in the list, Hadoop looks up each name rather than list the folder and match every entry against
    # every name. That step uses up one level of escapes.
    members = (f"./{glob_literal(glob_literal(name))}" for name in names)
    return f"{glob_literal(folder)}/{{{','.join(members)}}}"


def subquery(sql: str) -> str:
    """Bracket users' SQL, which may end in a line comment."""
    return f"(\n{sql}\n)"


def opaque(condition: str) -> str:
    """Wrap a condition so that Spark's optimiser takes it to be random, and leaves it alone.

    Spark would restate a filter on many columns for each combination of their later aliases. That takes time and memory
    that double with each column.
    """
    return f"if(spark_partition_id() < 0, false, {condition})"


def any_holds(conditions: Iterable[str]) -> str:
    """Return a condition, never NULL, that is true if any of these is.

    It is a CASE, as a long chain of ORs would overflow the stack of Spark's planner, and brackets slow its parser.
    """
    cases = "".join(f"WHEN {condition} THEN true " for condition in conditions)
    return f"CASE {cases}ELSE false END" if cases else "false"


def same_values(names: Iterable[str], left: str, right: str) -> str:
    """Return a null-safe comparison of these columns between two aliases."""
    return " AND ".join(f"{left}.{name} <=> {right}.{name}" for name in map(identifier, names)) or "true"
