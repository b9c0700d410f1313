"""What the parts of the compiler share: a way to ask Spark for a query's columns, and the stages so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.ivm.operators.bag import Bag
from dbt.adapters.lakeflow.ivm.operators.scan import Scan
from dbt.adapters.lakeflow.ivm.operators.select import Copy, Select
from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.ivm.plan import STAGES, Node, Read, Reads, Stored, part_name, reads_sources
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.tokens import fingerprint


@dataclass
class Planner:
    # Here a stage reads as its own query.
    reads: Reads
    describe: Callable[[str], Sequence[Column]]
    padding: Padding
    # Each comes after those that it reads.
    stages: dict[TableName, Stored] = field(default_factory=dict)

    def columns(self, node: Node) -> Sequence[Column]:
        return self.describe(node.rows(self.reads))

    def require_same_padding(self, branches: Sequence[Node]) -> None:
        if self.padding.is_in_sources:
            self.padding.require_alike([branch.rows(self.reads) for branch in branches], len(self.columns(branches[0])))

    def stage(self, stored: Stored) -> Scan:
        """Add a stage, and return a scan of it. It is named after its query, so that equal stages are kept once."""
        by_name = Reads({table: Read(table.sql) for table in stored.tables})
        name = STAGES.child(fingerprint(stored.rows(by_name), stored.description))
        self.stages[name] = stored
        self.reads = self.reads.including(name, Read(stored.rows(self.reads)))
        return Scan(name)

    def named_stage(self, stored: Stored, columns: Sequence[Column]) -> Select:
        """Add a stage, and return a SELECT of it under the names of `columns`."""
        return Select.over(self.stage(stored), *named_parts(columns))

    def maintained(self, node: Node) -> Node:
        """Return a node with the same rows that reads no source, by adding a stage if need be."""
        if not reads_sources(node.tables):
            return node
        columns = self.columns(node)
        return self.named_stage(Bag(node, types_of(columns)), columns)


def named_parts(columns: Sequence[Column]) -> list[Copy]:
    return [Copy(part_name(index), column.name) for index, column in enumerate(columns)]


def types_of(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(column.type for column in columns)
