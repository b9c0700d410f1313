"""Write a pyspark Column as SQL, for the operators that need state.

A local session keeps a Column's tree in the JVM, and Spark Connect keeps it in Python. Both give the same SQL, as a
stream's state depends on it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spark.python import constants
from dbt.adapters.lakeflow.sql.quoting import identifier

_OPERATORS = {
    "==": "=",
    "!=": "<>",
    **{name: name for name in ("=", "<", "<=", ">", ">=", "<=>", "+", "-", "*", "/", "%")},
}
_OPERATORS |= {"and": "AND", "or": "OR"}
# Gives the SQL for a column that a stream has handed out, by its `identity`.
Lookup = Callable[[int], str | None]


def identity(column: Any) -> int:
    """Return a number by which a Column is known again inside another, for as long as it is kept."""
    return _identity(_root(column))


def sql_of(column: Any, lookup: Lookup, is_item: bool = False) -> str:
    """Return the SQL of a Column, or of a column's name. Only the text of an item of a SELECT may end in an alias."""
    if isinstance(column, str):
        return _name(column)
    root = _root(column)
    sql = _Writer(lookup).sql(root)
    return sql[1:-1] if is_item and _kind(root).lower() == "sqlexpression" else sql


def is_star(column: Any) -> bool:
    return column == "*" if isinstance(column, str) else _kind(_root(column)) == "UnresolvedStar"


def alias_of(column: Any) -> str | None:
    return None if isinstance(column, str) else _alias(_root(column))


class _Writer:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup

    def sql(self, node: Any) -> str:
        sql = self._lookup(_identity(node)) or (self._of_jvm if _is_in_jvm(node) else self._of_connect)(node)
        if sql is None:
            raise ConfigError(
                "A join of streams, a grouping or an aggregate has a part that cannot be written as SQL, such as a "
                "UDF or a lambda.",
                "Compute it first with withColumn(), or write it with F.expr().",
            )
        return sql

    def _of_jvm(self, node: Any) -> str | None:
        match _kind(node):
            case "UnresolvedFunction":
                return self._function(node.functionName(), list(_items(node.arguments())), node.isDistinct())
            case "UnresolvedAttribute":
                return ".".join(map(identifier, _items(node.nameParts())))
            case "ExpressionColumnNode" if _kind(node.expression()) == "AttributeReference":
                return identifier(node.expression().name())
            case "UnresolvedStar":
                return "*"
            case "SqlExpression":
                return _bracketed(node.expression())
            case "Literal":
                value = node.value()
                return constants.of_jvm(value) if _is_in_jvm(value) else constants.of_python(value)
            case "Alias":
                return self.sql(node.child())
            case "Cast":
                is_try = "Try" in str(node.evalMode())
                return _cast(self.sql(node.child()), node.dataType().catalogString(), is_try)
            case "UnresolvedExtractValue":
                return f"{self.sql(node.child())}[{self.sql(node.extraction())}]"
            case "CaseWhenOtherwise":
                branches = [(branch._1(), branch._2()) for branch in _items(node.branches())]
                return self._case(branches, next(_items(node.otherwise()), None))
        return None

    def _of_connect(self, node: Any) -> str | None:
        match _kind(node):
            case "UnresolvedFunction":
                return self._function(node._name, node._args, node._is_distinct)
            case "CallFunction":
                return self._function(node._name, node._args, False)
            case "ColumnReference":
                return _name(node._unparsed_identifier)
            case "UnresolvedStar":
                return "*"
            case "SQLExpression":
                return _bracketed(node._expr)
            case "LiteralExpression":
                return constants.of_connect(node._value, node._dataType.simpleString())
            case "ColumnAlias":
                return self.sql(node._child)
            case "CastExpression":
                type_ = node._data_type if isinstance(node._data_type, str) else node._data_type.simpleString()
                return _cast(self.sql(node._expr), type_, node._eval_mode == "try")
            case "UnresolvedExtractValue":
                return f"{self.sql(node._child)}[{self.sql(node._extraction)}]"
            case "CaseWhen":
                return self._case(node._branches, node._else_value)
        return None

    def _function(self, name: str, arguments: Sequence[Any], is_distinct: bool) -> str:
        # Only a struct takes names from its arguments.
        aliases = [_alias(each) if name == "struct" else None for each in arguments]
        written = [
            self.sql(each) + (f" AS {identifier(a)}" if a else "") for each, a in zip(arguments, aliases, strict=True)
        ]
        return _call(name, written, is_distinct)

    def _case(self, branches: Sequence[tuple[Any, Any]], otherwise: Any) -> str:
        cases = " ".join(f"WHEN {self.sql(condition)} THEN {self.sql(value)}" for condition, value in branches)
        return f"CASE {cases}{'' if otherwise is None else f' ELSE {self.sql(otherwise)}'} END"


def _call(name: str, arguments: list[str], is_distinct: bool) -> str:
    if name in _OPERATORS and len(arguments) == 2:
        return f"({arguments[0]} {_OPERATORS[name]} {arguments[1]})"
    if name in ("!", "not"):
        return f"(NOT {arguments[0]})"
    if name == "in":
        return f"({arguments[0]} IN ({', '.join(arguments[1:])}))" if arguments[1:] else "false"
    # SQL takes their unit as a keyword.
    if name in ("timestampadd", "timestampdiff") and arguments[0].strip("'").isalpha():
        arguments = [arguments[0].strip("'"), *arguments[1:]]
    # A local session fills in the slide and the offset.
    if name == "window" and arguments[3:] == ["'0 second'"]:
        arguments = arguments[:3]
    if name == "window" and arguments[2:] == arguments[1:2]:
        arguments = arguments[:2]
    if name == "count" and arguments == ["*"]:
        arguments = ["1"]
    called = name.lower() if name.isidentifier() else identifier(name)
    return f"{called}({'DISTINCT ' if is_distinct else ''}{', '.join(arguments)})"


def _cast(value: str, type_: str, is_try: bool) -> str:
    return f"{'try_cast' if is_try else 'CAST'}({value} AS {type_})"


def _bracketed(sql: str) -> str:
    return f"({sql}\n)"


def _name(text: str) -> str:
    """Return a column's name as pyspark reads it: dots divide it, except between backticks."""
    return text if "`" in text or text == "*" else ".".join(map(identifier, text.split(".")))


def _alias(node: Any) -> str | None:
    if _kind(node) not in ("Alias", "ColumnAlias"):
        return None
    return str(node.name().head() if _is_in_jvm(node) else node._alias[0])


def _root(column: Any) -> Any:
    # A Column has every attribute, as a field.
    own = vars(column)
    return own["_jc"].node() if "_jc" in own else own["_expr"]


def _is_in_jvm(node: Any) -> bool:
    return type(node).__module__.startswith("py4j")


def _kind(node: Any) -> str:
    return str(node.getClass().getSimpleName()) if _is_in_jvm(node) else type(node).__name__


def _identity(node: Any) -> int:
    if not _is_in_jvm(node):
        return id(node)
    from pyspark import SparkContext

    return int(SparkContext._jvm.System.identityHashCode(node))  # type: ignore[union-attr]


def _items(collection: Any) -> Iterator[Any]:
    iterator = collection.iterator()
    while iterator.hasNext():
        yield iterator.next()
