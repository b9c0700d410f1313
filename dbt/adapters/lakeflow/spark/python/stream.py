"""What `dbt.stream()` returns: a DataFrame that has only the methods which are right batch by batch.

It is no subclass of DataFrame, so that nothing else can get at a batch's rows.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any

from pyspark.sql import Column, functions
from pyspark.sql.types import StructType

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spark.python import operators
from dbt.adapters.lakeflow.spark.python.call import Call, Node, needs_all_rows, without_origins
from dbt.adapters.lakeflow.spark.python.expressions import alias_of, identity, is_star
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication
from dbt.adapters.lakeflow.sql.extensions.forms import FILE_METADATA
from dbt.adapters.lakeflow.sql.quoting import identifier

# These take expressions, which may hide an aggregate or a window function.
_WITH_EXPRESSIONS = ("select", "selectExpr", "withColumn", "withColumns", "unpivot", "melt")
_WITH_NEW_COLUMNS = ("select", "selectExpr", "toDF", "to", "mapInPandas", "mapInArrow", "unpivot", "melt")
_ROW_BY_ROW = {
    *_WITH_EXPRESSIONS,
    *_WITH_NEW_COLUMNS,
    *("where", "filter", "drop", "withColumnRenamed", "withColumnsRenamed", "withMetadata"),
    *("fillna", "dropna", "replace", "hint", "repartition", "coalesce"),
}
_ALIAS = re.compile(r"\sas\s+(\w+|`[^`]+`)\s*$", re.IGNORECASE)


class HandedOver(ConfigError):
    def __init__(self) -> None:
        super().__init__(
            "A stream was handed to a function that would take one batch for all its rows.",
            "Call the stream's own methods, as in stream.join(table) and not table.join(stream).",
        )


class Stream:
    isStreaming = True

    def __init__(self, call: Call, node: Node, frame: Any, parents: Sequence["Stream"] = ()) -> None:
        self._call, self._node, self._frame, self._parents = call, node, frame, parents
        self._line = line_in(call.file, sys._getframe())
        self._alias: str | None = None
        # Whether it is its node's output as it is, and whether its step has called one of _WITH_EXPRESSIONS.
        self._is_untouched, self._has_expressions = True, False
        # As in SQL, a file's metadata can be selected, but is not among all columns.
        self._hides_metadata = False
        # The names that have been given new values in making it.
        self._replaced: set[str] = set()
        # Of a join of streams: what stands before the names of each side's columns, and the keys that it has only once.
        self._qualifiers: Sequence[str] = ()
        self._keys: Sequence[str] = ()
        call.current = self

    def __getattribute__(self, name: str) -> Any:
        # Python looks a method up before it evaluates the arguments.
        if name in _ROW_BY_ROW or name in ("join", "groupBy", "groupby"):
            self._call.current = self
        return super().__getattribute__(name)

    # What it has

    @property
    def schema(self) -> StructType:
        return without_origins(self._visible.schema)

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(each.name, each.dataType.simpleString()) for each in self.schema.fields]

    @property
    def sparkSession(self) -> Any:
        return self._call.session

    def printSchema(self) -> None:
        print(self.schema.treeString())

    def __format__(self, _: str) -> str:
        """session.sql() does this to what it does not know for a DataFrame."""
        raise HandedOver

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, list | tuple):
            return self.select(*item)
        if not isinstance(item, str | int):
            return self.where(item)
        name = identifier(self.columns[item]) if isinstance(item, int) else item
        column = self._column_for(self._call.current or self, name)
        self._call.columns[identity(column)] = column, self, name
        return column

    def __getattr__(self, name: str) -> Any:
        if name in _ROW_BY_ROW:
            return partial(self._row_by_row, name)
        if hasattr(type(self._frame), name) and not name.startswith("_"):
            raise needs_all_rows(f"{name}() on a stream")
        if name in ("_jdf", "_plan", "_session"):
            raise HandedOver
        if name.startswith("__") or name not in self._frame.columns:
            raise AttributeError(f"The stream has no column or method `{name}`.")
        return self[name]

    # Row by row

    @property
    def na(self) -> SimpleNamespace:
        return SimpleNamespace(fill=self.fillna, drop=self.dropna, replace=self.replace)

    def transform(self, func: Callable[..., "Stream"], *arguments: Any, **options: Any) -> "Stream":
        return func(self, *arguments, **options)

    def alias(self, alias: str) -> "Stream":
        aliased = self._followed_by(self._frame.alias(alias))
        aliased._alias, aliased._is_untouched = alias, self._is_untouched
        return aliased

    def join(self, other: Any, on: Any = None, how: str | None = None) -> "Stream":
        if isinstance(other, Stream):
            return operators.join(self, other, on, how)
        if operators.join_kind(how) in ("RIGHT", "FULL"):
            raise needs_all_rows(f"A {operators.join_kind(how)} JOIN with a table")
        return self._followed_by(self._frame.join(other, on, how))

    def crossJoin(self, other: Any) -> "Stream":
        return self.join(other, None, "cross")

    # Operators

    def withWatermark(self, eventTime: str, delayThreshold: str) -> "Stream":
        return operators.watermark(self, eventTime, delayThreshold)

    def groupBy(self, *cols: Any) -> "operators.Groups":
        return operators.Groups(self, list(cols[0] if len(cols) == 1 and isinstance(cols[0], list) else cols))

    def distinct(self) -> "Stream":
        return operators.deduplicate(self, None, Deduplication.DROP_DUPLICATES)

    def dropDuplicates(self, subset: Sequence[str] | None = None) -> "Stream":
        return operators.deduplicate(self, subset, Deduplication.DROP_DUPLICATES)

    def dropDuplicatesWithinWatermark(self, subset: Sequence[str] | None = None) -> "Stream":
        return operators.deduplicate(self, subset or self.columns, Deduplication.WITHIN_WATERMARK)

    def union(self, other: "Stream") -> "Stream":
        return operators.union(self, other, None)

    def unionByName(self, other: "Stream", allowMissingColumns: bool = False) -> "Stream":
        return operators.union(self, other, lambda left, right: left.unionByName(right, allowMissingColumns))

    groupby, drop_duplicates, unionAll = groupBy, dropDuplicates, union

    # For the adapter

    @property
    def _visible(self) -> Any:
        return self._frame.drop(FILE_METADATA) if self._hides_metadata else self._frame

    @property
    def _step(self) -> list["Stream"]:
        """The streams from its node up to itself."""
        step = [self]
        while step[-1]._parents and step[-1]._parents[0]._node is self._node:
            step.append(step[-1]._parents[0])
        return step[::-1]

    def _lineage(self) -> Iterator["Stream"]:
        """Yield itself and all that it is made from."""
        waiting = [self]
        while waiting:
            yield (stream := waiting.pop())
            waiting += stream._parents

    def _column_for(self, user: "Stream", name: str) -> Any:
        """Return one of its columns, as a stream that is made from it knows that.

        An operator's output is a new DataFrame, which has none of the columns of those before it.
        """
        output = user._step[0]
        sides = [[*parent._lineage()] for parent in output._parents]
        places = [place for place, side in enumerate(sides) if any(each is self for each in side)]
        if not places:
            return self._frame[name]
        plain = name.strip("`").lower()
        for each in sides[places[0]]:
            if each is not self and plain in each._replaced and any(older is self for older in each._lineage()):
                raise ConfigError(f"`{name}` has been replaced since that stream.", f'Write: F.col("{name}")')
        is_sided = output._qualifiers and len(places) == 1 and plain not in map(str.lower, output._keys)
        return output._frame[output._qualifiers[places[0]] + name if is_sided else name]

    def _renewed(self, argument: Any) -> Any:
        """Return a column that was taken before an operator as it is known here, and anything else as it is."""
        if isinstance(argument, list):
            return list(map(self._renewed, argument))
        taken = self._call.columns.get(identity(argument)) if isinstance(argument, Column) else None
        return taken[1]._column_for(self, taken[2]) if taken else argument

    def _after(self, node: Node, frame: Any, others: Sequence["Stream"] = ()) -> "Stream":
        """Return the output of an operator that has taken its rows, and those of `others`."""
        output = Stream(self._call, node, frame.alias(self._alias) if self._alias else frame, [self, *others])
        output._alias = self._alias
        return output

    def _followed_by(self, frame: Any) -> "Stream":
        following = Stream(self._call, self._node, frame, [self])
        following._alias, following._hides_metadata = self._alias, self._hides_metadata
        following._is_untouched, following._has_expressions = False, self._has_expressions
        return following

    def _row_by_row(self, method: str, *arguments: Any, **options: Any) -> "Stream":
        frame, arguments = self._frame, tuple(map(self._renewed, arguments))
        if self._hides_metadata and method in ("select", "selectExpr"):
            others = (functions.expr if method == "select" else str)(f"* EXCEPT ({FILE_METADATA})")
            items = arguments[0] if arguments and isinstance(arguments[0], list) else arguments
            arguments = tuple(others if is_star(item) else item for item in items)
        elif method in _WITH_NEW_COLUMNS:
            frame = self._visible
        following = self._followed_by(getattr(frame, method)(*arguments, **options))
        following._replaced = {name.lower() for name in _names_given(method, arguments, options)}
        following._has_expressions |= method in _WITH_EXPRESSIONS
        following._hides_metadata &= method not in _WITH_NEW_COLUMNS
        return following


def _names_given(method: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> list[str]:
    """Return the names that a call gives to values which did not have them."""
    given = [*arguments, *options.values()]
    items = given[0] if given and isinstance(given[0], list) else given
    match method:
        case "withColumn":
            return [options.get("colName") or given[0]]
        case "withColumnRenamed":
            return [options.get("new") or given[1]]
        case "withColumns":
            return list(given[0])
        case "withColumnsRenamed":
            return list(given[0].values())
        case "select":
            return list(filter(None, map(alias_of, items)))
        case "selectExpr":
            return [found[1].strip("`") for found in map(_ALIAS.search, items) if found]
    return []


def line_in(file: str, frame: FrameType | None) -> int | None:
    """Return the line of a file that is running, or that has called what is."""
    while frame and frame.f_code.co_filename != file:
        frame = frame.f_back
    return frame.f_lineno if frame else None
