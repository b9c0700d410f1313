"""The methods of a stream that need more than a row at a time. Each becomes SQL, and is planned as any other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pyspark.sql import functions
from pyspark.sql.types import NumericType, StructField, StructType

from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.spark.python.call import may_be_event_time, needs_all_rows, with_origin, without_origins
from dbt.adapters.lakeflow.spark.python.expressions import alias_of, sql_of
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication, first_rows_query
from dbt.adapters.lakeflow.sql.intervals import microseconds
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers, subquery

if TYPE_CHECKING:
    from dbt.adapters.lakeflow.spark.python.stream import Stream

_JOINS = {
    **dict.fromkeys(("inner", "cross"), "INNER"),
    **dict.fromkeys(("left", "leftouter"), "LEFT"),
    **dict.fromkeys(("right", "rightouter"), "RIGHT"),
    **dict.fromkeys(("full", "fullouter", "outer"), "FULL"),
    **dict.fromkeys(("semi", "leftsemi"), "LEFT SEMI"),
    **dict.fromkeys(("anti", "leftanti"), "LEFT ANTI"),
}
_SIDES = ("__lakeflow_left", "__lakeflow_right")


def watermark(stream: "Stream", column: str, delay: str) -> "Stream":
    if (length := microseconds(delay)) is None or length < 0:
        raise ConfigError(f"A watermark's delay cannot be '{delay}'.", "Give weeks or less, as in '3 minutes'.")
    time = _column(stream, column)
    if time.dataType.simpleString() != "timestamp":
        cause = f"A watermark needs a timestamp, and `{column}` is {time.dataType.simpleString()}."
        raise ConfigError(cause, "Cast it first, with withColumn().")
    clause = f"WATERMARK {identifier(time.name)} DELAY OF INTERVAL {length} microseconds"
    return _unary(stream, lambda rows: f"SELECT * FROM {subquery(rows)} {clause} AS {_alias(stream)}")


def deduplicate(stream: "Stream", subset: Sequence[str] | None, kind: Deduplication) -> "Stream":
    if subset is None:
        return _unary(stream, lambda rows: f"SELECT DISTINCT * FROM {subquery(rows)}")
    if isinstance(subset, str) or not subset:
        raise ConfigError("The keys of a deduplication are a list of names.", 'Write: dropDuplicates(["id"])')
    return _unary(stream, partial(first_rows_query, keys=[_column(stream, key).name for key in subset], kind=kind))


@dataclass(frozen=True)
class Groups:
    """What `groupBy` returns."""

    stream: "Stream"
    keys: Sequence[Any]

    def agg(self, *exprs: Any) -> "Stream":
        if len(exprs) == 1 and isinstance(exprs[0], Mapping):
            exprs = tuple(functions.call_function(name, functions.col(column)) for column, name in exprs[0].items())
        if not self.keys:
            raise needs_all_rows("An aggregate with no window")
        items = ", ".join(map(self._item, (*self.keys, *exprs)))
        places = ", ".join(str(number + 1) for number in range(len(self.keys)))
        alias = _alias(self.stream)
        return _unary(
            self.stream, lambda rows: f"SELECT {items} FROM {subquery(rows)} AS {alias} GROUP BY {places}", True
        )

    def count(self) -> "Stream":
        return self.agg(functions.count("*").alias("count"))

    def __getattr__(self, name: str) -> Callable[..., "Stream"]:
        if name not in ("sum", "avg", "mean", "min", "max"):
            raise needs_all_rows(f"{name}() on the groups of a stream")
        numbers = [each.name for each in self.stream.schema.fields if isinstance(each.dataType, NumericType)]
        return lambda *names: self.agg(*map(getattr(functions, name), names or map(identifier, numbers)))

    def _item(self, column: Any) -> str:
        sql = sql_of(column, lambda found: _handed_out(self.stream, found, {}), is_item=True)
        called = sql.partition("(")[0]
        alias = alias_of(column) or (called if called in ("window", "session_window") else None)
        return f"{sql} AS {identifier(alias)}" if alias else sql


def union(left: "Stream", right: "Stream", by_name: Callable[[Any, Any], Any] | None) -> "Stream":
    if type(right) is not type(left):
        raise ConfigError(
            "A union of a stream and a table would add the table's rows again in each update.",
            "Stream both, or write the model in SQL with a backfill.",
        )
    call, own, other = left._call, left._visible, right._visible
    united = by_name(own, other) if by_name else own.union(other)
    if left._node is right._node:
        # Two parts of one stream are still row by row.
        call.check(right)
        both = left._followed_by(united)
        both._hides_metadata = False
        return both
    schema = without_origins(united.schema)
    # Spark puts each side's columns in their places, nested ones too.
    placed = (by_name(own, other.where("false")), by_name(own.where("false"), other)) if by_name else (None, None)
    inputs = [call.input_of(side, frame) for side, frame in zip((left, right), placed, strict=True)]
    return left._after(*call.node("\nUNION ALL\n".join(inputs), schema), [right])


def join_kind(how: str | None) -> str:
    name = (how or "inner").lower().replace("_", "")
    if name not in _JOINS:
        raise ConfigError(f"'{how}' is no kind of join.", choose_from(name, _JOINS))
    return _JOINS[name]


def join(left: "Stream", right: "Stream", on: Any, how: str | None) -> "Stream":
    """Join two streams. The SQL gives each side as a struct, as both may have a column of one name."""
    call, kind = left._call, join_kind(how)
    aliases = [identifier(side._alias or name) for side, name in zip((left, right), _SIDES, strict=True)]
    sides = dict(zip(aliases, (left, right), strict=True))
    if len(sides) < 2:
        raise ConfigError(f"Both sides of a join are called {aliases[0]}.", "Give each its own name with alias().")
    conditions = [] if on is None else list(on) if isinstance(on, list | tuple) else [on]
    keys = [each for each in conditions if isinstance(each, str)]
    tests = [
        " = ".join(f"{alias}.{identifier(each)}" for alias in aliases)
        if isinstance(each, str)
        else sql_of(each, lambda found: _handed_out(left, found, sides))
        for each in conditions
    ]
    shown = dict(zip(_SIDES, aliases[:1] if kind in ("LEFT SEMI", "LEFT ANTI") else aliases, strict=False))
    # The planner follows an event time only through a plain column.
    times = [(name, each) for name, a in shown.items() for each in sides[a].schema.fields if may_be_event_time(each)]
    items = [f"struct({alias}.*) AS {name}" for name, alias in shown.items()]
    items += [f"{shown[name]}.{identifier(each.name)} AS {identifier(name + each.name)}" for name, each in times]

    def sql(*inputs: str) -> str:
        first, second = (f"{subquery(rows)} AS {alias}" for rows, alias in zip(inputs, aliases, strict=True))
        return f"SELECT {', '.join(items)} FROM {first} {kind} JOIN {second} ON {' AND '.join(tests) or 'true'}"

    inputs = call.input_of(left), call.input_of(right)
    schema = call.schema_of(sql, (left, right))
    tagged = [StructField(name, _with_times_tagged(name, sides[alias].schema)) for name, alias in shown.items()]
    node, pairs = call.node(sql(*inputs), schema, StructType(tagged))
    output = left._after(node, pairs, [right])
    output._frame, output._alias, output._is_untouched = (
        _side_by_side(call.session, pairs, shown, keys, kind),
        None,
        False,
    )
    output._qualifiers = [f"{alias}." for alias in aliases]
    # Under an outer join, each side's key differs from the one that they share.
    output._keys = keys if kind == "INNER" else ()
    return output


def _side_by_side(session: Any, pairs: Any, aliases: Mapping[str, str], keys: Sequence[str], kind: str) -> Any:
    """Return the columns of a join's two structs, each under the alias of its side, and its keys once."""
    items = []
    for key in map(identifier, keys):
        copies = [f"{alias}.{key}" for alias in aliases.values()]
        items.append(
            f"coalesce({', '.join(copies)}) AS {key}" if kind == "FULL" else copies[-1 if kind == "RIGHT" else 0]
        )
    items += [f"{alias}.*" + (f" EXCEPT ({identifiers(keys)})" if keys else "") for alias in aliases.values()]
    views = " ".join(f"LATERAL VIEW inline(array({name})) {alias}" for name, alias in aliases.items())
    sql = f"SELECT {', '.join(items)} FROM \0 {views}".replace("{", "{{").replace("}", "}}")
    return session.sql(sql.replace("\0", "{pairs}"), pairs=pairs)


