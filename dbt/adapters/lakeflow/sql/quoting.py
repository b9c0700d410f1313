"""The one place where text becomes SQL."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# Spark expands ${...} before it parses a statement, even inside a string.
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\0": "\\u0000"})


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def identifiers(names: Iterable[str], qualifier: str = "") -> str:
    prefix = f"{qualifier}." if qualifier else ""
    return ", ".join(prefix + identifier(name) for name in names)


def literal(text: str) -> str:
    return "'" + text.translate(_ESCAPES).replace("${", "$\\{") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def timestamp(epoch_milliseconds: int) -> str:
    return f"timestamp_millis({epoch_milliseconds})"


def assignments(pairs: Mapping[str, str]) -> str:
    """The bracketed list that TBLPROPERTIES and OPTIONS take."""
    return "(" + ", ".join(f"{literal(key)} = {literal(value)}" for key, value in pairs.items()) + ")"


def rows_from_json(rows: Sequence[Mapping[str, Any]], fields: str) -> str:
    """A query for these rows. One literal parses far faster than a long VALUES list."""
    text = literal(json.dumps(rows, separators=(",", ":")))
    return f"SELECT inline(from_json({text}, {literal(f'array<struct<{fields}>>')}, map('mode', 'FAILFAST')))"


def glob_literal(path: str) -> str:
    """A Hadoop glob that matches this path and no other."""
    return re.sub(r"([\\*?\[\]{},])", r"\\\1", path)


def glob_of(folder: str, names: Iterable[str]) -> str:
    """A Hadoop glob for exactly these files. Spark silently skips any that are missing."""
    members = [glob_literal(name) for name in names]
    if any("/" in member for member in members):
        # Hadoop expands such a list in a step of its own, which uses up one level of escapes.
        members = [glob_literal(member) for member in members]
    return f"{glob_literal(folder)}/{{{','.join(members)}}}"


def subquery(sql: str) -> str:
    """Bracket users' SQL, which may end in a line comment."""
    return f"(\n{sql}\n)"


def same_values(names: Iterable[str], left: str, right: str) -> str:
    """A null-safe comparison of these columns between two aliases."""
    return " AND ".join(f"{left}.{name} <=> {right}.{name}" for name in map(identifier, names)) or "true"
