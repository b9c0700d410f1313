"""Every config that the adapter adds, declared once.

The parsers, the JSON Schema for editors and the reference page of the manual all come from these declarations.
"""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from dbt.adapters.lakeflow.config.mistakes import Mistakes
from dbt.adapters.lakeflow.config.option_types import (
    COLUMNS,
    COUNT_OR_SHARE,
    DURATION,
    MAPPING_OF_VALUES,
    OPTIONAL_TEXT,
    RETENTION_TIME,
    ROWS_TO_VALIDATE,
    RULES_BY_NAME,
    TEXT,
    TEXTS,
    OptionType,
    choice,
    flag,
)
from dbt.adapters.lakeflow.config.values import Config

_Value = TypeVar("_Value")

# From the mildest to the strictest.
ACTIONS = ("warn", "drop", "quarantine", "fail")


@dataclass(frozen=True)
class Option(Generic[_Value]):
    name: str
    type: OptionType[_Value]
    description: str
    # What holds while it is not set, where its type does not say.
    default: str | None = None

    def read(self, config: Config) -> _Value:
        return self.type.read(config, self.name)


@dataclass
class Group:
    """Configs that belong together."""

    title: str
    # The page of the manual that explains them.
    guide: str
    # The one materialization that takes them. On another of ours, each is a mistake.
    only_for: str | None = None
    options: list[Option[Any]] = field(default_factory=list)

    def add(self, name: str, type_: OptionType[_Value], description: str, default: str | None = None) -> Option[_Value]:
        option = Option(name, type_, description, default)
        self.options.append(option)
        return option

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(option.name for option in self.options)

    def check(self, config: Config, mistakes: Mistakes) -> None:
        """Read each of the configs, only to find the values that are wrong."""
        for option in self.options:
            with mistakes.collecting():
                option.read(config)


LAYOUT = Group("Layout", "guides/tuning.md")
LIQUID_CLUSTERED_BY = LAYOUT.add(
    "liquid_clustered_by", COLUMNS, "Up to four columns to cluster by, or `auto` to have them picked."
)
CLUSTER_BY = LAYOUT.add("cluster_by", COLUMNS, "Another name for `liquid_clustered_by`.")
AUTO_LIQUID_CLUSTER = LAYOUT.add(
    "auto_liquid_cluster", flag(), "Pick the clustering columns from how other models read the table."
)
PARTITION_BY = LAYOUT.add("partition_by", COLUMNS, "The columns to partition by.")
ZORDER = LAYOUT.add("zorder", COLUMNS, "The columns to Z-order a table by, if it is not clustered.")
TBLPROPERTIES = LAYOUT.add("tblproperties", MAPPING_OF_VALUES, "Properties of the table.")
LOCATION_ROOT = LAYOUT.add("location_root", TEXT, "The folder under which the table is stored.")
INCLUDE_FULL_NAME_IN_PATH = LAYOUT.add("include_full_name_in_path", flag(), "Put the schema into the table's path too.")
FILE_FORMAT = LAYOUT.add(
    "file_format",
    OPTIONAL_TEXT,
    "The table's format. Only dbt's own materializations take another than Delta.",
    default="delta",
)
ON_CONFIGURATION_CHANGE = LAYOUT.add(
    "on_configuration_change",
    choice("apply", "continue", "fail"),
    "What a run does when the layout differs from the table's.",
)
AUTO_OPTIMIZE = LAYOUT.add("auto_optimize", flag(default=True), "Compact and cluster the table when that pays.")
SKIP_OPTIMIZE = LAYOUT.add("skip_optimize", flag(), "The opposite of `auto_optimize`, as dbt-databricks spells it.")
SPARK_CONF = LAYOUT.add("spark_conf", MAPPING_OF_VALUES, "Spark settings for this model alone.")

CHANGE = Group("Change over time", "guides/changing-models.md")
ALLOW_DATA_LOSS = CHANGE.add("allow_data_loss", flag(), "Let a full refresh lose rows that it cannot rebuild.")
RENAMED_FROM = CHANGE.add("renamed_from", TEXT, "The table's old name, in the same schema. The next run moves it.")
ADOPT_EXISTING = CHANGE.add("adopt_existing", flag(), "Take over a table that something else has built, with its rows.")
EXCLUDE_FILES = CHANGE.add(
    "exclude_files", TEXTS, "Files that a stream or a load skips, by their path below the location."
)

