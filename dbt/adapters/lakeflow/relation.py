"""dbt's handle on a table or view."""

from dataclasses import dataclass

from dbt.adapters.spark.relation import SparkRelation
from dbt_common.exceptions import DbtRuntimeError

from dbt.adapters.lakeflow.errors import NotBuilt
from dbt.adapters.lakeflow.spec.values import unquoted
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True, eq=False, repr=False)
class LakeflowRelation(SparkRelation):
    def __post_init__(self) -> None:
        if self.database and self.database not in (self.schema, "spark_catalog"):
            raise DbtRuntimeError(str(NotBuilt(f"The catalog `{self.database}`")))

    @property
    def table_name(self) -> TableName:
        return TableName.of(*(unquoted(part) for part in (self.schema, self.identifier) if part))
