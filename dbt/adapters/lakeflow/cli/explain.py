"""`dbt-lakeflow explain`."""

import sys
from functools import partial
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.project import SelectedModel
from dbt.adapters.lakeflow.cli.each_model import for_each, selected_models, show_model
from dbt.adapters.lakeflow.cli.options import dbt_options
from dbt.adapters.lakeflow.config.kinds import KINDS
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.materializations.explain import Explanation, Interruption, explain
from dbt.adapters.lakeflow.sql.formatting import indented
from dbt.adapters.lakeflow.update.outcome import Refresh


@click.command("explain")
@dbt_options
@click.option("--sql", "with_sql", is_flag=True, help="Print the statements that the update would write with.")
@click.option("--full-refresh", is_flag=True, help="Explain a full refresh, with the rows that it would lose.")
def explain_command(with_sql: bool, full_refresh: bool, **options: Any) -> None:
    """Say what each model's next update would do, and why. Writes nothing.

    Exits with 1 if a model would stop, and else with 2 if one could not be explained because of an error.
    """
    would_stop, has_failed, busy = False, False, set[str]()
    for model, result in for_each(selected_models(options, KINDS, full_refresh), partial(explain, with_sql=with_sql)):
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
    sys.exit(1 if would_stop else 2 if has_failed else 0)


def _show(model: SelectedModel, explanation: Explanation, runs_first: str, with_sql: bool) -> None:
    reason = f"{explanation.reason} ({explanation.technique})" if explanation.technique else explanation.reason
    notes = list(explanation.notes)
    if runs_first and explanation.status is not Refresh.FULL:
        notes.append(f"That may change once {runs_first} has run")
    show_model(model, explanation.status.value, reason, notes)
    if with_sql:
        for statement in explanation.statements:
            click.echo(f"\n{indented(statement).strip()};\n")
