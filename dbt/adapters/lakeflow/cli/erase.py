"""`dbt-lakeflow erase`: erase rows from a model and from those downstream, update them all, and purge their files."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import click

from dbt.adapters.lakeflow.bridge.observer import Observer
from dbt.adapters.lakeflow.bridge.project import SelectedModel, Selection
from dbt.adapters.lakeflow.cli.each_model import show_model
from dbt.adapters.lakeflow.cli.options import selection, show
from dbt.adapters.lakeflow.cli.repairs import agrees, finish_last_update, one_model, or_exit, repair_options
from dbt.adapters.lakeflow.config.kinds import ACCUMULATING_KINDS, KINDS
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.delta.table import Table
from dbt.adapters.lakeflow.delta.vacuum import vacuum_now
from dbt.adapters.lakeflow.materializations.models import update_model
from dbt.adapters.lakeflow.materializations.parts import parts_of
from dbt.adapters.lakeflow.repair.erase import Erase, EraseRequest, OutOfReach, plan_erase
from dbt.adapters.lakeflow.repair.purge import delta_tables_of, drop_deleted_rows, plan_settling
from dbt.adapters.lakeflow.repair.reach import (
    Columns,
    follows_erasures,
    joins_a_table_to_itself,
    passed_on,
    streams_all,
)
from dbt.adapters.lakeflow.repair.targets import accumulating_parts
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.update.outcome import Outcome, Refresh
from dbt.adapters.lakeflow.update.run import Run
from dbt.adapters.lakeflow.update.runner import Listener, prepare
from dbt.adapters.lakeflow.wording import counted

# Each run makes these equal to their queries.
_RECOMPUTED_KINDS = ("materialized_view", "table", "view", "ephemeral")
_QUIET = Listener(lambda _: None, lambda _: None)
_REMAINS = (
    "the files, topics and tables that the model reads, and any backups",
    "each data file's lowest and highest values, and rounded ranges of searches, for 30 days in Delta's log",
    "Spark's own logs, and rows that the error of a failed run has shown",
    "hashes of the erased rows, by which they are kept out",
)


@dataclass(frozen=True)
class _Target:
    """A table from which the condition itself erases rows."""

    model: SelectedModel
    table: TableName
    request: EraseRequest
    plan: Erase


@dataclass
class _Survey:
    targets: list[_Target] = field(default_factory=list)
    # The models that may keep values, as neither the condition nor a correction reaches all their rows.
    unreached: list[SelectedModel] = field(default_factory=list)
    columns: dict[TableName, Columns] = field(default_factory=dict)
    # Whether the first model also loses rows that do not meet the condition: the other versions of their keys.
    takes_more: bool = False


@click.command()
@repair_options
@click.option("--where", required=True, metavar="CONDITION", help="The rows, as SQL over the model's columns.")
@click.option("--purge", is_flag=True, help="Also remove their bytes from all files. It ends time travel.")
@Observer.erasing()
def erase(where: str, purge: bool, dry_run: bool, yes: bool, **options: Any) -> None:
    """Remove rows from a model and from everything downstream, for good."""
    # dbt writes the command line to its log.
    del sys.argv[1:]
    root = one_model(options)
    graph = replace(selection(options), selectors=["--select", f"{root.selector}+"])
    with _models(graph) as models:
        survey = _survey(models, where)
        _show(survey, models, purge)
        if dry_run or not (yes or agrees()):
            sys.exit(0 if dry_run else 1)
        _erase(survey.targets)
    _update(graph)
    # That run may have brought rows which were on their way, or a change feed that shows the erased ones.
    with _models(graph) as models:
        late = [target for target in _survey(models, where).targets if target.plan.total]
        _erase(late)
    if late:
        _update(graph)
    if purge:
        with _models(graph) as models:
            _purge(models)


@contextmanager
def _models(graph: Selection) -> Iterator[list[SelectedModel]]:
    """Give the model and all below it, each after those that it reads. What is done to them is one run in the log."""
    models = graph.compiled(None)
    models[0].adapter.invocation.observer.run("dbt-lakeflow erase", logs_idle=False)
    try:
        yield models
    finally:
        models[0].adapter.cleanup_connections()


def _survey(models: Sequence[SelectedModel], text: str) -> _Survey:
    survey, (root, *below) = _Survey(), models
    or_exit(root, partial(_survey_root, survey, root, text))
    kinds = {model.table: model.kind for model in models}
    frozen = {model.name for model in below if model.has_frozen_rows}
    for model in below:
        with model.connected() as spark:
            found = Table(spark, model.table).describe()
        if found is None:
            continue
        sql = (
            or_exit(model, _sql_of)
            if model.node.language == "python" and model.kind in ACCUMULATING_KINDS
            else model.sql
        )
        if columns := passed_on(sql, [column.name for column in found.columns], survey.columns):
            survey.columns[model.table] = columns
        if model.kind in ACCUMULATING_KINDS:
            request = EraseRequest(root.table, text, columns, streams_all(sql, kinds)) if columns else None
            or_exit(model, partial(_survey_below, survey, model, request, kinds))
        elif model.kind not in _RECOMPUTED_KINDS or frozen & {model.name, *model.upstream}:
            survey.unreached.append(model)
    return survey


def _sql_of(spark: Spark, spec: ModelSpec, run: Run) -> str:
    """Return the SQL that stands for a Python model."""
    return parts_of(spark, spec, run)[-1].sql


def _survey_root(survey: _Survey, model: SelectedModel, text: str, spark: Spark, spec: ModelSpec, run: Run) -> None:
    request = EraseRequest(spec.table, text)
    for part in accumulating_parts(spark, spec, run):
        plan = _planned(spark, part, run, request)
        survey.targets.append(_Target(model, part.table, request, plan))
        if part.table == spec.table:
            survey.columns[spec.table] = {name: name for name in plan.condition.names}
            survey.takes_more = bool(part.changes and not all(map(part.changes.is_key, plan.condition.names)))


def _survey_below(
    survey: _Survey,
    model: SelectedModel,
    request: EraseRequest | None,
    kinds: dict[TableName, str],
    spark: Spark,
    spec: ModelSpec,
    run: Run,
) -> None:
    *inputs, own = parts_of(spark, spec, run)
    # `apply_changes` loses whole keys, and one erased event upstream need not be all that a key has.
    if (
        request
        and own.kind in ACCUMULATING_KINDS
        and (not own.changes or all(map(own.changes.is_key, (request.columns or {}).values())))
    ):
        with suppress(OutOfReach):
            survey.targets.append(_Target(model, own.table, request, _planned(spark, own, run, request)))
            if not (survey.takes_more or joins_a_table_to_itself(own.sql, kinds)):
                return
    for part in (*inputs, own):
        checkpoint = run.log.stored_table(spark, part.table).last_checkpoint
        if checkpoint and part.kind in ACCUMULATING_KINDS and not follows_erasures(part.sql, checkpoint, kinds):
            survey.unreached.append(model)
            return


def _planned(spark: Spark, part: ModelSpec, run: Run, request: EraseRequest) -> Erase:
    finish_last_update(spark, part, run)
    return plan_erase(request, prepare(spark, part, run, run.log.stored_table(spark, part.table)))


def _show(survey: _Survey, models: Sequence[SelectedModel], purge: bool) -> None:
    root = survey.targets[0]
    if root.plan.refresh is not Refresh.NO_OP and not any(target.plan.total for target in survey.targets):
        show_model(root.model, "error", "--where matches no row, here or downstream. Nothing was changed.")
        sys.exit(2)
    for target in survey.targets:
        show_model(target.model, "would" if target.plan.total else "no_op", target.plan.reason, target.plan.notes())
    if below := [model.name for model in models[1:] if model.kind in (*KINDS, "table")]:
        click.echo(f"Then `dbt run` updates {', '.join(below)}.")
    if purge:
        click.echo("Then all their old files are removed. No earlier version of these tables can be read after that.")
    for model in survey.unreached:
        show_model(model, "remains", "it may keep values of these rows, so erase or delete them there too")


def _erase(targets: Sequence[_Target]) -> None:
    def make(target: _Target, spark: Spark, spec: ModelSpec, run: Run) -> Outcome:
        part = next(part for part in accumulating_parts(spark, spec, run) if part.table == target.table)
        return update_model(spark, part, run, _QUIET, partial(plan_erase, target.request))

    # From the last up: a run in between then finds each model that it stops at done already.
    for target in reversed(targets):
        outcome = or_exit(target.model, partial(make, target))
        if outcome.refresh is not Refresh.NO_OP and target.plan.total:
            show_model(target.model, "repaired", outcome.reason)


def _update(graph: Selection) -> None:
    failures = graph.run(excluded=["config.materialized:incremental"])
    for name, message in failures.items():
        show(name, "error", message)
    if failures:
        click.echo("These may still hold the rows. Put them right, and run this command again to finish.")
        sys.exit(2)


def _purge(models: Sequence[SelectedModel]) -> None:
    owners = [model for model in models if model.kind in (*KINDS, "table")]
    for model in owners:
        with model.connected() as spark:
            for table in delta_tables_of(spark, model.table):
                drop_deleted_rows(table)
        if model.kind != "table":
            or_exit(model, _settle)
    for model in owners:
        with model.connected() as spark:
            strays = sum(vacuum_now(spark, table.name) for table in delta_tables_of(spark, model.table))
        left = (
            f"{counted(strays, 'file')} of writes that never committed stay until `dbt-lakeflow vacuum` finds them old"
        )
        show_model(model, "purged", "its old files are gone", [left] if strays else [])
    click.echo("What remains:\n" + "\n".join(f"  {each}" for each in _REMAINS))


def _settle(spark: Spark, spec: ModelSpec, run: Run) -> None:
    """Have a model read all that the tables above it have, whose old files are about to go."""
    update_model(spark, spec, run, _QUIET)
    own = parts_of(spark, spec, run)[-1]
    if own.kind == "materialized_view":
        update_model(spark, own, run, _QUIET, plan_settling)