def _with_times_tagged(side: str, schema: StructType) -> StructType:
    return StructType(
        [with_origin(each, side + each.name) if may_be_event_time(each) else each for each in schema.fields]
    )


def _unary(stream: "Stream", sql: Callable[[str], str], has_own_columns: bool = False) -> "Stream":
    call = stream._call
    rows, names = call.input_of(stream), [name.lower() for name in stream.columns]
    for name in names:
        if names.count(name) > 1:
            raise ConfigError(f"The stream has two columns named `{name}`.", "Drop or rename one of them first.")
    return stream._after(*call.node(sql(rows), call.schema_of(sql, [stream]) if has_own_columns else stream.schema))


def _handed_out(stream: "Stream", found: int, sides: Mapping[str, "Stream"]) -> str | None:
    """Return the SQL for a column that a stream has handed out, under the alias of the one side that it is from."""
    if found not in stream._call.columns:
        return None
    _, owner, name = stream._call.columns[found]
    aliases = [alias for alias, side in sides.items() if any(each is owner for each in side._lineage())]
    qualifier = f"{aliases[0]}." if len(aliases) == 1 else ""
    return qualifier + sql_of(name, lambda _: None)


def _column(stream: "Stream", name: str) -> StructField:
    found = next((each for each in stream.schema.fields if each.name.lower() == name.strip("`").lower()), None)
    if found is None:
        raise ConfigError(f"The stream has no column `{name}`.", choose_from(name, stream.columns))
    return found


def _alias(stream: "Stream") -> str:
    return identifier(stream._alias or "__lakeflow_stream")
