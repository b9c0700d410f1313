"""Stop `apply_changes` where a value that did not fit its column would be lost, or would misplace its event."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.cdc.events import EVENT_KIND, SEQUENCE, TRUNCATE
from dbt.adapters.lakeflow.checkpoint.outbox import ACTION, KEPT
from dbt.adapters.lakeflow.expectations.evaluation import with_actions
from dbt.adapters.lakeflow.materializations.apply_changes.new_events import NewEvents
from dbt.adapters.lakeflow.sources.rescues import Rescue, refuse_lost_values
from dbt.adapters.lakeflow.sql.quoting import identifiers, literal


def refuse_lost_event_values(new: NewEvents, rescues: Sequence[Rescue]) -> None:
    spark, rules = new.context.spark, new.context.model.rules
    events = with_actions(new.query, rules, new.exemptions)
    # A row that a rule refuses is accounted for with all its columns.
    refused = f"SELECT to_json(struct(*)) FROM ({events}) WHERE {ACTION} <> {literal(KEPT)}"
    keys = f"SELECT {SEQUENCE}, {EVENT_KIND}, {new.shape.keys} FROM ({new.query})"
    refuse_lost_values(spark, rescues, keys, refused, _ways_past_a_key)

    stored = f"SELECT {identifiers(column.name for column in new.stored)} FROM ({new.query})"
    keeping = f"SELECT to_json(struct(*)) FROM ({stored}) UNION ALL {refused}"
    refuse_lost_values(spark, rescues, stored, keeping, _ways_to_store)


def refuse_rescued_keys(new: NewEvents, rescues: Sequence[Rescue]) -> None:
    """Stop at a key whose raw text a model upstream has rescued. Its NULL would make one key of them all."""
    events = with_actions(new.query, new.context.model.rules, new.exemptions)
    kept = f"SELECT {new.shape.keys} FROM ({events}) WHERE {ACTION} = {literal(KEPT)} AND {EVENT_KIND} <> {TRUNCATE}"
    refuse_lost_values(new.context.spark, rescues, kept, "SELECT 1", _ways_past_an_earlier_key)


def _ways_past_a_key(rescue: Rescue) -> str:
    return (
        "That column decides the key, the order or the kind of an event. Correct the file, or leave it out with "
        "`exclude_files`. Or give the column an `expect_type` test, which quarantines such events."
    )


def _ways_past_an_earlier_key(rescue: Rescue) -> str:
    return (
        f"The model upstream has that text in `{rescue.column}`, and NULL in its place, which would be the key here. "
        "Give the key a `not_null` test with `on_violation: quarantine`."
    )


def _ways_to_store(rescue: Rescue) -> str:
    return (
        f"The table would keep that text nowhere. Store `{rescue.column}` too, or quarantine such events with the rule "
        f"`{rescue.column} is null`. Or correct the file, or leave it out with `exclude_files`."
    )
