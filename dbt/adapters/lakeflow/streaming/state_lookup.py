"""Find the state that a flow left, and stop an edit after which it would mean something else."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.checkpoint.state import FlowState, ModelState
from dbt.adapters.lakeflow.errors import FULL_REFRESH, StateError
from dbt.adapters.lakeflow.sql.tokens import fingerprint


def state_of(keys: Sequence[str], signature: list[tuple[str, str]], last: ModelState | None) -> FlowState:
    """Return a flow's stored state, or an empty one. `keys` are those of its streams, in order.

    A flow with an empty signature needs no state.
    """
    streams = sorted(set(keys))
    if signature and streams[1:]:
        # The sides of a join, and the watermarks, are known by their places.
        signature = [*signature, ("streams or their order", fingerprint(keys))]
    if last is None:
        return FlowState(streams, signature)
    stored = next((state for state in last.flows.stateful if not set(state.streams).isdisjoint(streams)), None)
    read = {key for key, position in last.positions.items() if position.has_read}
    if stored is None and (not signature or read.isdisjoint(streams)):
        return FlowState(streams, signature)
    before = stored.signature if stored else []
    if stored is not None and (stored.streams, before) == (streams, signature):
        return stored
    changed = [
        what for what, _ in (*(p for p in signature if p not in before), *(p for p in before if p not in signature))
    ]
    raise StateError(
        f"An edit changed its {changed[0] if changed else 'streams'}, so its state does not fit the query.",
        f"Undo the edit. Or: {FULL_REFRESH}",
    )
