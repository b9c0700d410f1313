"""Under --empty and --sample, dbt writes each ref as a subquery. A stream must be read inside that, not over it."""

from collections.abc import Iterator, Sequence

from sqlglot.tokens import Token

from dbt.adapters.lakeflow.sql.extensions.forms import (
    FILE_METADATA,
    FileCall,
    find_forms,
    replace_forms,
    uses_file_metadata,
)
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases
from dbt.adapters.lakeflow.sql.tokens import Edit, closing_bracket, splice, tokenize, word, word_at


def with_limits_inside(sql: str, is_empty: bool) -> str:
    """Move each stream inside the subquery with which dbt limits it for a sample run.

    With `is_empty`, files and topics give no rows either, though dbt knows nothing of them.
    """
    limits = list(_limited_inputs(sql, tokenize(sql)))
    conditions = {find_forms(f"SELECT * FROM stream({edit.text})")[0].source: where for edit, where in limits}
    sql, queries = with_watermark_aliases(splice(sql, (edit for edit, _ in limits))), {}
    for form in find_forms(sql):
        if condition := "false" if is_empty else conditions.get(form.source):
            metadata = f", {FILE_METADATA}" if isinstance(form.source, FileCall) and uses_file_metadata(sql) else ""
            queries[form] = f"SELECT *{metadata} FROM {sql[form.start : form.stop]} WHERE {condition}"
    return replace_forms(sql, queries)


def _limited_inputs(sql: str, tokens: Sequence[Token]) -> Iterator[tuple[Edit, str]]:
    """Yield, for each input that dbt has limited, the edit that leaves it bare and the condition that this removes."""
    for index in range(len(tokens)):
        if [word_at(tokens, index + offset) for offset in range(4)] != ["(", "select", "*", "from"]:
            continue
        before = word_at(tokens, index - 1 - (word_at(tokens, index - 1) == "("))
        closing = closing_bracket(tokens, index) or index
        where = next((each for each in range(index, closing) if word(tokens[each]) == "where"), None)
        if where is None or not (before == "stream" or word_at(tokens, index + 4) == "read_files"):
            continue
        condition = [word(token) for token in tokens[where + 1 : closing]]
        if condition == ["false"] or (">=" in condition and condition[-2:] == ["<", ""]):
            relation = sql[tokens[index + 4].start : tokens[where - 1].end + 1]
            edit = Edit(tokens[index].start, tokens[closing].end + 1, relation)
            yield edit, sql[tokens[where].end + 1 : tokens[closing].start]
