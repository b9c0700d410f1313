"""Stamps: columns such as `current_timestamp() AS loaded_at`, which have one value for all of a view's rows.

When the clock moves, the stored rows get the new values, and only the sources' changes go through the query.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.ivm.identity import same_rows
from dbt.adapters.lakeflow.ivm.operators.clock import Clock, value_changes
from dbt.adapters.lakeflow.ivm.operators.select import Select, Star
from dbt.adapters.lakeflow.ivm.plan import CLOCK, WEIGHT, Changes, Node, Reads, Step, Stored, any_of, union_all
from dbt.adapters.lakeflow.ivm.rows import count_change, weigh_counted
from dbt.adapters.lakeflow.sql.clock import TIME_FUNCTIONS
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.quoting import identifiers
from dbt.adapters.lakeflow.sql.tokens import names_in


@dataclass(frozen=True)
class Stamps:
    # By the lower-case name of a column, its SQL with the clock's tokens.
    values: Mapping[str, str]

    def have_changed(self, reads: Reads) -> bool:
        if not reads.changed(clock.table for clock in _clocks(reads)):
            return False
        differs = any_of(value_changes(_at(v, reads), _at(v, reads, old=True)) for v in self.values.values())
        return reads.probe is None or bool(reads.probe.row(f"SELECT {differs}", no_codegen=True)[0])

    def write(self, root: Node, reads: Reads, table: str, stored: str, columns: Sequence[Column]) -> Step:
        """Return the write that gives every row the new values, and applies the change of the sources."""
        items = (_at(self.values[c.name.lower()], reads) if c.name.lower() in self.values else c.sql for c in columns)
        names = identifiers(column.name for column in columns)
        rows = f"SELECT * FROM (SELECT {', '.join(items)} FROM ({stored}) AS stored) AS stamped({names})"
        for clock in _clocks(reads):
            reads = reads.including(clock.table, replace(reads[clock.table], old=reads[clock.table].new, changes=None))
        change = root.changes(reads)
        rows = _with_change(rows, change, columns) if change else rows
        overwrite = f"INSERT OVERWRITE {table}\n{rows}"
        return Step(overwrite, "row_based", change or Changes(""), replaces_rows=True, arriving=rows)


def stamps_of(root: Node, stages: Mapping[TableName, Stored], columns: Callable[[], Sequence[Column]]) -> Stamps | None:
    """Return a plan's stamps, if it reads the clock for nothing else, and only passes them on."""
    values: dict[str, str] = {}
    above: list[Select] = []
    node: Node | str = root
    while isinstance(node, Select) and _reads_clock(node.tables):
        for use in (use for use in node.uses if _reads_clock(use.parameter.tables)):
            name = use.value and use.value.constant_column
            if not (use.value and name) or use.conjunct or not _is_only_passed_on(name.lower(), node, above):
                return None
            values[name.lower()] = use.value.sql
        if not any(_reads_clock(each.tables) for each in node.inputs):
            names = [column.name.lower() for column in columns()]
            is_elsewhere = any(_reads_clock(stage.tables) for stage in stages.values())
            return None if is_elsewhere or any(names.count(name) != 1 for name in values) else Stamps(values)
        if len(node.inputs) > 1 or node.inputs[0].column_aliases:
            return None
        above.append(node)
        node = node.inputs[0].node
    return None


def _is_only_passed_on(name: str, own: Select, above: Iterable[Select]) -> bool:
    """Return whether the column reaches the view under its name, and nothing is computed from it on the way."""
    if sum(name in names_in(item) for item in own.items if isinstance(item, str)) > 1:
        return False
    if any(name in names_in(item.sql(None)) for item in own.items if not isinstance(item, str)):
        return False
    for select in above:
        named = [item for item in select.items if name in names_in(item if isinstance(item, str) else item.sql(None))]
        stars = [item for item in select.items if isinstance(item, Star) and item.copies(select.inputs[0].alias, name)]
        if select.uses or select.has_inner_star or name in names_in(" ".join((*select.filters, *select.lateral_views))):
            return False
        if len([*named, *stars]) != 1 or select.name_of(name) != name:
            return False
    return True


def _with_change(rows: str, change: Changes, columns: Sequence[Column]) -> str:
    """Return a query for the rows after a change. Only those that it names are counted."""
    names = identifiers(column.name for column in columns)
    changed = f"({change.sql}) AS changed({names}, {WEIGHT})"
    if change.only_inserts:
        return union_all([rows, f"SELECT {names} FROM {changed}"])
    same = same_rows(columns, "stored", "changed")
    others, met = (
        f"SELECT * FROM ({rows}) AS stored LEFT {kind} JOIN {changed} ON {same}" for kind in ("ANTI", "SEMI")
    )
    weighed = weigh_counted(count_change(met, change.sql, columns), columns)
    return union_all([others, f"SELECT {names} FROM ({weighed}) AS weighed WHERE {WEIGHT} >= 0"])


def _reads_clock(tables: Iterable[TableName]) -> bool:
    return any(table.schema == CLOCK for table in tables)


def _clocks(reads: Reads) -> list[Clock]:
    return [clock for clock in map(Clock, TIME_FUNCTIONS) if clock.table in reads.tables]


def _at(value: str, reads: Reads, old: bool = False) -> str:
    for clock in _clocks(reads):
        value = value.replace(clock.time_function, clock.value(reads, old))
    return value
