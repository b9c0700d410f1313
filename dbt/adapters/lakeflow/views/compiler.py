"""From a parsed query to a plan, or to the name of the construct that stands in the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from dbt.adapters.lakeflow.sql.functions import aggregate_calls
from dbt.adapters.lakeflow.sql.names import Column, TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, defining_cte, function_name, render, table_name
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.sql.tokens import fingerprint
from dbt.adapters.lakeflow.views.grouping import Grouping, split_grouping
from dbt.adapters.lakeflow.views.groups import Groups
from dbt.adapters.lakeflow.views.plan import Node, Read
from dbt.adapters.lakeflow.views.scan import Scan
from dbt.adapters.lakeflow.views.select import Input, Select, Star
from dbt.adapters.lakeflow.views.union import UnionAll

_STAGE = "__lakeflow_stage"
_HAVING = "__lakeflow_having"
_CLAUSE_NAMES = {
    "distinct": "DISTINCT",
    "limit": "LIMIT",
    "offset": "OFFSET",
    "qualify": "QUALIFY",
    "windows": "a window function",
    "pivots": "PIVOT or UNPIVOT",
    "sample": "TABLESAMPLE",
    "joins": "a join in brackets",
}
# A table has no order, so these make no difference to it.
_ORDERING = {"order", "sort", "cluster", "distribute"}


@dataclass(frozen=True)
class ViewPlan:
    root: Node | Groups
    # Inner aggregates, named after a hash of their query, which the root scans like tables.
    # Each comes after those that it scans itself.
    stages: dict[TableName, Groups]

    def unstaged_reads(self, reads: dict[TableName, Read]) -> dict[TableName, Read]:
        """Reads that compute each stage in place, for use before it is stored."""
        reads = dict(reads)
        for name, groups in self.stages.items():
            reads[name] = Read(groups.rows(reads))
        return reads


def compile_view(
    tree: exp.Query, reads: dict[TableName, Read], describe: Callable[[str], Sequence[Column]]
) -> ViewPlan:
    """`describe` asks Spark for a query's columns."""
    compiler = _Compiler(dict(reads), describe)
    return ViewPlan(compiler.root(tree), compiler.stages)


