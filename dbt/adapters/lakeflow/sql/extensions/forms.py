"""Find `stream`, `read_files` and `read_kafka` in SQL, and replace them with relations that Spark can read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sqlglot.tokens import Token, TokenType

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, literal, literal_text, subquery
from dbt.adapters.lakeflow.sql.tokens import STRINGS, Edit, closing_bracket, splice, tokenize, word, word_at

FILE_METADATA = "_metadata"
_HINT = re.compile("stream|read_files|read_kafka", re.IGNORECASE)
_CLAUSE_AFTER_FROM = {
    *("where", "group by", "having", "window", "qualify", "order by", "sort by", "cluster by"),
    *("distribute by", "limit", "offset", "union", "intersect", "except", "minus", "lateral", "select"),
}
_NOT_AN_ALIAS = _CLAUSE_AFTER_FROM | {
    *("join", "inner", "left", "right", "full", "cross", "semi", "anti", "natural", "on", "using"),
    *("pivot", "unpivot", "tablesample", "version", "timestamp", "for", "with", "watermark", "as"),
}


@dataclass(frozen=True)
class FileCall:
    """The arguments of a call of `read_files`."""

    location: str
    options: tuple[tuple[str, str], ...]

    @property
    def sql(self) -> str:
        options = (f"{identifier(name)} => {literal(value)}" for name, value in self.options)
        return f"read_files({', '.join((literal(self.location), *options))})"


@dataclass(frozen=True)
class KafkaCall:
    """The arguments of a call of `read_kafka`."""

    options: tuple[tuple[str, str], ...] = field(repr=False)


@dataclass(frozen=True)
class Form:
    """One `stream x`, or one call of `read_files` or `read_kafka`, and where it stands in the text."""

    source: TableName | FileCall | KafkaCall
    streamed: bool
    start: int
    stop: int
    alias: str | None
    # Where each `*` that selects this form's columns ends.
    stars: tuple[int, ...]
    # The options in `with (...)` on a streamed table.
    options: tuple[tuple[str, str], ...] = ()


@dataclass
class _Level:
    """What the scan knows about one depth of brackets."""

    select: int | None = None
    in_from: bool = False


def find_forms(sql: str) -> list[Form]:
    """Return each `stream`, `read_files` and `read_kafka` in the SQL, in order."""
    if not _HINT.search(sql):
        return []
    tokens = tokenize(sql)
    forms: list[Form] = []
    for index, select in relation_starts(tokens):
        if not forms or tokens[index].start >= forms[-1].stop:
            forms += filter(None, [_form_at(sql, tokens, index, select)])
    return forms


def streamed_tables(sql: str) -> list[TableName]:
    """Return the tables that the SQL reads with `stream`, in order."""
    return [form.source for form in find_forms(sql) if form.streamed and isinstance(form.source, TableName)]


def relation_names(sql: str) -> set[str]:
    """Return the words, in lower case, that stand where a table or a CTE is read."""
    tokens = tokenize(sql)
    starts = {index for index, _ in relation_starts(tokens)}
    starts |= {index + 1 for index, token in enumerate(tokens) if word(token) in ("from", "join", "table")}
    starts |= {
        index + 1 + (word_at(tokens, index + 1) == "(") for index in starts if word_at(tokens, index) == "stream"
    }
    return {tokens[i].text.lower() for i in starts if i < len(tokens) and word_at(tokens, i + 1) != "."}


def ends_from_clause(keyword: str) -> bool:
    return keyword in _CLAUSE_AFTER_FROM


def uses_file_metadata(sql: str) -> bool:
    return any(t.text.lower() == FILE_METADATA and t.token_type not in STRINGS for t in tokenize(sql))


def replace_forms(sql: str, queries: Mapping[Form, str]) -> str:
    """Put a query in the place of each form.

    Where the SQL uses `_metadata`, a query for files must end with that column; `*` is made to skip it.
    """
    edits = set()
    hide_metadata = uses_file_metadata(sql)
    for form, query in queries.items():
        text = subquery(query)
        if isinstance(form.source, TableName) and form.alias is None:
            text += f" AS {identifier(form.source.name)}"
        edits.add(Edit(form.start, form.stop, text))
        if isinstance(form.source, FileCall) and hide_metadata:
            edits.update(_hide_metadata(sql, star) for star in form.stars)
    return splice(sql, edits)


def with_canonical_strings(sql: str) -> str:
    """Rewrite each string as a single literal, in which only backslashes escape."""
    runs = [list(run) for is_string, run in groupby(tokenize(sql), lambda t: t.token_type in STRINGS) if is_string]
    return splice(sql, (Edit(run[0].start, run[-1].end + 1, literal(_constant(sql, run))) for run in runs))


def _hide_metadata(sql: str, star: int) -> Edit:
    existing = re.match(r"\s*except\s*\(", sql[star:], re.IGNORECASE)
    if existing:
        return Edit(star + existing.end(), star + existing.end(), f"{FILE_METADATA}, ")
    return Edit(star, star, f" EXCEPT ({FILE_METADATA})")


def relation_starts(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """Yield the index of each token that begins an item of a FROM clause, with that of its SELECT."""
    levels = [_Level()]
    expecting = False
    for index, token in enumerate(tokens):
        text, level = word(token), levels[-1]
        if expecting and level.select is not None and text not in ("(", "select", "with"):
            yield index, level.select
        if word_at(tokens, index - 1) == ".":
            expecting = False
        elif text == "(":
            levels.append(_Level(level.select, True) if expecting else _Level())
        elif text == ")":
            levels, expecting = levels[:-1] or [_Level()], False
        elif text in ("select", "with") and not (text == "with" and level.in_from and not expecting):
            level.select, level.in_from, expecting = index, False, False
        elif text == "from":
            expecting = level.select is not None and word_at(tokens, index - 1) != "distinct"
            level.in_from = level.in_from or expecting
        else:
            level.in_from = level.in_from and text not in _CLAUSE_AFTER_FROM
            expecting = level.in_from and text in ("join", ",")


def _form_at(sql: str, tokens: Sequence[Token], first: int, select: int) -> Form | None:
    streamed = word(tokens[first]) == "stream" and (word_at(tokens, first + 1) == "(" or is_name(tokens, first + 1))
    bracketed = streamed and word_at(tokens, first + 1) == "("
    index = first + streamed + bracketed
    called = word_at(tokens, index) if word_at(tokens, index + 1) == "(" else ""
    source: TableName | FileCall | KafkaCall
    if called == "read_kafka":
        source, index = _kafka_call(sql, tokens, index + 1)
    elif called == "read_files":
        source, index = _file_call(sql, tokens, index + 1)
    elif streamed:
        source, index = _table_name(tokens, index)
    else:
        return None
    if bracketed:
        if word_at(tokens, index) != ")":
            raise ConfigError("stream(...) takes one table, or one call of read_files or read_kafka.")
        index += 1
    options: tuple[tuple[str, str], ...] = ()
    if word_at(tokens, index) == "with":
        if not isinstance(source, TableName):
            raise ConfigError(f"{called}() takes no `with (...)`.", "Put its options in the call.")
        options, index = _stream_options(sql, tokens, index + 1)
    alias_at = index + (word_at(tokens, index) == "as")
    alias = tokens[alias_at].text if alias_at < len(tokens) and is_name(tokens, alias_at) else None
    stars = tuple(_stars(tokens, select, first, alias))
    return Form(source, streamed, tokens[first].start, tokens[index - 1].end + 1, alias, stars, options)


def is_name(tokens: Sequence[Token], index: int) -> bool:
    """Return whether the token can be a table's name or alias, and is no keyword that may follow one."""
    if index >= len(tokens):
        return False
    text = word(tokens[index])
    return tokens[index].token_type == TokenType.IDENTIFIER or (text.isidentifier() and text not in _NOT_AN_ALIAS)


