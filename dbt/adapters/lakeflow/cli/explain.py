"""`dbt-lakeflow explain`."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.project import SelectedModel
from dbt.adapters.lakeflow.cli.each_model import for_each, selected_models, show_model
from dbt.adapters.lakeflow.cli.options import dbt_options
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.materializations.explain import Explanation, Interruption, explain
from dbt.adapters.lakeflow.materializations.materialized_view.prospects import prospect_of
from dbt.adapters.lakeflow.sql.formatting import indented
from dbt.adapters.lakeflow.update.outcome import Refresh

_PLAIN_KINDS = ("table", "view")


@click.command("explain")
@dbt_options
@click.option("--sql", "with_sql", is_flag=True, help="Print the statements that the update would write with.")
@click.option("--full-refresh", is_flag=True, help="Explain a full refresh, with the rows that it would lose.")
def explain_command(with_sql: bool, full_refresh: bool, **options: Any) -> None:
    """Say what each model's next update would do, and why. Writes nothing.

    For a `table` or a `view`, say whether it could be refreshed incrementally as a materialized_view.

    Exits with 1 if a model would stop, and else with 2 if one could not be explained because of an error.
    """
    would_stop, has_failed, busy = False, False, set[str]()
    models = selected_models(options, (*KINDS, *_PLAIN_KINDS), full_refresh)
    ours = (model for model in models if model.kind in KINDS)
    for model, result in for_each(ours, partial(explain, with_sql=with_sql)):
        first = ", ".join(sorted(busy & model.upstream))
        if isinstance(result, SparkError) and first:
            show_model(model, "waiting", f"it cannot be planned before {first} has run")
        elif isinstance(result, Exception):
            has_failed = True
            show_model(model, "error", str(result))
        else:
            would_stop |= result.status is Interruption.STOP
            _show(model, result, first, with_sql)
        if isinstance(result, Exception) or result.status is not Refresh.NO_OP:
            busy.add(model.name)
    _show_prospects([model for model in models if model.kind in _PLAIN_KINDS and model.node.language == "sql"])
    sys.exit(1 if would_stop else 2 if has_failed else 0)


def _show_prospects(models: Sequence[SelectedModel]) -> None:
    able = 0
    for model, result in for_each(models, prospect_of):
        if isinstance(result, Exception):
            show_model(model, "skipped", f"its query cannot be looked into yet. {result}")
        elif result.obstacle:
            show_model(model, "cannot", f"as a materialized_view it would be recomputed: {result.obstacle}")
        else:
            able += 1
            show_model(model, "could", "as a materialized_view it would be refreshed incrementally", result.notes)
    if models[1:]:
        click.echo(f"{able} of {len(models)} tables and views could be incremental.")


def _show(model: SelectedModel, explanation: Explanation, runs_first: str, with_sql: bool) -> None:
    reason = f"{explanation.reason} ({explanation.technique})" if explanation.technique else explanation.reason
    notes = list(explanation.notes)
    if runs_first and explanation.status is not Refresh.FULL:
        notes.append(f"That may change once {runs_first} has run")
    show_model(model, explanation.status.value, reason, notes)
    if with_sql:
        for statement in explanation.statements:
            click.echo(f"\n{indented(statement).strip()};\n")
