"""The configs of dbt-databricks that need its platform."""

from collections.abc import Iterable

from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError

# Without these a table has the same rows, and the same people can read them.
INERT_KEYS = (
    *("schedule", "databricks_tags", "query_tags", "databricks_compute", "table_format", "catalog_name"),
    *("unique_tmp_table_suffix", "use_safer_relation_operations", "incremental_apply_config_changes"),
    *("view_update_via_alter", "submission_method", "cluster_id", "http_path", "job_cluster_config"),
    *("python_job_config", "create_notebook", "additional_libs", "index_url", "environment_key"),
    *("environment_dependencies", "user_folder_for_python"),
)
PROTECTING_KEYS = ("row_filter", "column_mask")


def inert_keys(config: Config, columns: Iterable[Config]) -> set[str]:
    """Return the Databricks configs that the model or its columns set, and that have no effect here."""
    return {key for each in _with_columns(config, columns) for key in INERT_KEYS if each.get(key)}


def refuse_protections(config: Config, columns: Iterable[Config]) -> None:
    """Refuse row filters and column masks, which open-source Spark cannot enforce."""
    for key in (key for each in _with_columns(config, columns) for key in PROTECTING_KEYS if each.get(key)):
        raise ConfigError(
            f"Open-source Spark cannot enforce `{key}`, and without it every reader would see what it hides.",
            "Remove it, and filter or mask in the SQL of a view that those readers use.",
        )


def _with_columns(config: Config, columns: Iterable[Config]) -> list[Config]:
    return [config, *(each for column in columns for each in (column, column.get("config") or {}))]