def _table_name(tokens: Sequence[Token], index: int) -> tuple[TableName, int]:
    if word_at(tokens, index) in ("(", "select") or not is_name(tokens, index):
        raise ConfigError("stream() takes a name, and cannot be over a subquery.", "Make the subquery a CTE.")
    parts = [tokens[index].text]
    while word_at(tokens, index + 1) == "." and index + 2 < len(tokens):
        index += 2
        parts.append(tokens[index].text)
    return TableName.of(*parts), index + 1


def _arguments(tokens: Sequence[Token], opening: int) -> tuple[list[list[Token]], int | None]:
    """Return the tokens of each argument, and the index of the closing bracket."""
    closing = closing_bracket(tokens, opening)
    arguments: list[list[Token]] = [[]]
    for token in tokens[opening + 1 : closing]:
        if word(token) == ",":
            arguments.append([])
        else:
            arguments[-1].append(token)
    return arguments, closing


def _stream_options(sql: str, tokens: Sequence[Token], opening: int) -> tuple[tuple[tuple[str, str], ...], int]:
    options, closing = _arguments(tokens, opening)
    well_formed = all(len(option) == 1 or (len(option) == 3 and word(option[1]) == "=") for option in options)
    if not (word_at(tokens, opening) == "(" and closing and well_formed):
        raise ConfigError("A stream's options take constant values.", "For example: with (readChangeFeed = true).")
    return tuple((o[0].text, _constant(sql, o[2:]) if o[1:] else "true") for o in options), closing + 1