ON_FILE_CHANGE = CHANGE.add(
    "on_file_change",
    choice("stop", "replace", "add", "keep"),
    "What a run does with a loaded file whose content has changed.",
)

MONITORING = Group("Monitoring", "guides/monitoring.md")
MAX_LAG = MONITORING.add("max_lag", DURATION, "How long input may wait, as in `2 hours`, before the model is behind.")

STREAM = Group("`streaming_table`", "guides/streaming.md", only_for="streaming_table")
DEDUPLICATE_BY = STREAM.add("deduplicate_by", COLUMNS, "Keep only the first row to arrive for each key.")

VIEW = Group("`materialized_view`", "guides/materialized-views.md")
REFRESH_POLICY = VIEW.add(
    "refresh_policy",
    choice("auto", "incremental", "incremental_strict", "full"),
    "When the view is refreshed incrementally, and when it is recomputed.",
)
FROZEN_WHERE = VIEW.add(
    "frozen_where", OPTIONAL_TEXT, "A condition on its columns. The rows that meet it are never computed again."
)

PYTHON = Group("Python models", "guides/python.md")
PURE_PACKAGES = PYTHON.add(
    "pure_packages", TEXTS, "Modules that a Python model imports, and that only compute and fetch no data."
)

TABLE = Group("`table`", "guides/dbt.md")
ALWAYS_REBUILD = TABLE.add("always_rebuild", flag(), "Build it anew even if its SQL and inputs are unchanged.")

COPY_INTO = Group("`copy_into`", "guides/copy-into.md", only_for="copy_into")
PATTERN = COPY_INTO.add("pattern", TEXT, "A glob that picks files below the location.")
FILES = COPY_INTO.add("files", TEXTS, "Up to 1,000 files to load, by their path below the location.")
FORMAT_OPTIONS = COPY_INTO.add(
    "format_options", MAPPING_OF_VALUES, "Options that are merged over those of `read_files`."
)
COPY_OPTIONS = COPY_INTO.add(
    "copy_options",
    MAPPING_OF_VALUES,
    "`mergeSchema` adds new columns to the table, and `force` loads every file again.",
)
VALIDATE_ROWS = COPY_INTO.add("validate_rows", ROWS_TO_VALIDATE, "Check these rows of the new files, and load none.")

APPLY_CHANGES = Group("`apply_changes`", "guides/cdc.md", only_for="apply_changes")
KEYS = APPLY_CHANGES.add("keys", COLUMNS, "The columns that identify a row. Required.")
SEQUENCE_BY = APPLY_CHANGES.add(
    "sequence_by", TEXTS, "The columns or expressions that order the events. Required, except for snapshots."
)
STORED_AS_SCD_TYPE = APPLY_CHANGES.add(
    "stored_as_scd_type", choice("1", "2"), "1 keeps the latest row of each key, and 2 keeps every version."
)
APPLY_AS_DELETES = APPLY_CHANGES.add("apply_as_deletes", TEXT, "The condition that makes an event a delete.")
APPLY_AS_TRUNCATES = APPLY_CHANGES.add(
    "apply_as_truncates", TEXT, "The condition that makes an event delete every key."
)
COLUMN_LIST = APPLY_CHANGES.add("column_list", COLUMNS, "The columns to store.", default="all")
EXCEPT_COLUMN_LIST = APPLY_CHANGES.add("except_column_list", COLUMNS, "The columns not to store.")
TRACK_HISTORY_COLUMN_LIST = APPLY_CHANGES.add(
    "track_history_column_list", COLUMNS, "The columns whose changes open a new version.", default="all"
)
TRACK_HISTORY_EXCEPT_COLUMN_LIST = APPLY_CHANGES.add(
    "track_history_except_column_list", COLUMNS, "The columns whose changes open no new version."
)
IGNORE_NULL_UPDATES = APPLY_CHANGES.add(
    "ignore_null_updates", flag(), "Keep the stored value where an event has NULL. Either list below turns it on."
)
IGNORE_NULL_UPDATES_COLUMN_LIST = APPLY_CHANGES.add(
    "ignore_null_updates_column_list", COLUMNS, "The columns in which NULL keeps the stored value."
)
IGNORE_NULL_UPDATES_EXCEPT_COLUMN_LIST = APPLY_CHANGES.add(
    "ignore_null_updates_except_column_list", COLUMNS, "The columns in which NULL is stored."
)
HISTORY_RETENTION = APPLY_CHANGES.add(
    "history_retention",
    RETENTION_TIME,
    "How late an event may come, as in `30 days`, or in steps of the sequence.",
    default="no limit",
)
FROM_SNAPSHOT = APPLY_CHANGES.add("from_snapshot", flag(), "The query gives whole snapshots, and not change events.")
ALLOW_EMPTY_SNAPSHOT = APPLY_CHANGES.add("allow_empty_snapshot", flag(), "Let an empty snapshot delete every key.")

