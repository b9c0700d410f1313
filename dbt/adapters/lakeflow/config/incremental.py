"""The configs of an `incremental` model, as dbt-databricks has them."""

from collections.abc import Collection
from dataclasses import dataclass

from dbt.adapters.lakeflow.config import options, values
from dbt.adapters.lakeflow.config.layout import read_file_format
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.tokens import first_word
from dbt.adapters.lakeflow.wording import a

STRATEGIES = ("merge", "append", "insert_overwrite", "replace_where", "delete+insert", "microbatch")
_FORMATS_THAT_MERGE = ("delta", "iceberg", "hudi")


@dataclass(frozen=True)
class Merge:
    """The configs of the `merge` strategy."""

    source: str
    target: str
    updated_columns: tuple[str, ...]
    excluded_columns: tuple[str, ...]
    updates: bool
    inserts: bool
    update_if: str | None
    insert_if: str | None
    # The action for a stored row that the source lacks.
    otherwise: str | None
    otherwise_if: str | None
    evolves: bool


@dataclass(frozen=True)
class IncrementalSpec:
    # One of STRATEGIES, or the project's own.
    strategy: str
    keys: tuple[str, ...]
    predicates: tuple[str, ...]
    ignores_schema_change: bool
    merge: Merge
    event_time: str | None


def read_incremental_spec(config: Config) -> IncrementalSpec:
    file_format = read_file_format(config)
    strategy = values.text(config, "incremental_strategy") or ("merge" if file_format == "delta" else "append")
    keys = values.column_names(config, "unique_key") if config.get("unique_key") else ()
    if strategy in ("merge", "replace_where", "delete+insert") and file_format not in _FORMATS_THAT_MERGE:
        raise ConfigError(f"A {file_format} table cannot take the strategy {strategy}.", "Remove `file_format`.")
    if strategy == "microbatch" and file_format not in _FORMATS_THAT_MERGE and not config.get("partition_by"):
        raise ConfigError(f"In a {file_format} table each batch must be a partition.", "Set `partition_by`.")
    on_change = ("ignore", "fail", "append_new_columns", "sync_all_columns")
    return IncrementalSpec(
        strategy,
        keys,
        options.PREDICATES.read(config) or options.INCREMENTAL_PREDICATES.read(config),
        values.choice(config, "on_schema_change", on_change, "ignore") == "ignore",
        _read_merge(config),
        config.get("event_time"),
    )


def _read_merge(config: Config) -> Merge:
    merge = Merge(
        source=options.SOURCE_ALIAS.read(config) or str(options.SOURCE_ALIAS.default),
        target=options.TARGET_ALIAS.read(config) or str(options.TARGET_ALIAS.default),
        updated_columns=options.MERGE_UPDATE_COLUMNS.read(config),
        excluded_columns=options.MERGE_EXCLUDE_COLUMNS.read(config),
        updates=not options.SKIP_MATCHED_STEP.read(config),
        inserts=not options.SKIP_NOT_MATCHED_STEP.read(config),
        update_if=options.MATCHED_CONDITION.read(config),
        insert_if=options.NOT_MATCHED_CONDITION.read(config),
        otherwise=options.NOT_MATCHED_BY_SOURCE_ACTION.read(config),
        otherwise_if=options.NOT_MATCHED_BY_SOURCE_CONDITION.read(config),
        evolves=options.MERGE_WITH_SCHEMA_EVOLUTION.read(config),
    )
    if merge.updated_columns and merge.excluded_columns:
        raise ConfigError("`merge_update_columns` and `merge_exclude_columns` are both set.", "Keep one of them.")
    if merge.otherwise and first_word(merge.otherwise) not in ("delete", "update"):
        raise ConfigError(
            f"`not_matched_by_source_action` cannot be '{merge.otherwise}'.", "Write delete, or update set a = 1."
        )
    if not (merge.updates or merge.inserts or merge.otherwise):
        raise ConfigError(
            "The merge skips both of its steps.", "Remove `skip_matched_step` or `skip_not_matched_step`."
        )
    return merge


def refuse_incremental_configs(config: Config, kind: str, written: Collection[str]) -> None:
    """Refuse the `incremental` configs that a model of ours would ignore, and so give other rows."""
    by_key = (
        "For the first row of each key, set `deduplicate_by` on a streaming_table. For the latest, make it "
        "apply_changes, with `keys` and `sequence_by`. Or keep it incremental."
    )
    keys = {name.lower() for name in values.column_names(config, "unique_key")} if config.get("unique_key") else None
    if keys and kind != "apply_changes":
        raise ConfigError(f"{a(kind).capitalize()} only appends, so it cannot keep to `unique_key`.", by_key)
    if keys and keys != {name.lower() for name in options.KEYS.read(config)}:
        raise ConfigError("`unique_key` differs from `keys`, which is what apply_changes goes by.", "Remove it.")
    # Without a key, a merge only appends.
    if (strategy := config.get("incremental_strategy")) not in (None, "append", "merge"):
        raise ConfigError(
            f"{a(kind).capitalize()} cannot keep to `incremental_strategy: {strategy}`.",
            f"Set it to append, or make the model a materialized_view, which stays equal to its query. {by_key}",
        )
    if (on_change := config.get("on_schema_change")) in (
        "ignore",
        "sync_all_columns",
    ) and "on_schema_change" in written:
        raise ConfigError(
            f"{a(kind).capitalize()} adds new columns and keeps old ones, unlike `on_schema_change: {on_change}`.",
            "Set it to append_new_columns, or to fail. To keep a column out, leave it out of the query.",
        )