def _file_call(sql: str, tokens: Sequence[Token], opening: int) -> tuple[FileCall, int]:
    (location, *options), closing = _arguments(tokens, opening)
    for option in options:
        if len(option) == 4 and word(option[2]) in ("date", "timestamp"):
            del option[2]
    if not (
        closing
        and location
        and all(token.token_type in STRINGS for token in location)
        and all(map(_is_named_constant, options))
    ):
        raise ConfigError(
            "read_files() takes a path in quotes, then options with constant values.",
            "For example: read_files('landing/orders', format => 'csv', header => true).",
        )
    pairs = tuple((option[0].text, _constant(sql, option[2:])) for option in options)
    return FileCall(_constant(sql, location), pairs), closing + 1


def _kafka_call(sql: str, tokens: Sequence[Token], opening: int) -> tuple[KafkaCall, int]:
    options, closing = _arguments(tokens, opening)
    if not (closing and all(map(_is_named_constant, options))):
        raise ConfigError(
            "read_kafka() takes options with constant values. A name with dots goes in backticks.",
            "For example: read_kafka(bootstrapServers => 'broker:9092', subscribe => 'orders').",
        )
    return KafkaCall(tuple((option[0].text, _constant(sql, option[2:])) for option in options)), closing + 1


def _is_named_constant(option: Sequence[Token]) -> bool:
    is_named = len(option) >= 3 and word(option[1]) == "=>"
    return is_named and (len(option) == 3 or all(token.token_type in STRINGS for token in option[2:]))


def _constant(sql: str, tokens: Sequence[Token]) -> str:
    if tokens[0].token_type not in STRINGS:
        return tokens[0].text
    literals: list[str] = []
    for token in tokens:
        written = sql[token.start : token.end + 1]
        # sqlglot splits 'it''s' in two, where Spark reads one doubled quote.
        doubled = bool(literals) and sql[token.start - 1] == written[0]
        literals.append(literals.pop() + written if doubled else written)
    return "".join(map(literal_text, literals))


def _stars(tokens: Sequence[Token], select: int, relation: int, alias: str | None) -> Iterator[int]:
    depth = 0
    for index in range(select, relation):
        text, before = word(tokens[index]), word_at(tokens, index - 1)
        depth += {"(": 1, ")": -1}.get(text, 0)
        bare = before in ("select", "distinct", "all", ",") or tokens[index - 1].token_type == TokenType.HINT
        qualified = before == "." and tokens[index - 2].text.lower() == (alias or "").lower()
        if text == "*" and depth == 0 and (bare or qualified):
            yield tokens[index].end + 1
