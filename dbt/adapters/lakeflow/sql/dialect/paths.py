"""Files that a query names like a table, as in json.`/Volumes/shop/orders`."""

import re
from collections.abc import Callable

from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.tokens import Edit, splice, tokenize

_FORMATS = ("avro", "binaryfile", "csv", "delta", "json", "orc", "parquet", "text", "xml")
_MAY_HAVE_ONE = re.compile(r"\.`[^`]*/")


def with_mapped_paths(sql: str, mapped: Callable[[str], str | None]) -> str:
    """Replace each such path for which `mapped` gives another.

    A space is put before it, by which it is not mapped again if the same SQL comes by twice.
    """
    tokens = tokenize(sql) if _MAY_HAVE_ONE.search(sql) else []
    paths = (
        token
        for format_, token in zip(tokens, tokens[2:], strict=False)
        if format_.text.lower() in _FORMATS and sql.startswith(".`", token.start - 1)
    )
    return splice(sql, (Edit(p.start, p.end + 1, f" {identifier(to)}") for p in paths if (to := mapped(p.text))))
