"""One SELECT that works row by row: inner joins, a filter and a projection.

Its clauses stay as the user wrote them, so Spark resolves their names just as it does in the user's query.
The change of a join of n inputs is n terms. Term i joins input i's change to the new rows of the inputs
before it and the old rows of those after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier, identifiers
from dbt.adapters.lakeflow.views.plan import WEIGHT, Node, Reads, union_all


@dataclass(frozen=True)
class Input:
    node: Node
    alias: str
    column_aliases: tuple[str, ...] = ()
    # The text on either side of it, such as "JOIN" and "ON a.id = b.id".
    join: str = ""
    condition: str = ""

    def sql(self, query: str, weighted: bool = False) -> str:
        names = (*self.column_aliases, *([WEIGHT] if weighted else []))
        renames = f"({identifiers(names)})" if self.column_aliases else ""
        return f"{self.join} ({query}) AS {identifier(self.alias)}{renames} {self.condition}".strip()


@dataclass(frozen=True)
class Star:
    qualifier: str | None = None
    excluded: tuple[str, ...] = ()
    # The input that the qualifier names, if it is not a struct.
    of_alias: str | None = None

    def sql(self, weighted_alias: str | None) -> str:
        has_weight = weighted_alias is not None and (
            self.qualifier is None or (self.of_alias or "").lower() == weighted_alias.lower()
        )
        excluded = (*self.excluded, *([WEIGHT] if has_weight else []))
        star = f"{self.qualifier}.*" if self.qualifier else "*"
        return f"{star} EXCEPT ({', '.join(excluded)})" if excluded else star


@dataclass(frozen=True)
class Select:
    items: tuple[str | Star, ...]
    inputs: tuple[Input, ...]
    lateral_views: str = ""
    filters: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset().union(*(each.node.tables for each in self.inputs))

    @property
    def joins(self) -> bool:
        return len(self.inputs) > 1 or any(each.node.joins for each in self.inputs)

    def rows(self, reads: Reads, old: bool = False) -> str:
        return self._sql([each.sql(each.node.rows(reads, old)) for each in self.inputs], self.hints, None)

    def changes(self, reads: Reads) -> str | None:
        terms = []
        for index, changed in enumerate(self.inputs):
            if (change := changed.node.changes(reads)) is None:
                continue
            sources = [
                changed.sql(change, weighted=True) if at == index else each.sql(each.node.rows(reads, old=at > index))
                for at, each in enumerate(self.inputs)
            ]
            tables = changed.node.tables
            broadcast = len(self.inputs) > 1 and len(tables) == 1 and all(reads[table].small for table in tables)
            hints = (*self.hints, *([f"BROADCAST({identifier(changed.alias)})"] if broadcast else []))
            terms.append(self._sql(sources, hints, changed.alias))
        return union_all(terms) if terms else None

    def _sql(self, sources: Sequence[str], hints: Sequence[str], weighted_alias: str | None) -> str:
        items = [item if isinstance(item, str) else item.sql(weighted_alias) for item in self.items]
        if weighted_alias is not None:
            items.append(f"{identifier(weighted_alias)}.{WEIGHT}")
        clauses = [
            "SELECT " + (f"/*+ {', '.join(hints)} */ " if hints else "") + ", ".join(items),
            "FROM " + "\n".join(sources) if sources else "",
            self.lateral_views,
            "WHERE " + " AND ".join(f"({condition})" for condition in self.filters) if self.filters else "",
        ]
        return "\n".join(clause for clause in clauses if clause)
