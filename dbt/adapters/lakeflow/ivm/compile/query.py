"""From a parsed query to a plan, or to the name of the construct that stands in the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from sqlglot import exp

from dbt.adapters.lakeflow.ivm.compile.block import ORDERING, Block, allow_only, working_copy
from dbt.adapters.lakeflow.ivm.compile.from_clause import compile_source, unbracket_joins
from dbt.adapters.lakeflow.ivm.compile.grouping import is_grouped, over_groups
from dbt.adapters.lakeflow.ivm.compile.keyed import row_by_row
from dbt.adapters.lakeflow.ivm.compile.limit import is_limited, limited
from dbt.adapters.lakeflow.ivm.compile.links import links_of
from dbt.adapters.lakeflow.ivm.compile.ordered_aggregates import RELIES_ON_ORDER, write_out_orders
from dbt.adapters.lakeflow.ivm.compile.planner import Planner
from dbt.adapters.lakeflow.ivm.compile.set_operations import distinct, intersect_or_except
from dbt.adapters.lakeflow.ivm.compile.subqueries import cut_parameters
from dbt.adapters.lakeflow.ivm.compile.windows import inline_named_windows, over_windows, windows_of
from dbt.adapters.lakeflow.ivm.operators.scan import Scan
from dbt.adapters.lakeflow.ivm.operators.select import Select
from dbt.adapters.lakeflow.ivm.operators.union import UnionAll
from dbt.adapters.lakeflow.ivm.padding import Padding
from dbt.adapters.lakeflow.ivm.plan import Node, Reads, Stored
from dbt.adapters.lakeflow.ivm.view import ViewPlan
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, defining_cte, function_name, table_name

MOST_TABLE_READS = 500
_SELECT_CLAUSES = (
    *("expressions", "distinct", "from_", "joins", "laterals", "where", "group", "having", "qualify", "windows"),
    *("with_", "hint", "limit", "offset"),
)


def compile_view(
    tree: exp.Query,
    reads: Reads,
    describe: Callable[[str], Sequence[Column]],
    stores_every_row: bool = True,
    padding: Padding | None = None,
) -> ViewPlan:
    """Compile a query to a view's plan, or raise NotUnderstood.

    `describe` asks Spark for a query's columns, and raises SparkError if that is no valid query.
    """
    _refuse_unsupported(tree)
    planner = Planner(reads, cache(describe), padding or Padding())
    try:
        tree = _without_schema_qualifiers(tree)
        write_out_orders(tree)
        root = _Compiler(planner).query(tree)
    except RecursionError:
        raise NotUnderstood("a query that is nested this deeply") from None
    # Only a table that has all of the result can stand in for the last stage.
    plan_of = ViewPlan.of if stores_every_row else ViewPlan
    plan = plan_of(root, _needed(root, planner.stages), lambda: planner.columns(root))
    return replace(plan, padding=planner.padding)


@dataclass
class _Compiler:
    planner: Planner
    # By a CTE's id: the CTE (kept so that the id is not reused), its plan, and how many tables that reads.
    ctes: dict[int, tuple[exp.CTE, Node, int]] = field(default_factory=dict)
    table_reads: int = 0

    def query(self, node: exp.Expr) -> Node:
        if is_limited(node):
            return limited(node, self.query, self.planner)
        if isinstance(node, exp.Subquery):
            allow_only(node, "this", "alias", "with_", "limit")
            return self.query(node.this)
        if isinstance(node, exp.Table):
            return self._table(node)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node)
        if isinstance(node, exp.Select):
            return self._select(node)
        raise NotUnderstood(f"{node.key.upper()} in FROM")

    def _table(self, table: exp.Table) -> Node:
        name, cte = table_name(table), defining_cte(table)
        if name is None:
            raise NotUnderstood("a table function in brackets")
        allow_only(table, "this", "db", "catalog", "alias")
        if cte is None:
            self._count_reads(1)
            return Scan(name)
        if id(cte) in self.ctes:
            self._count_reads(self.ctes[id(cte)][2])
        else:
            before, node = self.table_reads, self.query(cte.this)
            node = Select.over(node, names=cte.alias_column_names) if cte.alias_column_names else node
            self.ctes[id(cte)] = cte, node, self.table_reads - before
        return self.ctes[id(cte)][1]

    def _count_reads(self, count: int) -> None:
        self.table_reads += count
        if self.table_reads > MOST_TABLE_READS:
            raise NotUnderstood(f"a query that reads tables more than {MOST_TABLE_READS} times")

    def _set_operation(self, operation: exp.SetOperation) -> Node:
        allow_only(operation, "this", "expression", "with_", "distinct", "limit")
        if not isinstance(operation, exp.Union):
            left, right = self.query(operation.this), self.query(operation.expression)
            self.planner.require_same_padding([left, right])
            return intersect_or_except(operation.key, not operation.args.get("distinct"), left, right, self.planner)
        # One DISTINCT at the end of a chain of unions serves for all of them.
        deduplicates, branches = bool(operation.args.get("distinct")), [operation.expression]
        first = operation.this
        while isinstance(first, exp.Union) and (deduplicates or not first.args.get("distinct")):
            allow_only(first, "this", "expression", "distinct")
            branches.append(first.expression)
            first = first.this
        nodes = tuple(map(self.query, [first, *reversed(branches)]))
        self.planner.require_same_padding(nodes)
        union = UnionAll(nodes)
        return distinct(union, self.planner) if deduplicates else union

    def _select(self, select: exp.Select) -> Node:
        block = self._block(select, ordered=False)
        if is_grouped(block):
            block = over_groups(block, self.planner)
        node = over_windows(block, self.planner) if windows_of(block) else row_by_row(block, self.planner)
        return distinct(node, self.planner) if select.args.get("distinct") else node

    def _block(self, written: exp.Select, ordered: bool = True) -> Block:
        allow_only(written, *_SELECT_CLAUSES)
        select = working_copy(written)
        assert isinstance(select, exp.Select)
        if not ordered:
            select.set("order", None)
        unbracket_joins(select)
        inline_named_windows(select)
        parameters = cut_parameters(select, self.query, self._block, self.planner)
        source = compile_source(select, parameters, self.query, self.planner)
        return Block(select, replace(source, links=links_of(select, source, parameters, self.planner)), parameters)


def _refuse_unsupported(tree: exp.Query) -> None:
    if any(clause.recursive for clause in tree.find_all(exp.With)):
        raise NotUnderstood("WITH RECURSIVE")
    if any(function_name(call) == "session_window" for call in tree.find_all(exp.Anonymous)):
        raise NotUnderstood("session_window()")
    # Spark often keeps the order of a subquery, though it does not promise to. A stage does not.
    queries = list(tree.find_all(exp.Query))
    is_sorted = any(q is not tree and not is_limited(q) and any(map(q.args.get, ORDERING)) for q in queries)
    if is_sorted and any(is_limited(query) and not query.args.get("order") for query in queries):
        raise NotUnderstood(RELIES_ON_ORDER)


def _without_schema_qualifiers(tree: exp.Query) -> exp.Query:
    """Shorten `schema.table.column` to `table.column`, as each table becomes a subquery with an alias."""
    tree = tree.copy()
    tables = {(table.db.lower(), table.name.lower()) for table in tree.find_all(exp.Table) if not table.alias}
    for column in tree.find_all(exp.Column):
        if column.db and (column.db.lower(), column.table.lower()) in tables:
            column.set("db", None)
            column.set("catalog", None)
    return tree


def _needed(root: Node, stages: dict[TableName, Stored]) -> dict[TableName, Stored]:
    needed = set(root.tables)
    for name, stage in reversed(stages.items()):
        if name in needed:
            needed |= stage.tables
    return {name: stage for name, stage in stages.items() if name in needed}
