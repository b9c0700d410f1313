"""One call of a model's function, over DataFrames that have no rows.

A first call finds the model's SQL. Each later one computes one step: the operator or source before that step gives
real rows, and the call ends where the step does.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pyspark.errors import AnalysisException
from pyspark.sql.types import StructField, StructType, TimestampType

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.python_steps import step_query
from dbt.adapters.lakeflow.sql.extensions.watermarks import with_watermark_aliases, without_watermark_aliases

if TYPE_CHECKING:
    from dbt.adapters.lakeflow.spark.python.stream import Stream

# In the first call, each column that an operator gives has its own name under this key of its metadata. Spark passes
# that on with a column that it only renames.
ORIGIN = "lakeflow.origin"
_WINDOW_MARKS = ("spark.timeWindow", "spark.sessionWindow")
_INPUT = "__lakeflow_python_input_"
_LEAF = re.compile(r"LocalRelation|LogicalRDD")
_NODE = re.compile(r"((?:[ :]*[+:]- )?)(\w+)")
_NEEDS_ALL_ROWS = {"Aggregate": "An aggregate outside groupBy()", "Window": "A window function"}


class StepComputed(BaseException):
    """Ends a call early. The user's `except Exception` does not catch it."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame


class Blamed(Exception):
    """An error that was found later than the line which causes it."""

    def __init__(self, error: Exception, line: int | None) -> None:
        self.error, self.line = error, line


@dataclass(frozen=True)
class Node:
    """A source or an operator."""

    number: int
    sql: str
    schema: StructType


@dataclass
class Call:
    session: Any
    file: str
    code_hash: str
    # The SQL of the refs and sources that the function has read whole so far.
    tables: list[str] = field(default_factory=list)
    # Of a later call: the step to compute, the node before it, and a query for that node's rows.
    target: tuple[int, int, str] | None = None
    # For each step so far, the number of the node before it, and the `tables` by then.
    steps: list[tuple[int, tuple[str, ...]]] = field(default_factory=list)
    # By its identity, each column that a stream has handed out, with that stream and its name.
    columns: dict[int, tuple[Any, "Stream", str]] = field(default_factory=dict)
    # The stream whose method is about to be called, or else the latest.
    current: "Stream | None" = None
    _nodes: int = 0

    def node(self, sql: str, schema: StructType, tagged: StructType | None = None) -> tuple[Node, Any]:
        """Add a source or an operator. Return it with its DataFrame, whose columns in a first call are `tagged`."""
        node = Node(self._nodes, sql, schema)
        self._nodes += 1
        if self.target and self.target[1] == node.number:
            frame = self.session.sql(self.target[2])
            # Spark knows a window by its column's metadata, which a stored state does not have.
            for column in (each for each in schema.fields if each.metadata):
                frame = frame.withMetadata(column.name, column.metadata)
            return node, frame
        if self.target is None:
            schema = tagged or StructType([with_origin(each, each.name) for each in schema.fields])
        return node, self.session.createDataFrame([], schema).where("false")

    def input_of(self, stream: "Stream", frame: Any = None) -> str:
        """End the step that has led to a stream, and return its SQL. `frame` may have its columns in another order."""
        number = len(self.steps)
        self.steps.append((stream._node.number, tuple(self.tables)))
        if self.target is None:
            return self._sql_of(stream, number, is_reordered=frame is not None)
        if self.target[0] != number:
            return ""
        if self.target[1] != stream._node.number:
            raise ConfigError(
                "model() does not build the same streams in each call.", "Make it depend on its code alone."
            )
        raise StepComputed(stream._visible if frame is None else frame)

    def schema_of(self, operator: Callable[..., str], inputs: Sequence["Stream"]) -> StructType:
        """Ask Spark for the columns of an operator, which gives its SQL from that of its inputs."""
        for number, stream in enumerate(inputs):
            stream._visible.createOrReplaceTempView(f"{_INPUT}{number}")
        sql = operator(*(f"SELECT * FROM {_INPUT}{number}" for number in range(len(inputs))))
        return without_origins(self.session.sql(without_watermark_aliases(with_watermark_aliases(sql))).schema)

    def _sql_of(self, stream: "Stream", number: int, is_reordered: bool) -> str:
        if stream._is_untouched and not is_reordered:
            return stream._node.sql
        self.check(stream)
        origins = {each.name: each.metadata.get(ORIGIN) for each in stream._visible.schema.fields}
        # Only these can be event times. A list of all would make a new column look like an edit.
        times = [each.name for each in stream._node.schema.fields if may_be_event_time(each)]
        dropped = [name for name in times if origins.get(name) != name]
        others = {name: origin for name, origin in origins.items() if origin != name}
        return step_query(self.code_hash, number, stream._node.sql, self.tables, others, dropped)

    def check(self, stream: "Stream") -> None:
        """Raise the first error in a step, which Spark Connect finds only now, or refuse a part that needs all rows."""
        if self.target or self._fault(stream) is None:
            return
        for each in stream._step:
            if fault := self._fault(each):
                raise Blamed(fault, each._line)

    def _fault(self, stream: "Stream") -> Exception | None:
        try:
            stream._frame.createOrReplaceTempView(f"{_INPUT}0")
        except AnalysisException as error:
            return error
        if not stream._has_expressions:
            return None
        plan = self.session.sql(f"EXPLAIN EXTENDED SELECT 1 FROM {_INPUT}0").first()[0]
        analyzed = plan.partition("== Analyzed Logical Plan ==")[2].partition("== Optimized Logical Plan ==")[0]
        return next((needs_all_rows(_NEEDS_ALL_ROWS[n]) for n in above_stream(analyzed) if n in _NEEDS_ALL_ROWS), None)


def above_stream(plan: str) -> list[str]:
    """Name the nodes of a printed plan from its top to its first leaf, which is where a stream stands."""
    names, depth = list[str](), 0
    for found in filter(None, map(_NODE.match, plan.splitlines())):
        # A subquery is printed before its node's children, and further in.
        if len(found[1]) == depth + 3:
            if _LEAF.match(found[2]):
                break
            names, depth = [*names, found[2]], depth + 3
    return names


def needs_all_rows(construct: str) -> ConfigError:
    return ConfigError(
        f"{construct} needs all rows at once, and a stream sees only the new ones.",
        "Do that part in a materialized_view.",
    )


def may_be_event_time(column: StructField) -> bool:
    type_ = column.dataType
    return isinstance(type_, TimestampType) or (isinstance(type_, StructType) and type_.names == ["start", "end"])


def with_origin(column: StructField, origin: str) -> StructField:
    return StructField(column.name, column.dataType, True, {**column.metadata, ORIGIN: origin})


def without_origins(schema: StructType) -> StructType:
    """Leave only the metadata that marks a window."""
    marks = ({key: value for key, value in each.metadata.items() if key in _WINDOW_MARKS} for each in schema.fields)
    return StructType(
        [StructField(c.name, c.dataType, c.nullable, m) for c, m in zip(schema.fields, marks, strict=True)]
    )
