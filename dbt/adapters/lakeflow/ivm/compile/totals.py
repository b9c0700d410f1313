"""Which aggregates can be kept as running totals, and how their results are got back from those."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.operators.aggregate_columns import Count, Extreme, Part, Sum
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import function_name, render

_SIMPLE = ("count", "count_if", "sum", "avg", "min", "max")
_INTEGERS = ("tinyint", "smallint", "int", "bigint")
# Above this precision, Spark's decimal division keeps too few digits to round an average exactly.
_WIDEST_EXACT_AVERAGE = 22
# Up to this precision, Spark averages decimals as doubles (its DecimalAggregates rule), and so must we.
_WIDEST_DOUBLE_AVERAGE = 11


@dataclass(frozen=True)
class SimpleCall:
    """count, sum, avg, min or max of one value, with any FILTER moved into the argument."""

    function: str
    argument: str | None


@dataclass(frozen=True)
class Totals:
    """The stored parts from which one aggregate's value is computed."""

    parts: Sequence[Part]
    # Given the names of the parts' columns, SQL for the aggregate's value. With None, that is the one part.
    value: Callable[..., str] | None = None
    # Further parts that are needed only to subtract rows.
    helpers: Sequence[Part] = ()


def simple_call(call: exp.Expr) -> SimpleCall | None:
    """Return an aggregate call as a `SimpleCall`, or None if it is not one."""
    condition = None
    if isinstance(call, exp.Filter):
        call, condition = call.this, render(call.expression.this)
    function = {"mean": "avg"}.get(function_name(call), function_name(call))
    if function not in _SIMPLE or not isinstance(call, exp.Anonymous) or len(call.expressions) != 1:
        return None
    value = call.expressions[0]
    counts_rows = function == "count" and (isinstance(value, exp.Star) or value.is_int)
    if not counts_rows and (isinstance(value, exp.Distinct) or value.find(exp.Star)):
        return None
    argument = None if counts_rows else render(value)
    if function == "count_if":
        function, argument = "count", f"CASE WHEN {argument} THEN 1 END"
    return SimpleCall(function, f"CASE WHEN {condition} THEN {argument or 1} END" if condition else argument)


def totals_of(call: SimpleCall, argument_type: str) -> Totals | None:
    """Return the running totals for a call, or None where subtracting would not be exact, as with floats."""
    if call.function == "count" or call.argument is None:
        return Totals([Count(call.argument)])
    if call.function in ("min", "max"):
        return Totals([Extreme(call.function, call.argument)]) if Column("", argument_type).is_sortable else None
    parts: list[Part]
    if argument_type in _INTEGERS:
        # An average of large numbers must not fail where their sum overflows.
        wide = call.function == "avg" and argument_type == "bigint"
        argument = f"CAST({call.argument} AS decimal(28, 0))" if wide else call.argument
        parts = [Sum(argument, "decimal(38, 0)" if wide else "bigint"), Count(argument)]
        if call.function == "sum":
            return Totals(parts[:1], helpers=parts[1:])
        return Totals(parts, lambda total, count: f"CAST({total} AS double) / nullif({count}, 0)")

    decimal = re.fullmatch(r"decimal\((\d+),(\d+)\)", argument_type)
    if decimal is None:
        return None
    precision, scale = int(decimal[1]), int(decimal[2])
    parts = [Sum(call.argument, f"decimal({min(precision + 10, 38)}, {scale})"), Count(call.argument)]
    if call.function == "sum":
        # Adding two 38-digit decimals rounds them to six places.
        return Totals(parts[:1], helpers=parts[1:]) if precision + 10 < 38 or scale <= 6 else None
    if precision > _WIDEST_EXACT_AVERAGE:
        return None
    return Totals(parts, lambda total, count: _decimal_average(total, f"nullif({count}, 0)", precision, scale))


def _decimal_average(total: str, count: str, precision: int, scale: int) -> str:
    if precision <= _WIDEST_DOUBLE_AVERAGE:
        quotient = f"CAST({total} * {10**scale} AS double) / {count} / CAST({10**scale} AS double)"
    else:
        # Cut off after one more digit than the result has, so that it is rounded only once.
        step = "0." + "1".rjust(scale + 5, "0")
        quotient = f"({total} - {total} % ({count} * {step})) / {count}"
    return f"CAST({quotient} AS decimal({precision + 4}, {scale + 4}))"
