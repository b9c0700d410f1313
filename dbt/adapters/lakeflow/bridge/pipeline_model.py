"""What the macro `lakeflow_materialize` calls, for the four materializations and for a `table` with rules."""

import io
from collections.abc import Mapping
from typing import Any

from dbt_common.clients.agate_helper import table_from_rows

from dbt.adapters.lakeflow.bridge import nodes
from dbt.adapters.lakeflow.bridge.databricks import operation_spec
from dbt.adapters.lakeflow.bridge.invocation import Invocation
from dbt.adapters.lakeflow.bridge.messages import dbt_errors, tell, warn
from dbt.adapters.lakeflow.bridge.model import DbtModel
from dbt.adapters.lakeflow.bridge.response import LakeflowResponse
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.option_types import Validation
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.materializations.copy_into.validation import Validated, validate
from dbt.adapters.lakeflow.materializations.models import update_model
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.renames import awaits_rename
from dbt.adapters.lakeflow.update.runner import Listener
from dbt.adapters.lakeflow.update.samples import is_real


class PipelineModel(DbtModel):
    @dbt_errors()
    def check(self) -> bool:
        """Refuse a wrong config before any hook runs. Return False if its table is to be left alone, by hooks too."""
        spec = self.spec()
        # A `table` has been set up as one of dbt's own.
        if spec.kind in KINDS:
            self.set_up_session()
        is_spared = spec.sample_run is not None and (is_real(self.spark, spec.table) or awaits_rename(self.spark, spec))
        return not is_spared and nodes.validation_of(spec, self.context) is None

    @dbt_errors()
    def update(self) -> LakeflowResponse:
        before = self.spark.statements
        with self.workable_advice():
            spec = self.spec()
            self.session.with_event_log(self.context["compiled_code"])
            self.warn_of_unenforced_constraints()
            outcome = _update(self.invocation, spec, nodes.validation_of(spec, self.context))
        return LakeflowResponse.of(spec, outcome, self.spark.statements - before)


def run_copy_operation(invocation: Invocation, arguments: Mapping[str, Any]) -> None:
    """Carry out a call of databricks_copy_into."""
    connections = invocation.connections
    schema = TableName.in_catalog(connections.credentials.database, connections.credentials.schema)
    spec = operation_spec(schema, arguments)
    found = Table(connections.spark, spec.table).describe()
    if found is None or not found.is_delta:
        raise ConfigError(f"There is no Delta table {spec.table} to copy into.", "Create it first.")
    assert spec.copy is not None
    tell(f"{spec.table}: {_update(invocation, spec, spec.copy.validation)}")


def _update(invocation: Invocation, spec: ModelSpec, validation: Validation | None) -> Outcome:
    spark, run = invocation.connections.spark, invocation.observer.run()
    if spec.copy and spec.copy.force:
        warn("`force` is set, so every run loads every file again, which repeats its rows.")
    if validation:
        warn("Validation is on, so nothing is loaded.")
        outcome = _shown(validate(spark, spec, run, validation))
    else:
        outcome = update_model(spark, spec, run, Listener(warn, tell))
    # One that was only checked has no events, and is to get none.
    run.log.statuses.setdefault(spec.table, "EXCLUDED")
    return outcome


def _shown(validated: Validated) -> Outcome:
    for warning in validated.warnings:
        warn(warning)
    if preview := validated.preview:
        names, text = [name for name, _ in preview.columns], io.StringIO()
        table_from_rows(list(preview.rows), names, names).print_table(max_rows=None, max_columns=None, output=text)
        tell(f"The first rows:\n{text.getvalue()}")
    return validated.outcome
