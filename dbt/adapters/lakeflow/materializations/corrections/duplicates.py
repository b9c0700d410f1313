"""Find the keys whose first row was erased upstream, while a row that was left out as its duplicate is still there."""

from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.config.rules import Key
from dbt.adapters.lakeflow.expectations.keys import keys_of
from dbt.adapters.lakeflow.materializations.corrections.first_rows import competed_keys
from dbt.adapters.lakeflow.materializations.corrections.upstream import Upstream
from dbt.adapters.lakeflow.sources.delta.source import NewCommits
from dbt.adapters.lakeflow.sql.extensions.first_rows import Deduplication
from dbt.adapters.lakeflow.sql.quoting import identifier, literal
from dbt.adapters.lakeflow.streaming.micro_batch import StatefulFlow
from dbt.adapters.lakeflow.streaming.operators.first_by_key import FirstByKey


def lacks_a_duplicate(upstream: Upstream) -> bool:
    """Return whether a table that the model streams has a row that should take the place of a retracted one."""
    holdings, batch = upstream.holdings, upstream.batch
    keys, flows = set(competed_keys(holdings)), dict(batch.row_wise)
    for number, flow in enumerate(batch.flows):
        if isinstance(flow, StatefulFlow) and (key := _only_deduplicates_by(flow)):
            keys.add((key, None))
            flows[number] = flow.written
    if not keys:
        return False

    stateless = replace(upstream, batch=replace(batch, row_wise=flows))
    tables = {
        stream: f"SELECT * FROM {new.change.snapshot.at()}"
        for stream, new in batch.inputs.items()
        if isinstance(new, NewCommits) and new.change and not new.reads_change_feed
    }
    retracted, remaining, coming = (
        f"SELECT * FROM ({rows}) WHERE {ACTION} = {literal(KEPT)}"
        for rows in (stateless.rows, stateless.evaluated(tables), stateless.new_rows)
    )
    for key, where in keys:
        freed, left, held, new = (keys_of(rows, key, where) for rows in (retracted, remaining, holdings.held, coming))
        if holdings.context.spark.has_rows(f"({freed}) INTERSECT ({left}) EXCEPT ({held}) EXCEPT ({new})"):
            return True
    return False


def _only_deduplicates_by(flow: StatefulFlow) -> Key | None:
    """Return the key of `deduplicate_by` under a watermark, if the flow needs state for nothing else."""
    match list(flow.plan.operators.values()):
        case [FirstByKey(kind=Deduplication.OF_THE_MODEL, keys=keys)]:
            return Key(tuple(map(identifier, keys)))
    return None
