"""The FROM and WHERE clauses of a SELECT that reads a stream."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from dbt.adapters.lakeflow.sql.parsing import render
from dbt.adapters.lakeflow.streaming.operators.base import OperatorContext
from dbt.adapters.lakeflow.streaming.operators.join import Join


@dataclass(frozen=True)
class Source:
    select: exp.Select
    # The join of its first two relations, if both are streams.
    join: Join | None

    @property
    def aliases(self) -> list[str]:
        """The aliases of the relations whose columns can be selected."""
        joins = [join for join in self.select.args.get("joins") or () if join.kind not in ("SEMI", "ANTI")]
        relations = [self.select.args["from_"].this, *(join.this for join in joins)]
        return [each.alias_or_name for each in (*relations, *(self.select.args.get("laterals") or ()))]

    @property
    def start(self) -> str:
        """The SELECT keyword with the user's hints, to begin a query over the terms."""
        hint = self.select.args.get("hint")
        return f"SELECT /*+ {', '.join(map(render, hint.expressions))} */" if hint else "SELECT"

    def terms(self, step: OperatorContext) -> Sequence[str]:
        """Return FROM and WHERE clauses, as text, whose rows together are the new ones."""
        joins = self.select.args.get("joins") or []
        starts = self.join.terms(step) if self.join else [step.sql(render(self.select.args["from_"].this))]
        rest = [*joins[bool(self.join) :], *(self.select.args.get("laterals") or ()), self.select.args.get("where")]
        ending = step.sql(" ".join(render(clause).strip() for clause in rest if clause))
        return [f"{start} {ending}" for start in starts]


@dataclass(frozen=True)
class JoinedRows:
    """A SELECT that works row by row over a join of two streams."""

    source: Source
    join: Join

    @property
    def signature(self) -> tuple[str, object]:
        return self.join.signature

    def output(self, step: OperatorContext) -> str:
        items = step.sql(", ".join(map(render, self.source.select.expressions)))
        return "\nUNION ALL\n".join(f"{self.source.start} {items} FROM {term}" for term in self.source.terms(step))
