"""Files that a query names like a table, as in json.`/Volumes/shop/orders`."""

import re
from collections.abc import Callable

from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.tokens import Edit, splice, tokenize, word_at

_FORMATS = ("avro", "binaryfile", "csv", "delta", "json", "orc", "parquet", "text", "xml")
_MAY_HAVE_ONE = re.compile(r"\.\s*`[^`]*/")


def with_mapped_paths(sql: str, mapped: Callable[[str], str | None]) -> str:
    """Replace each such path for which `mapped` gives another."""
    tokens = tokenize(sql) if _MAY_HAVE_ONE.search(sql) else []
    paths = (
        token
        for index, token in enumerate(tokens[2:], 2)
        if sql[token.start] == "`" and word_at(tokens, index - 1) == "." and tokens[index - 2].text.lower() in _FORMATS
    )
    return splice(sql, (Edit(each.start, each.end + 1, identifier(to)) for each in paths if (to := mapped(each.text))))
