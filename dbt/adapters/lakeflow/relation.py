"""dbt's handle on a table or view."""

from dataclasses import dataclass, field
from typing import Any

from dbt.adapters.base import BaseRelation
from dbt.adapters.contracts.relation import Policy
from dbt.adapters.spark.relation import SparkRelation

from dbt.adapters.lakeflow.bridge.messages import dbt_errors
from dbt.adapters.lakeflow.config.values import mapping, unquoted
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall
from dbt.adapters.lakeflow.sql.names import TableName


@dataclass(frozen=True, eq=False, repr=False)
class LakeflowRelation(SparkRelation):
    include_policy: Policy = field(default_factory=Policy)
    # For a source with `external`, the call of read_files that stands for it.
    files: str | None = None

    @classmethod
    def create_from(cls, quoting: Any, relation_config: Any, **kwargs: Any) -> "LakeflowRelation":
        external = getattr(relation_config, "external", None)
        described = external.to_dict(omit_none=True) if external else {}
        # With `using`, it describes a table that the package dbt-external-tables creates.
        if described and "using" not in described:
            with dbt_errors():
                if "location" not in described:
                    raise ConfigError(f"The source {relation_config.name} has `external`, and no `location` in it.")
                options = mapping(described, "options")
            format_ = {"format": described["file_format"]} if "file_format" in described else {}
            kwargs["files"] = FileCall(described["location"], tuple({**format_, **options}.items())).sql
        return super().create_from(quoting, relation_config, **kwargs)

    def render(self) -> str:
        # dbt-spark's projects may repeat the schema as the database.
        shown = self.include(database=False) if (self.database or "").lower() == (self.schema or "").lower() else self
        return self.files or BaseRelation.render(shown)

    def render_limited(self) -> str:
        """Render the relation for --empty without dbt's LIMIT, which a stream cannot pass through."""
        return f"(select * from {self.render()} where false)" if self.limit == 0 else super().render_limited()

    def render_event_time_filtered(self, rendered: str | None = None) -> str:
        return self.render_limited() if self.limit == 0 else super().render_event_time_filtered(rendered)

    def __post_init__(self) -> None:
        """Allow a catalog, which dbt-spark's version refuses."""

    @property
    def table_name(self) -> TableName:
        """Of a relation with no identifier, the schema's."""
        names = (unquoted(part) for part in (self.schema, self.identifier) if part)
        return TableName.in_catalog(unquoted(self.database or ""), *names)
