"""One SELECT that works row by row: joins, a filter and a projection.

Its clauses stay as the user wrote them, so Spark resolves their names just as it does in the user's query.
Its change is that of its inputs under the new parameters, plus what the parameters' change does to the old rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from dbt.adapters.lakeflow.ivm.bounds import Bounds, find_bounds, is_none_within
from dbt.adapters.lakeflow.ivm.operators.join import Input, Term, changed_sources, fenced, from_clause
from dbt.adapters.lakeflow.ivm.operators.links import KEY, Link, bounds_of_changed, narrowed, usable
from dbt.adapters.lakeflow.ivm.operators.parameters import Use
from dbt.adapters.lakeflow.ivm.plan import (
    CLOCK,
    WEIGHT,
    Changes,
    Node,
    Reads,
    any_of,
    reads_sources,
    require_sendable,
    union_all,
)
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.quoting import identifier


@dataclass(frozen=True)
class Star:
    """A `*` or `qualifier.*` in a select list, with its EXCEPT list."""

    qualifier: str | None = None
    excluded: tuple[str, ...] = ()
    # The input that the qualifier names, if it is not a struct.
    of_alias: str | None = None

    def covers(self, alias: str) -> bool:
        return self.qualifier is None or (self.of_alias or "").lower() == alias.lower()

    def copies(self, alias: str, column: str) -> bool:
        """Return whether it selects this column of this input unchanged."""
        return self.covers(alias) and not any(f".{column}." in f".{n.lower()}.".replace("`", "") for n in self.excluded)

    def sql(self, weighted: str | None) -> str:
        excluded = self.excluded
        if weighted is not None and self.covers(weighted):
            excluded = (*excluded, WEIGHT)
        star = f"{self.qualifier}.*" if self.qualifier else "*"
        return f"{star} EXCEPT ({', '.join(excluded)})" if excluded else star


@dataclass(frozen=True)
class Copy:
    """An input's column, selected as it is."""

    column: str
    name: str
    alias: str | None = None

    def copies(self, alias: str, column: str) -> bool:
        return self.column.lower() == column and (self.alias or alias).lower() == alias.lower()

    def sql(self, weighted: str | None) -> str:
        source = ".".join(map(identifier, filter(None, (self.alias, self.column))))
        return source if self.name == self.column else f"{source} AS {identifier(self.name)}"


Item = str | Star | Copy