@dataclass
class _Compiler:
    reads: dict[TableName, Read]
    describe: Callable[[str], Sequence[Column]]
    stages: dict[TableName, Groups] = field(default_factory=dict)

    def root(self, tree: exp.Query) -> Node | Groups:
        if isinstance(tree, exp.Select) and _aggregates(tree):
            grouping = self._grouping(tree)
            return grouping.as_own_table() or self._over_stage(tree, grouping)
        return self._relation(tree)

    def _relation(self, node: exp.Expr) -> Node:
        if isinstance(node, exp.Subquery):
            _only(node, "this", "alias", "with_")
            return self._relation(node.this)
        if isinstance(node, exp.Table):
            return self._table(node)
        if isinstance(node, exp.SetOperation):
            if not isinstance(node, exp.Union) or node.args.get("distinct"):
                raise NotUnderstood("UNION without ALL" if isinstance(node, exp.Union) else node.key.upper())
            _only(node, "this", "expression", "with_")
            return UnionAll((self._relation(node.this), self._relation(node.expression)))
        if isinstance(node, exp.Select):
            if _aggregates(node):
                return self._over_stage(node, self._grouping(node))
            return replace(self._source(node), items=tuple(map(_item, node.expressions)))
        raise NotUnderstood(f"{node.key.upper()} in FROM")

    def _table(self, table: exp.Table) -> Node:
        name = table_name(table)
        if name is None:
            raise NotUnderstood("a table function")
        _only(table, "this", "db", "catalog", "alias")
        cte = defining_cte(table)
        if cte is None:
            return Scan(name)
        if cte.parent is not None and cte.parent.args.get("recursive"):
            raise NotUnderstood("WITH RECURSIVE")
        node = self._relation(cte.this)
        renames = tuple(cte.alias_column_names)
        return Select((Star(),), (Input(node, cte.alias, renames),)) if renames else node

    def _source(self, select: exp.Select) -> Select:
        """The FROM and WHERE clauses, under `*`."""
        _only(select, "expressions", "from_", "joins", "laterals", "where", "group", "having", "with_", "hint")
        joins = select.args.get("joins") or []
        laterals = select.args.get("laterals") or []
        where = select.args["where"].this if select.args.get("where") else None
        clauses = [where, select.args.get("group"), select.args.get("having"), *(j.args.get("on") for j in joins)]
        for expression in filter(None, (*select.expressions, *laterals, *clauses)):
            _check_row_by_row(expression)
        first = [self._input(select.args["from_"].this, 0)] if select.args.get("from_") else []
        hint = select.args.get("hint")
        return Select(
            items=(Star(),),
            inputs=(*first, *(self._joined(join, number) for number, join in enumerate(joins, 1))),
            lateral_views="\n".join(map(render, laterals)),
            filters=(render(where),) if where else (),
            hints=tuple(map(render, hint.expressions)) if hint else (),
        )

    def _input(self, relation: exp.Expr, number: int) -> Input:
        alias = relation.alias or (relation.name if isinstance(relation, exp.Table) else f"__lakeflow_input_{number}")
        return Input(self._relation(relation), alias, tuple(relation.alias_column_names))

    def _joined(self, join: exp.Join, number: int) -> Input:
        if join.side or join.kind not in ("", "INNER", "CROSS"):
            raise NotUnderstood(f"{' '.join(filter(None, (join.side, join.kind)))} JOIN")
        condition = ""
        if join.args.get("on"):
            condition = f"ON {render(join.args['on'])}"
        elif join.args.get("using"):
            condition = f"USING ({', '.join(map(render, join.args['using']))})"
        keyword = " ".join(filter(None, (join.method, "JOIN"))) if condition or join.method else "CROSS JOIN"
        return replace(self._input(join.this, number), join=keyword, condition=condition)

    def _grouping(self, select: exp.Select) -> Grouping:
        def describe(node: Select) -> list[tuple[str, str]]:
            return [(column.name, column.type) for column in self.describe(node.rows(self.reads))]

        return split_grouping(select, self._source(select), describe)

    def _over_stage(self, select: exp.Select, grouping: Grouping) -> Select:
        by_name = {table: Read(table.sql) for table in grouping.groups.tables}
        stage = TableName((_STAGE, fingerprint(grouping.groups.rows(by_name))))
        self.stages[stage] = grouping.groups
        self.reads[stage] = Read(grouping.groups.rows(self.reads))
        items = tuple(
            f"{sql} AS {identifier(item.output_name)}" if item.output_name else sql
            for sql, item in zip(grouping.items, select.expressions, strict=True)
        )
        groups = (Input(Scan(stage), "__lakeflow_groups"),)
        if grouping.having is None:
            return Select(items, groups)
        # Selected last, the condition can use the names of the other columns.
        judged = Select((*items, f"{grouping.having} AS {_HAVING}"), groups)
        return Select((Star(excluded=(_HAVING,)),), (Input(judged, "__lakeflow_judged"),), filters=(_HAVING,))


def _aggregates(select: exp.Select) -> bool:
    return bool(select.args.get("group") or select.args.get("having") or any(map(aggregate_calls, select.expressions)))


def _only(node: exp.Expr, *understood: str) -> None:
    for key, value in node.args.items():
        if value and key not in understood and key not in _ORDERING:
            raise NotUnderstood(_CLAUSE_NAMES.get(key, key.upper().strip("_")))


def _check_row_by_row(expression: exp.Expr) -> None:
    if expression.find(exp.Window):
        raise NotUnderstood("a window function")
    if expression.find(exp.Query):
        raise NotUnderstood("a subquery in an expression")
    if any(function_name(call) == "session_window" for call in expression.find_all(exp.Anonymous)):
        raise NotUnderstood("session_window()")
    # It would take in the weight column too.
    for star in expression.find_all(exp.Star):
        holder = star.parent.parent if isinstance(star.parent, exp.Column) else star.parent
        counts_rows = star.parent is not None and function_name(star.parent) == "count"
        if not isinstance(holder, exp.Select) and not counts_rows:
            raise NotUnderstood("`*` inside an expression")


def _item(item: exp.Expr) -> str | Star:
    if not item.is_star:
        return render(item)
    star = item if isinstance(item, exp.Star) else item.this
    if not isinstance(star, exp.Star):
        return render(item)
    _only(star, "except_")
    qualifier = [part.name for part in item.parts[:-1]] if isinstance(item, exp.Column) else []
    return Star(
        qualifier=".".join(map(identifier, qualifier)) or None,
        excluded=tuple(map(render, star.args.get("except_") or ())),
        of_alias=qualifier[0] if len(qualifier) == 1 else None,
    )
