"""A view's whole plan: its stages, and the write to its own table."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.ivm.operators.aggregate import Groups
from dbt.adapters.lakeflow.ivm.operators.scan import Scan
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.operators.window import Partitions
from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.ivm.plan import Node, Read, Reads, Step, Stored, part_name
from dbt.adapters.lakeflow.ivm.rows import write_few_rows, write_rows
from dbt.adapters.lakeflow.ivm.stamps import Stamps, stamps_of
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import Query

# From the simplest to the most involved. A refresh is named after the last of these that it used.
TECHNIQUES = ("append_only", "row_based", "top_n", "group_aggregate", "generic_aggregate", "window_function")


def technique_of(steps: Iterable[Step]) -> str:
    return max((step.technique for step in steps), key=TECHNIQUES.index, default="row_based")


@dataclass(frozen=True)
class _LastStage:
    """A stage that the view's own table can stand in for."""

    name: TableName
    stored: Groups | Partitions
    # Which of the view's columns show the parts of the groups, or the keys of the partitions.
    positions: tuple[int, ...]


@dataclass(frozen=True)
class ViewPlan:
    root: Node
    # Each comes after those that it reads.
    stages: dict[TableName, Stored]
    # Asks Spark for the columns of the rewritten query.
    columns: Callable[[], Sequence[Column]]
    last: _LastStage | None = None
    padding: Padding = field(default_factory=Padding)
    stamps: Stamps | None = None

    @classmethod
    def of(cls, root: Node, stages: dict[TableName, Stored], columns: Callable[[], Sequence[Column]]) -> "ViewPlan":
        """Build a plan in which the view's own table stands in for the last stage, if it can."""
        last = _last_stage(root, stages, columns)
        kept = {name: stage for name, stage in stages.items() if not (last and name == last.name)}
        return cls(root, kept, columns, last, stamps=stamps_of(root, stages, columns))

    @property
    def tables(self) -> frozenset[TableName]:
        """The tables and stages that the last write reads."""
        return self.last.stored.tables if self.last else self.root.tables

    @property
    def description(self) -> str:
        if self.last:
            return self.last.stored.description
        stamps = f", and writes all rows again with the time in {', '.join(self.stamps.values)}" if self.stamps else ""
        return f"applies the rows that came and went{stamps}"

    def rows(self, reads: Reads) -> str:
        return self._over_last(reads, self.last.stored.rows(reads)) if self.last else self.root.rows(reads)

    def write(self, reads: Reads, table: str, stored: str, columns: Sequence[Column], is_large: bool = False) -> Step:
        """Return the write to the view's own table.

        `stored` is a query for the table's rows. At least one of `tables` must have changed. If the table `is_large`,
        it is worth a query to find which of its files the change can reach.
        """
        if self.stamps and self.stamps.have_changed(reads):
            return self.stamps.write(self.root, reads, table, stored, columns)
        if self.last is None:
            change = self.root.changes(reads)
            assert change is not None
            if is_large and change.small and not change.only_inserts:
                return write_few_rows(reads, change, table, stored, columns)
            return write_rows(change, table, stored, columns)
        kept, positions = self.last.stored, self.last.positions
        if isinstance(kept, Partitions):
            keys = [columns[position] for position in positions]
            return kept.merged(reads, table, stored, columns, keys, lambda rows: self._over_last(reads, rows))
        order = sorted(range(kept.width), key=positions.__getitem__)
        types = tuple(column.type for column in columns)
        return replace(kept, parts=tuple(kept.parts[i] for i in order), types=types).merged(
            reads, table, stored, columns, is_large
        )

    def built(self, reads: Reads, store: Callable[[TableName, str], Read]) -> str:
        """Build every stage, and return a query for all the view's rows.

        `store` saves a stage's rows, and returns how to read them.
        """
        for name, stage in self.stages.items():
            reads = reads.including(name, store(name, stage.rows(reads)))
        return self.rows(reads)

    def refresh_stages(
        self,
        reads: Reads,
        stored: Mapping[TableName, Read],
        store: Callable[[TableName, Step], Read],
        patchable: Collection[TableName] = (),
    ) -> Reads:
        """Pass each stage that a change reaches to `store`, and return the reads for the last write."""
        for name, stage in self.stages.items():
            read = stored[name]
            if reads.changed(stage.tables):
                step = stage.patched(reads, read.new) if name in patchable else None
                step = step or stage.refreshed(reads, read.new)
                read = store(name, self.padding.in_types_of(read.new, step))
            reads = reads.including(name, read)
        return reads

    def _over_last(self, reads: Reads, rows: str) -> str:
        assert self.last is not None
        return self.root.rows(reads.including(self.last.name, Read(rows)))


def _last_stage(
    root: Node, stages: dict[TableName, Stored], columns: Callable[[], Sequence[Column]]
) -> _LastStage | None:
    above: list[Select] = []
    node: Node | str = root
    while isinstance(node, Select) and len(node.inputs) == 1 and not node.uses:
        above.insert(0, node)
        node = node.inputs[0].node
    stored = stages.get(node.table) if isinstance(node, Scan) else None
    if isinstance(stored, Partitions):
        needed = [index for _, index in stored.keys]
    elif isinstance(stored, Groups) and all(map(_only_copies, above)):
        needed = list(range(stored.width))
    else:
        return None
    names: list[str | None] = [part_name(index) for index in needed]
    for select in above:
        names = [name and select.name_of(name) for name in names]
    if None in names:
        return None
    shown = [column.name.lower() for column in columns()]
    if any(shown.count(name or "") != 1 for name in names) or (isinstance(stored, Groups) and len(shown) != len(names)):
        return None
    assert isinstance(node, Scan)
    return _LastStage(node.table, stored, tuple(shown.index(name or "") for name in names))


def _only_copies(select: Select) -> bool:
    return not (select.filters or select.lateral_views or any(isinstance(item, str) for item in select.items))


def refresh_settings(query: Query) -> dict[str, str]:
    """Return the Spark settings under which the SQL of this query's refresh must run."""
    # With it on, Spark's optimiser fails ("key not found") over a UNION whose branches select a correlated subquery.
    return {"spark.sql.constraintPropagation.enabled": "false"} if query.selects_a_subquery else {}
