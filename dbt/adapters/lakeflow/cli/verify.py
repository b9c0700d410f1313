"""`dbt-lakeflow verify`."""

import sys
from typing import Any

import click

from dbt.adapters.lakeflow.cli.each_model import for_each, selected_models, show_model
from dbt.adapters.lakeflow.cli.options import dbt_options
from dbt.adapters.lakeflow.materializations.materialized_view.verify import Finding, verify


@click.command("verify")
@dbt_options
def verify_command(**options: Any) -> None:
    """Recompute each materialized view as of its last refresh, and compare.

    Exits with 1 if one differs, and else with 2 if one could not be checked because of an error.
    """
    differs, has_failed = False, False
    for model, result in for_each(selected_models(options, ("materialized_view",)), verify):
        if isinstance(result, Exception):
            has_failed = True
            show_model(model, "error", str(result))
        else:
            differs |= result.result is Finding.DIFFERS
            show_model(model, result.result.value, result.summary, result.details)
    sys.exit(1 if differs else 2 if has_failed else 0)
