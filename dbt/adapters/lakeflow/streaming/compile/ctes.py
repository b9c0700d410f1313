"""Write out a query's CTEs where they are read, so that every part of it can run on its own."""

from collections import defaultdict
from graphlib import TopologicalSorter

from sqlglot import exp

from dbt.adapters.lakeflow.config import limits
from dbt.adapters.lakeflow.sql.parsing import defining_cte
from dbt.adapters.lakeflow.streaming.compile import refusals as shape

_SPLIT_IT = "Split it into several models."


def without_ctes(tree: exp.Expr, streamed: set[str]) -> exp.Expr:
    """Inline the tree's CTEs, in place. `streamed` names the tables that stand for streams."""
    if any(clause.recursive for clause in tree.find_all(exp.With)):
        if any(table.name in streamed and table.find_ancestor(exp.CTE) for table in tree.find_all(exp.Table)):
            raise shape.refusal("WITH RECURSIVE")
        return tree
    # By the id of a CTE, or of the tree, as nodes that look alike are equal.
    readers: dict[int, list[tuple[exp.Table, exp.CTE]]] = defaultdict(list)
    reads: dict[int, list[int]] = defaultdict(list)
    for table in tree.find_all(exp.Table):
        if cte := defining_cte(table):
            readers[id(cte)].append((table, cte))
            reads[id(table.find_ancestor(exp.CTE) or tree)].append(id(cte))
    # A body is moved only when it reads no other, so that names keep their meaning.
    order = list(TopologicalSorter(reads).static_order())
    _check_size(order, reads)
    for table, cte in (reader for each in order for reader in readers[each]):
        _write_out(table, cte)
    for clause in list(tree.find_all(exp.With)):
        clause.pop()
    return tree


def _check_size(order: list[int], reads: dict[int, list[int]]) -> None:
    counts, chains = dict[int, int](), dict[int, int]()
    for each in order:
        counts[each] = sum(1 + counts[read] for read in reads[each])
        chains[each] = max((1 + chains[read] for read in reads[each]), default=0)
    limits.CTE_CHAIN.check(max(chains.values(), default=0), "Its query", _SPLIT_IT)
    limits.CTE_READS.check(max(counts.values(), default=0), "Its query", _SPLIT_IT)


def _write_out(table: exp.Table, cte: exp.CTE) -> None:
    body = exp.Subquery(this=cte.this.copy(), alias=cte.args["alias"].copy())
    if table.args.get("alias"):
        body = exp.Subquery(this=exp.select("*").from_(body), alias=table.args["alias"])
    for key in ("joins", "pivots", "sample", "laterals"):
        body.set(key, table.args.get(key))
    table.replace(body)
