"""Refuse a session in which the adapter's SQL would mean something else."""

from dbt.adapters.lakeflow.config.layout import ADAPTERS_DIALECT
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spark.client import Spark


def require_usual_dialect(spark: Spark) -> None:
    for key, needed in ADAPTERS_DIALECT.items():
        if (found := spark.setting(key)).lower() != needed:
            raise ConfigError(
                f"This session has {key}={found}, under which the adapter's SQL would load other rows.",
                f"Set it to {needed} in the profile's `server_side_parameters`, and not otherwise in a hook.",
            )
