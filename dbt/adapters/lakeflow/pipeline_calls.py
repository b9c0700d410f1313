"""What the macros of the four materializations, and of tests, call."""

import io
from typing import Any

from dbt.adapters.base import available
from dbt.adapters.contracts.connection import AdapterResponse
from dbt_common.clients.agate_helper import table_from_rows

from dbt.adapters.lakeflow.bridge.databricks import operation_spec
from dbt.adapters.lakeflow.bridge.graph import Context, asks_to_fail, reports_configured_rules
from dbt.adapters.lakeflow.bridge.nodes import Node, validation_of
from dbt.adapters.lakeflow.bridge.rule_tests import reported_rows
from dbt.adapters.lakeflow.config.copy_into import Validation
from dbt.adapters.lakeflow.config.model import KINDS, ModelSpec
from dbt.adapters.lakeflow.connections import LakeflowResponse, dbt_errors, tell, warn
from dbt.adapters.lakeflow.core import CoreAdapter, workable_advice
from dbt.adapters.lakeflow.delta.table import describe
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.materializations.copy_into import Validated, validate
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.outcome import Outcome
from dbt.adapters.lakeflow.update.renames import awaits_rename
from dbt.adapters.lakeflow.update.runner import update_model
from dbt.adapters.lakeflow.update.samples import is_real


class PipelineCalls(CoreAdapter):
    @available
    def lakeflow_check(self, model: Node, context: Context) -> bool:
        """Refuse a wrong config before any hook runs. False if its table is to be left alone, by hooks too."""
        with dbt_errors():
            spec = self.model_spec(model, context)
            if spec.kind in KINDS:
                self._set_up(model, context)
            spark = self.connections.spark
            is_spared = spec.trial is not None and (is_real(spark, spec.table) or awaits_rename(spark, spec))
            return not is_spared and validation_of(spec, context) is None

    @available
    def lakeflow_update(self, model: Node, context: Context) -> AdapterResponse:
        spark = self.connections.spark
        before = spark.statements
        with dbt_errors(), workable_advice(model):
            spec = self.model_spec(model, context)
            self.connections.handle.with_event_log(context["compiled_code"])
            self._warn_of_unenforced_constraints(model)
            outcome = self._update(spec, validation_of(spec, context))
        return LakeflowResponse(
            _message=f"OK {outcome}",
            rows_affected=outcome.rows.total,
            refresh=outcome.refresh,
            technique=outcome.technique,
            reason=outcome.reason,
            statements=spark.statements - before,
            files_loaded=outcome.counts.files,
            rows_dropped=outcome.counts.dropped,
            rows_quarantined=outcome.counts.quarantined,
            rows_rescued=outcome.counts.rescued,
            rows_late=outcome.counts.late,
            rows_upserted=outcome.rows.upserted if spec.changes else None,
            rows_deleted=outcome.rows.deleted if spec.changes else None,
        )

    @available
    def lakeflow_copy_into(self, arguments: dict[str, Any]) -> None:
        credentials = self.connections.credentials
        with dbt_errors():
            spec = operation_spec(TableName.in_catalog(credentials.database, credentials.schema), arguments)
            found = describe(self.connections.spark, spec.table)
            if found is None or not found.is_delta:
                raise ConfigError(f"There is no Delta table {spec.table} to copy into.", "Create it first.")
            assert spec.copy is not None
            tell(f"{spec.table}: {self._update(spec, spec.copy.validation)}")

    @available
    def lakeflow_reported_rows(self, test: Node, context: Context) -> str | None:
        with dbt_errors():
            return reported_rows(self.connections.spark, self.observer.run().log, self._graph(context), test, context)

    @available
    def lakeflow_may_fail(self, test: Node, context: Context) -> bool:
        """A broken rule only warns in `dbt test`, unless the user asked for more."""
        with dbt_errors():
            reports = reports_configured_rules(test) or self._graph(context).rule_of(test, context) is not None
        return not reports or asks_to_fail(test)

    def _update(self, spec: ModelSpec, validation: Validation | None) -> Outcome:
        spark, run = self.connections.spark, self.observer.run()
        if spec.copy and spec.copy.force:
            warn("`force` is set, so every run loads every file again, which repeats its rows.")
        if validation:
            warn("Validation is on, so nothing is loaded.")
            outcome = _shown(validate(spark, spec, run, validation))
        else:
            outcome = update_model(spark, spec, run, warn, tell)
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
