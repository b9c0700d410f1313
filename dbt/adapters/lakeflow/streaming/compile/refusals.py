"""What a stream cannot do, because no rows that are appended batch by batch would be right."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.functions import aggregate_calls, is_aggregate_name
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, function_name
from dbt.adapters.lakeflow.sql.tokens import tokenize, word

_WHOLE_INPUT_CLAUSES = {
    **{"qualify": "QUALIFY", "limit": "LIMIT", "offset": "OFFSET"},
    **{"sample": "TABLESAMPLE", "pivots": "PIVOT"},
}
_BY_KEY = "Set `deduplicate_by` to keep the first row of each key, or use apply_changes to keep the latest"
_WORDS_TO_UNDERSTAND = {
    *("distinct", "group by", "over", "limit", "offset", "join", "union", "intersect", "minus", "pivot"),
    *("tablesample", "aggregate", "with", "filter"),
}


def refusal(construct: str, place: str = " over a stream", way_out: str = "") -> ConfigError:
    """Return the error for a construct that needs all rows at once."""
    return ConfigError(
        f"{construct}{place} needs all rows at once, and a stream sees only the new ones.",
        f"{way_out}, or do it in a materialized_view." if way_out else "Do that part in a materialized_view.",
    )


def require_plain(sql: str, unknown: NotUnderstood) -> None:
    """Refuse SQL that cannot be parsed, unless nothing in it could need more than its own row."""
    words = [word(token) for token in tokenize(sql)]
    if words.count("select") > 1 or any(each in _WORDS_TO_UNDERSTAND or is_aggregate_name(each) for each in words):
        raise unclear(unknown)


def unclear(unknown: NotUnderstood) -> ConfigError:
    """Return the error for a query that is not understood well enough to be streamed."""
    return ConfigError(
        f"It cannot be told whether the query can be streamed, as it has {unknown}.",
        "Check its syntax. If Spark accepts it, move that part to a model of its own.",
    )


def is_aggregate(select: exp.Select) -> bool:
    return bool(select.args.get("group") or select.args.get("having") or any(map(aggregate_calls, select.expressions)))


def require_row_by_row(node: exp.Expr) -> None:
    """Refuse any clause or window function that needs all rows, apart from grouping and DISTINCT."""
    for key, name in _WHOLE_INPUT_CLAUSES.items():
        clause = node.args.get(key)
        if clause and not (key == "pivots" and all(pivot.unpivot for pivot in clause)):
            raise refusal(name, way_out=_way_out(clause) if key == "qualify" else "")
    for join in node.args.get("joins") or ():
        require_row_by_row(join)
    if not isinstance(node, exp.Select):
        return
    for item in node.expressions:
        for window in (window for window in item.find_all(exp.Window) if window.parent_select is node):
            raise refusal(
                f"The window function {function_name(window.this)}()".replace(" ()", ""), way_out=_way_out(window)
            )


def _way_out(clause: exp.Expr) -> str:
    numbers_rows = any(function_name(window.this) == "row_number" for window in clause.find_all(exp.Window))
    return _BY_KEY if numbers_rows else ""


def require_plain_groups(select: exp.Select) -> None:
    """Refuse an aggregate with grouping sets, with `*` outside count(*), or with a clause that needs all rows."""
    require_row_by_row(select)
    if select.args["group"].find(exp.Rollup, exp.Cube, exp.GroupingSets):
        raise refusal("ROLLUP, CUBE or GROUPING SETS")
    for star in (star for item in select.expressions for star in item.find_all(exp.Star)):
        if star.parent_select is select and function_name(star.parent or star) != "count":
            raise ConfigError("An aggregate over a stream cannot take `*`, except in count(*).", "List the columns.")


def require_streamable_joins(joins: Sequence[exp.Join], are_streams: Sequence[bool]) -> None:
    """Refuse a join that keeps a table's unmatched rows, as it would add them again with every batch."""
    streamed = are_streams[0]
    for join, is_stream in zip(joins, are_streams[1:], strict=True):
        keeps_left = join.side in ("LEFT", "FULL") or join.kind in ("SEMI", "ANTI")
        if (is_stream and keeps_left) or (streamed and join.side in ("RIGHT", "FULL")):
            raise refusal(f"A {join.kind if join.kind in ('SEMI', 'ANTI') else join.side} JOIN from a table")
        streamed = streamed or is_stream


def subqueries(select: exp.Select) -> Iterator[exp.Query]:
    """Yield the subqueries in a SELECT's expressions, but not those in FROM."""
    clauses = [*select.expressions, *(select.args.get(key) for key in ("where", "having", "qualify"))]
    clauses += [join.args.get("on") for join in select.args.get("joins") or ()]
    clauses += select.args.get("laterals") or ()
    for clause in filter(None, clauses):
        yield from (n for n in clause.walk(prune=lambda n: isinstance(n, exp.Query)) if isinstance(n, exp.Query))
