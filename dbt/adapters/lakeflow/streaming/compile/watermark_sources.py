"""Which new rows a watermark is measured on.

Spark moves a filter beneath the watermark unless it reads the event time, so rows that it removes do not count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dbt.adapters.lakeflow.sql.extensions.watermarks import Watermark
from dbt.adapters.lakeflow.sql.parsing import conjuncts, render
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.streaming.compile.event_time import EventTime, all_of, mentions, passed_on
from dbt.adapters.lakeflow.streaming.operators.base import OperatorContext


@dataclass(eq=False)
class WatermarkSource:
    """The rows whose event times advance one watermark."""

    watermark: Watermark
    # A query, the alias under which the next SELECT reads it, and its column with the event time.
    rows: str
    alias: str
    column: str
    # Conditions that apply if they are on these rows alone, which only Spark can tell.
    filters: list[exp.Expr] = field(default_factory=list)

    @property
    def relation(self) -> str:
        return f"({self.rows}) AS {identifier(self.alias)}"

    def movable(self, conditions: Sequence[exp.Expr]) -> list[exp.Expr]:
        """Return the conditions that Spark may move beneath the watermark."""
        own = [EventTime(self.alias, self.column)]
        return [each.copy() for each in conditions if not (mentions(each, own) or each.find(exp.Query))]

    def rise(self, select: exp.Select, conditions: Sequence[exp.Expr]) -> bool:
        """Move this source up through a SELECT of its rows alone. Return False if that drops the event time."""
        above = [
            time for time in passed_on(select.expressions, [EventTime(self.alias, self.column)]) if not time.is_window
        ]
        if not above:
            return False
        items = ", ".join(map(render, select.expressions))
        self.rows = f"SELECT {items} FROM {self.relation} WHERE {all_of(self.movable(conditions))}"
        self.column = above[0].name
        return True

    def times(self, step: OperatorContext) -> str:
        """Return a query for the event times."""
        start = f"SELECT {identifier(self.column)} AS time FROM {step.sql(self.relation)} WHERE "
        return start + all_of([each for each in self.filters if step.resolves(start + all_of([each]))])


def add_filters(
    select: exp.Select, watermark_sources: Sequence[Sequence[WatermarkSource]], where: Sequence[exp.Expr]
) -> None:
    """Give each watermark source the conditions that reach it. `watermark_sources` has those of each relation.

    WHERE reaches a side that no outer join fills with NULLs, and ON one whose unmatched rows are not kept.
    """
    joins = select.args.get("joins") or []
    for position, of_relation in enumerate(watermark_sources):
        conditions, is_padded = list[exp.Expr](), False
        for number, join in enumerate(joins[max(position - 1, 0) :], max(position, 1)):
            own, other = ("RIGHT", "LEFT") if number == position else ("LEFT", "RIGHT")
            is_padded |= join.side in (other, "FULL") and join.kind not in ("SEMI", "ANTI")
            if join.kind == "SEMI" or (join.side not in (own, "FULL") and join.kind != "ANTI"):
                conditions += _implied_by(join)
        for watermark_source in of_relation:
            watermark_source.filters += watermark_source.movable([*conditions, *(() if is_padded else where)])


def _implied_by(join: exp.Join) -> list[exp.Expr]:
    on = conjuncts(join.args.get("on"))
    keys = [side for test in on if isinstance(test, exp.EQ) for side in (test.this, test.expression)]
    keys += [exp.column(column.name, quoted=True) for column in join.args.get("using") or ()]
    return [*on, *(key.is_(exp.null()).not_() for key in keys if isinstance(key, exp.Column))]
