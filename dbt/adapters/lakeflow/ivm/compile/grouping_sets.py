"""The keys of a GROUP BY. Under ROLLUP, CUBE and GROUPING SETS, each input row is repeated once for each set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import Block
from dbt.adapters.lakeflow.ivm.compile.scope import Scope
from dbt.adapters.lakeflow.sql.functions import aggregate_calls
from dbt.adapters.lakeflow.sql.parsing import function_name, render

SET_NUMBER = "__lakeflow_set"
_Analytics = exp.Rollup | exp.Cube | exp.GroupingSets


@dataclass(frozen=True)
class Keys:
    """The keys of a GROUP BY, and the grouping sets that they form."""

    # By canonical form, in the order in which they are first named.
    expressions: dict[str, exp.Expr]
    # None for a plain GROUP BY.
    sets: Sequence[frozenset[str]] | None

    @property
    def lateral_views(self) -> tuple[str, ...]:
        if self.sets is None:
            return ()
        return (f"LATERAL VIEW explode(sequence(0, {len(self.sets) - 1})) __lakeflow_sets AS {SET_NUMBER}",)

    @property
    def left_out_of_a_set(self) -> list[exp.Expr]:
        return [key for text, key in self.expressions.items() if any(text not in each for each in self.sets or ())]

    def sql(self, canonical: str) -> str:
        """Return SQL for a key's value, which is NULL in the sets that leave it out."""
        value = render(self.expressions[canonical])
        if all(canonical in each for each in self.sets or ()):
            return value
        return f"CASE WHEN {self._is_in(canonical, SET_NUMBER)} THEN {value} END"

    def grouping(self, call: exp.Expr, scope: Scope, set_number: str) -> str:
        """Return SQL for the value of a call of grouping() or grouping_id()."""
        asked = [scope.canonical_form(argument) for argument in call.expressions] or list(self.expressions)
        bits = (f"if({self._is_in(key, set_number)}, 0, {1 << bit})" for bit, key in enumerate(reversed(asked)))
        return f"CAST({' + '.join(bits)} AS {'tinyint' if function_name(call) == 'grouping' else 'bigint'})"

    def _is_in(self, canonical: str, set_number: str) -> str:
        numbers = [str(number) for number, each in enumerate(self.sets or ()) if canonical in each]
        return f"{set_number} IN ({', '.join(numbers)})" if numbers else "false"


def read_keys(block: Block, scope: Scope) -> Keys:
    """Return a block's keys, with positions, aliases and ALL resolved, and ROLLUP and CUBE expanded into sets."""
    group, items = block.tree.args.get("group"), block.tree.expressions
    expressions: dict[str, exp.Expr] = {}

    def keys(written: exp.Expr) -> frozenset[str]:
        if isinstance(written, exp.Literal) and written.is_int:
            written = items[int(written.name) - 1].unalias()
        elif isinstance(written, exp.Column) and not written.table and not scope.has(written):
            written = block.aliased.get(written.name.lower(), written)
        expressions.setdefault(scope.canonical_form(written), written.copy())
        return frozenset([scope.canonical_form(written)])

    def members(written: exp.Expr) -> frozenset[str]:
        inside = written.expressions if isinstance(written, exp.Tuple) else [written.unnest()]
        return _union([keys(each) for each in inside])

    def sets(written: exp.Expr) -> list[frozenset[str]]:
        if isinstance(written, exp.GroupingSets):
            return [s for e in written.expressions for s in (sets(e) if isinstance(e, _Analytics) else [members(e)])]
        if not isinstance(written, _Analytics):
            return [keys(written)]
        each = [members(member) for member in written.expressions]
        sizes = range(len(each), -1, -1)
        if isinstance(written, exp.Rollup):
            return [_union(each[:size]) for size in sizes]
        return [_union(chosen) for size in sizes for chosen in combinations(each, size)]

    if group is None:
        return Keys({}, None)
    if group.args.get("all"):
        plain = (item.unalias() for item in items if not aggregate_calls(item))
        return Keys({scope.canonical_form(key): key.copy() for key in plain}, None)
    elements = [each for each in group.expressions if not (isinstance(each, exp.Tuple) and not each.expressions)]
    factors = [sets(element) for element in elements]
    # `GROUP BY a, b WITH ROLLUP`, and `GROUP BY a, b GROUPING SETS (...)`.
    for suffix in chain(*(group.args.get(clause) or () for clause in ("rollup", "cube", "grouping_sets"))):
        whole = suffix if suffix.expressions else type(suffix)(expressions=[each.copy() for each in elements])
        factors = [sets(whole)]
    analytic = group.find(exp.Rollup, exp.Cube, exp.GroupingSets) is not None
    return Keys(expressions, [_union(chosen) for chosen in product(*factors)] if analytic else None)


def _union(sets: Iterable[frozenset[str]]) -> frozenset[str]:
    return frozenset().union(*sets)
