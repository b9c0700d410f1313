"""dbt-lakeflow: the adapter, as dbt finds it. docs/architecture.md has a map of the packages."""

from dbt.adapters.base import AdapterPlugin

from dbt.adapters.lakeflow.credentials import LakeflowCredentials
from dbt.adapters.lakeflow.impl import LakeflowAdapter
from dbt.include import lakeflow

Plugin = AdapterPlugin(
    adapter=LakeflowAdapter,  # type: ignore[arg-type]
    credentials=LakeflowCredentials,
    include_path=lakeflow.PACKAGE_PATH,
    dependencies=["spark"],
)
