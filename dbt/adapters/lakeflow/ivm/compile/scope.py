"""Tell when two expressions of one block are the same, and what a bare name in them refers to."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.operators.join import with_bracketed
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import render
from dbt.adapters.lakeflow.sql.quoting import identifier


@dataclass(frozen=True)
class Scope:
    """The names that a block's expressions can refer to."""

    # All in lower case.
    columns: Sequence[str]
    aliases: frozenset[str]
    # After an outer join with USING, `a.id`, `b.id` and `id` are three different things.
    merged: frozenset[str]
    # The columns that hold a map or a variant, in which `m.a` and `m.A` are two things.
    keyed: frozenset[str]

    @classmethod
    def of(cls, source: Select, columns: Sequence[Column]) -> "Scope":
        inputs = with_bracketed(source.inputs)
        outer = [each for each in inputs if each.kind in ("left", "right", "full")]
        return cls(
            [column.name.lower() for column in columns],
            frozenset(each.alias.lower() for each in inputs),
            frozenset(name.lower() for each in outer for name in each.using),
            frozenset(column.name.lower() for column in columns if not column.is_sortable),
        )

    def has(self, column: exp.Column) -> bool:
        """Return whether a name refers to an input, and not to a selected item's alias. Spark tries inputs first."""
        first = column.parts[0].name.lower()
        return first in self.columns or (len(column.parts) > 1 and first in self.aliases)

    def canonical_form(self, expression: exp.Expr) -> str:
        """Return the same text for any two ways of writing one expression, as far as case and qualifiers go."""
        while isinstance(expression, exp.Paren):
            expression = expression.this
        normalized = expression.transform(self._normal)
        for call in normalized.find_all(exp.Anonymous):
            call.set("this", call.name.lower())
        return render(normalized)

    def _normal(self, node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        parts = [part.name.lower() for part in node.parts]
        qualified = len(parts) > 1 and parts[0] in self.aliases
        # A name that is no input's may be the alias of a map.
        if parts[qualified] in self.keyed or parts[qualified] not in self.columns:
            parts[qualified + 1 :] = [part.name for part in node.parts[qualified + 1 :]]
        if qualified and self.columns.count(parts[1]) == 1 and parts[1] not in self.merged:
            del parts[0]
        return exp.var(".".join(map(identifier, parts)))
