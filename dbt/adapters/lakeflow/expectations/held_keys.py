"""Look up which keys of an update's rows its table holds, and read no more of the table than can have them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.rules import Key
from dbt.adapters.lakeflow.errors import ConfigError, DataError, choose_from
from dbt.adapters.lakeflow.expectations.evaluation import undecided
from dbt.adapters.lakeflow.expectations.keys import (
    DEDUPLICATION,
    Keys,
    broadcast,
    has_key_among,
    key_names,
    keys_of,
    order_of,
)
from dbt.adapters.lakeflow.expectations.typed_rows import TypedRows
from dbt.adapters.lakeflow.ivm.bounds import WORTH_SKIPPING_BYTES, extremes_of
from dbt.adapters.lakeflow.sql.names import Column, by_name, conformed_items
from dbt.adapters.lakeflow.sql.quoting import identifier
from dbt.adapters.lakeflow.update.context import Context
from dbt.adapters.lakeflow.update.schema_evolution import SchemaDiff

# A round decides at least the first two rows of a chain.
_ROUNDS = (1, 3, 8, 20)


def keys_in_update(context: Context, new: TypedRows, stored: str | None = None, preferred: str | None = None) -> Keys:
    """Return what decides between the `new` rows, which must be the same each time that they are read.

    `stored` takes the place of all the table's rows. Of one key, the rows that are most `preferred` come first.
    """
    model, rows, columns = context.model, new.query, new.columns
    if not model.has_keys:
        return Keys()
    deduplicate_by = deduplication_key(model, columns)
    wanted = {rule.name: (rule.key, rule.where) for rule in model.rules if rule.key}
    wanted |= {DEDUPLICATION: (deduplicate_by, None)} if deduplicate_by else {}
    held = {}
    if context.stored_columns:
        stored = stored or stored_rows(context, SchemaDiff.of(context.stored_columns, columns).columns)
        for name, (key, where) in wanted.items():
            found = among_new(context, keys_of(stored, key, where), keys_of(rows, key, where), key, new.are_few)
            held[name] = broadcast(found) if new.are_few else found
    timed = [column for column in columns if column.name.lower() == model.first_by]
    keys = Keys(order_of([*timed, *columns]), held, deduplicate_by, preferred)
    return with_enough_rounds(context, rows, keys) if model.removing_keys > 1 else keys


def stored_rows(context: Context, columns: Sequence[Column]) -> str:
    return f"SELECT {conformed_items(columns, context.stored_columns)} FROM {context.stored_version}"


def with_enough_rounds(
    context: Context, rows: str, keys: Keys, fixed: Callable[[str], str] = lambda query: query
) -> Keys:
    """Ask Spark how many rounds decide between the rows. `fixed` gives a query as it is to be run."""
    for rounds in _ROUNDS:
        if not context.spark.has_rows(fixed(undecided(rows, context.model.rules, replace(keys, rounds=rounds)))):
            return replace(keys, rounds=rounds)
    fact = f"More than {2 * _ROUNDS[-1]} new rows are linked in a chain, each by one of the model's keys to the next."
    raise DataError(
        f"{fact} Nothing was written.", "Check that each key should be unique, or give each a model of its own.", fact
    )


def deduplication_key(model: ModelSpec, columns: Sequence[Column]) -> Key | None:
    for name in model.deduplicate_by:
        if name.lower() not in by_name(columns):
            cause = f"`deduplicate_by` names `{name}`, which the query does not select."
            raise ConfigError(cause, choose_from(name, [column.name for column in columns]))
    return Key(tuple(map(identifier, model.deduplicate_by))) if model.deduplicate_by else None


def among_new(context: Context, stored: str, new: str, key: Key, are_few: bool = False) -> str:
    """Return the stored keys that are among the new ones. Both are queries from `keys_of`."""
    tests = [has_key_among(broadcast(new) if are_few else new, key, key_names(key))]
    is_large = context.stored_rows is None or context.stored_bytes >= WORTH_SKIPPING_BYTES
    if is_large and not context.run.is_erasing:
        types = {column.name: column.type for column in context.spark.columns_of(stored)}
        # A range says nothing of the same values in another type.
        parts = [column for column in context.spark.columns_of(new) if types[column.name] == column.type]
        tests += [bounds.contains(name) for name, bounds in extremes_of(context.spark.row, new, parts).items()]
    return f"SELECT * FROM ({stored}) WHERE {' AND '.join(tests)}"