RULES = Group("Rules for a model or a folder", "guides/expectations.md")
EXPECTATIONS = RULES.add(
    "expectations",
    RULES_BY_NAME,
    "Rules by name. Each is a condition, or a mapping with `condition`, `where` and the configs of a rule.",
)

INCREMENTAL = Group("`incremental`, as in dbt-databricks", "guides/migrating.md")
INCREMENTAL_PREDICATES = INCREMENTAL.add(
    "incremental_predicates", TEXTS, "Conditions that limit the rows which the strategy touches."
)
PREDICATES = INCREMENTAL.add("predicates", TEXTS, "Another name for `incremental_predicates`.")
MERGE_UPDATE_COLUMNS = INCREMENTAL.add(
    "merge_update_columns", COLUMNS, "The columns that a merge updates.", default="all"
)
MERGE_EXCLUDE_COLUMNS = INCREMENTAL.add(
    "merge_exclude_columns", COLUMNS, "The columns that a merge leaves as they are."
)
MATCHED_CONDITION = INCREMENTAL.add("matched_condition", OPTIONAL_TEXT, "Update a matched row only if this holds.")
NOT_MATCHED_CONDITION = INCREMENTAL.add("not_matched_condition", OPTIONAL_TEXT, "Insert a new row only if this holds.")
NOT_MATCHED_BY_SOURCE_ACTION = INCREMENTAL.add(
    "not_matched_by_source_action",
    OPTIONAL_TEXT,
    "`delete` or `update set ...`, for a stored row that the query lacks.",
)
NOT_MATCHED_BY_SOURCE_CONDITION = INCREMENTAL.add(
    "not_matched_by_source_condition", OPTIONAL_TEXT, "Take that action only if this holds."
)
SKIP_MATCHED_STEP = INCREMENTAL.add("skip_matched_step", flag(), "Update no rows.")
SKIP_NOT_MATCHED_STEP = INCREMENTAL.add("skip_not_matched_step", flag(), "Insert no rows.")
SOURCE_ALIAS = INCREMENTAL.add(
    "source_alias", TEXT, "What those conditions call the new rows.", default="DBT_INTERNAL_SOURCE"
)
TARGET_ALIAS = INCREMENTAL.add(
    "target_alias", TEXT, "What those conditions call the table.", default="DBT_INTERNAL_DEST"
)
MERGE_WITH_SCHEMA_EVOLUTION = INCREMENTAL.add("merge_with_schema_evolution", flag(), "Let the merge add new columns.")

RULE = Group("One rule", "guides/expectations.md")
ON_VIOLATION = RULE.add(
    "on_violation",
    choice(*ACTIONS),
    "What happens to a row that breaks the rule. For `expect_type` the default is `quarantine`.",
)
FAIL_ABOVE = RULE.add("fail_above", COUNT_OR_SHARE, "Fail the update if more of its rows than this break the rule.")
ALERT_ABOVE = RULE.add(
    "alert_above", COUNT_OR_SHARE, "Send a quality alert if more rows than this break the rule.", default="0"
)

# Those of a model. RULE has those of a test.
MODEL_GROUPS = (LAYOUT, CHANGE, MONITORING, STREAM, VIEW, PYTHON, TABLE, COPY_INTO, APPLY_CHANGES, RULES, INCREMENTAL)