@dataclass(frozen=True)
class Select:
    items: tuple[Item, ...]
    inputs: tuple[Input, ...]
    lateral_views: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()
    uses: tuple[Use, ...] = ()
    has_inner_star: bool = False
    links: tuple[Link, ...] = ()
    # With these two it no longer works row by row, and only `rows` makes sense.
    distinct: bool = False
    ending: str = ""

    @classmethod
    def over(cls, node: Node, *items: Item, names: Sequence[str] = ()) -> "Select":
        """Return a SELECT of `items`, or of `*`, from one node, whose columns `names` renames."""
        return cls(items or (Star(),), (Input(node, "__lakeflow_rows", tuple(names)),))

    @cached_property
    def tables(self) -> frozenset[TableName]:
        return frozenset().union(*(each.tables for each in self.inputs), *(use.parameter.tables for use in self.uses))

    @property
    def _selects_a_subquery(self) -> bool:
        return any(reads_sources(use.parameter.tables) for use in self._selected_uses)

    @property
    def _selected_uses(self) -> list[Use]:
        return [use for use in self.uses if any(isinstance(item, str) and use.token in item for item in self.items)]

    def name_of(self, column: str) -> str | None:
        """Return the lower-case name under which it passes on a column of its one input unchanged, if it does."""
        (source,) = self.inputs
        if source.column_aliases:
            return None
        for item in self.items:
            if isinstance(item, Copy) and item.copies(source.alias, column):
                return item.name.lower()
            if isinstance(item, Star) and item.copies(source.alias, column):
                return column
        return None

    def selecting(self, *items: Item) -> "Select":
        """Return the same FROM and WHERE clauses with other items.

        The old items' parameters still say which rows changed.
        """
        return replace(self, items=items, distinct=False, ending="")

    def where(self, *filters: str) -> "Select":
        return replace(self, filters=(*self.filters, *filters))

    def rows(self, reads: Reads, old: bool = False) -> str:
        return self._fill(reads, self._sql(from_clause(self.inputs, self._with_fences(reads), old)), old)

    def changes(self, reads: Reads) -> Changes | None:
        terms = self.terms(reads)
        return Changes.derived(union_all([term.sql for term in terms]), terms) if terms else None

    def terms(self, reads: Reads) -> list[Changes]:
        """Return single SELECTs, whose rows together are the change."""
        reads = self._with_fences(reads)
        terms = [
            replace(term.changes, sql=self._narrowed_to(term, reads)._term_sql(term, reads, old=False))
            for term in changed_sources(self.inputs, reads, self.has_inner_star, self._selects_a_subquery)
        ]
        if len(self.inputs) > 1 or any(reads_sources(use.parameter.tables) for use in self.uses):
            terms = [replace(term, tiny=False, joined=True) for term in terms]
        terms += self._parameter_terms(reads)
        if not terms and reads.changed(self.tables):
            # A subquery has changed, and has turned out to affect no row.
            nothing = Term(from_clause(self.inputs, reads, old=False), Changes("", only_inserts=True, small=True))
            terms = [replace(nothing.changes, sql=self.where("false")._term_sql(nothing, reads, old=False))]
        require_sendable(term.sql for term in terms)
        narrow = {link.token for link in usable(self.links, self.uses) if link.is_narrow(reads)}
        parameters = {use.token: use.parameter for use in self.uses if use.token not in narrow}.values()
        whole = sum(reads[table].bytes for parameter in parameters for table in parameter.tables)
        return [replace(term, subquery_bytes=term.subquery_bytes + whole) for term in terms]

    def _with_fences(self, reads: Reads) -> Reads:
        """Fence the patched stages beneath a block that selects a subquery, as each of them is a union."""
        if any(table.schema != CLOCK for use in self._selected_uses for table in use.parameter.tables):
            for table in {table for each in self.inputs for table in each.tables if reads[table].is_patched}:
                read = reads[table]
                reads = reads.including(table, replace(read, new=fenced(read.new), old=fenced(read.old)))
        return reads

    def _parameter_terms(self, reads: Reads) -> list[Changes]:
        """Return the affected old rows twice: added under the new parameters, and removed under the old."""
        changed = [use for use in self.uses if reads.changed(use.parameter.tables)]
        if not changed:
            return []
        block = self
        if found := bounds_of_changed(usable(self.links, self.uses), {use.token for use in changed}, reads):
            link, bounds = found
            assert reads.probe is not None
            if is_none_within(reads.probe, link.outer_keys.rows(reads, old=True), bounds.contains(KEY)):
                return []
            block = self._within(link.outer, bounds)
        fill = partial(block._fill, reads)
        tests = [use.parameter.affected(use, reads, fill) for use in changed]
        change = replace(Changes.derived("", tests), only_inserts=False, tiny=False, joined=True)
        if not any(reads_sources(each.tables) for each in self.inputs):
            change = replace(change, sweeping=None)
        affected = block.where(fill(any_of(test.sql for test in tests), True))
        source = from_clause(self.inputs, reads, old=True)
        return [
            replace(change, sql=affected._term_sql(Term(source, change, sign=sign), reads, old=sign < 0))
            for sign in (1, -1)
        ]

    def _narrowed_to(self, term: Term, reads: Reads) -> "Select":
        """Return the block with each linked subquery cut down to the keys of a term's rows."""
        links = usable(self.links, self.uses)
        names = {outer: f"{KEY}_{n}" for n, outer in enumerate(dict.fromkeys(link.outer for link in links))}
        if not names or term.changes.joined:
            return self
        plain = tuple(test for test in self.filters if not any(use.token in test for use in self.uses))
        keys = replace(self, filters=plain).selecting(*(f"{outer} AS {name}" for outer, name in names.items()))
        change = replace(term.changes, sql=keys._term_sql(term, reads, old=False))
        change = replace(change, tiny=False, joined=True) if self.inputs[1:] else change
        bounds = find_bounds(reads, change, names.values(), {t for link in links for t in link.inner_keys.tables})
        block = self
        for outer, name in names.items():
            block = block._within(outer, bounds[name]) if name in bounds else block
        return block

    def _within(self, outer: str, bounds: Bounds) -> "Select":
        """Return the block for only the rows that have a linked column within the bounds."""
        links = [link for link in usable(self.links, self.uses) if link.outer == outer]
        uses = tuple(narrowed(use, links, bounds) for use in self.uses)
        return replace(self, uses=uses).where(bounds.contains(outer))

    def _term_sql(self, term: Term, reads: Reads, old: bool) -> str:
        return self._fill(reads, self._sql(term.source, term), old)

    def _fill(self, reads: Reads, sql: str, old: bool) -> str:
        for token, parameter in {use.token: use.parameter for use in self.uses}.items():
            if token in sql:
                sql = sql.replace(token, parameter.value(reads, old))
        return sql

    def _sql(self, source: str, term: Term | None = None) -> str:
        weighted = term.weighted if term else None
        items = [item if isinstance(item, str) else item.sql(weighted) for item in self.items]
        hints = list(self.hints)
        if term is not None:
            items.append(f"{identifier(weighted)}.{WEIGHT}" if weighted else f"{term.sign} AS {WEIGHT}")
            # Spark finds the join conditions of `FROM a, b, c` only among joins that have no hint.
            if term.broadcast and len(self.inputs) > 1 and all(each.kind != "cross" for each in self.inputs):
                hints.append(f"BROADCAST({identifier(term.broadcast)})")
        start = "SELECT " + (f"/*+ {', '.join(hints)} */ " if hints else "")
        if self.distinct:
            start += "DISTINCT "
        clauses = [
            start + ", ".join(items),
            source and f"FROM {source}",
            *self.lateral_views,
            "WHERE " + " AND ".join(f"({condition})" for condition in self.filters) if self.filters else "",
            self.ending,
        ]
        return "\n".join(clause for clause in clauses if clause)
