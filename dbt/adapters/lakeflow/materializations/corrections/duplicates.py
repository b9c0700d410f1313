"""Find the keys whose first row was erased upstream, while a row that was left out as its duplicate is still there."""

from dataclasses import replace

from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.config.rules import Key
from dbt.adapters.lakeflow.expectations.keys import keys_of
from dbt.adapters.lakeflow.materializations.corrections.first_rows import competed_keys
from dbt.adapters.lakeflow.materializations.corrections.upstream import Upstream
from dbt.adapters.lakeflow.sources.delta.source import NewCommits
from dbt.adapters.lakeflow.sql.quoting import identifier, literal
from dbt.adapters.lakeflow.streaming.deduplication import Sameness, with_duplicates


def lacks_a_duplicate(upstream: Upstream) -> bool:
    """Return whether a table that the model streams has a row that should take the place of a retracted one."""
    holdings, batch = upstream.holdings, upstream.batch
    keys = set(competed_keys(holdings))
    if same := Sameness.of(holdings.context.model):
        keys.add((Key(tuple(map(identifier, same.keys))), None))
    if not keys:
        return False

    stateless = replace(upstream, batch=with_duplicates(batch))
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
