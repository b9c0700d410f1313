"""`materialized_view`: do nothing, apply the sources' changes, or recompute and say why."""

from collections.abc import Sequence
from dataclasses import replace

from dbt.adapters.lakeflow.delta.commit import is_conflict
from dbt.adapters.lakeflow.errors import ConfigError, SparkError, StateError
from dbt.adapters.lakeflow.expectations.evaluation import violation
from dbt.adapters.lakeflow.inputs.batch import batch_sql
from dbt.adapters.lakeflow.inputs.pinned_query import PinnedQuery, pin_query
from dbt.adapters.lakeflow.inputs.tables import Unreadable
from dbt.adapters.lakeflow.spec.rules import Rule
from dbt.adapters.lakeflow.sql.forms import find_forms
from dbt.adapters.lakeflow.sql.names import Column
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood
from dbt.adapters.lakeflow.sql.tokens import essence, fingerprint
from dbt.adapters.lakeflow.updates.attempt import Attempt
from dbt.adapters.lakeflow.updates.batch import evaluate
from dbt.adapters.lakeflow.updates.columns import output_columns
from dbt.adapters.lakeflow.updates.outcome import Outcome
from dbt.adapters.lakeflow.updates.view_refresh import Refresh

# Raise this when the same query would be planned with other stages or other columns in them.
_COMPILER_VERSION = 1


def update_view(attempt: Attempt) -> Outcome:
    spark, model = attempt.spark, attempt.model
    pinned = _pin(attempt)
    columns = output_columns(spark, pinned.pinned_sql)
    # A rule that only counts has no bearing on the rows.
    rules = tuple(rule for rule in model.rules if not rule.only_counts)
    pinned = replace(pinned, unpinned=pinned.unpinned or _unpinned_rule(attempt, rules))
    definition = fingerprint(replace(model, sql=pinned.sql, rules=rules).data_hash, pinned.settings, _COMPILER_VERSION)
    refresh = Refresh(attempt, pinned, columns, definition)

    reason = attempt.rebuild or _changed_definition(attempt, pinned, columns, definition)
    redefined = reason is not None and (attempt.progress.kind is None or model.full_refresh or not attempt.rebuild)
    if reason is None:
        try:
            if pinned.unpinned:
                raise Unreadable(pinned.unpinned)
            if refresh.nothing_changed():
                return Outcome.idle("its sources are unchanged")
            if model.refresh_policy == "full":
                raise Unreadable("refresh_policy is full")
            if rules:
                raise Unreadable(f"the rule {rules[0].name} judges the whole result")
            return refresh.incrementally()
        except NotUnderstood as construct:
            reason = f"no incremental rule for {construct}"
        except Unreadable as why:
            reason = str(why)
        except SparkError as error:
            # Rows that never coexisted are joined on the way, and can fail a cast that the query passes.
            if is_conflict(error):
                raise
            reason = f"the incremental refresh failed ({error.cause.splitlines()[0][:200]})"
    if model.refresh_policy == "incremental_strict" and not redefined:
        raise StateError(
            f"It would have to be recomputed, because {reason}.",
            "Run it with --full-refresh, or use another refresh_policy than incremental_strict.",
        )
    return _recompute(refresh, reason, maintainable=not (rules or pinned.unpinned or model.refresh_policy == "full"))


def _pin(attempt: Attempt) -> PinnedQuery:
    forms = find_forms(attempt.model.sql)
    if any(form.streamed for form in forms):
        raise ConfigError("A materialized_view cannot read a stream.", "Remove `stream`, or make it a streaming_table.")
    sql = batch_sql(attempt.spark, attempt.model.sql, attempt.places, attempt.warnings)
    if forms:
        return PinnedQuery(attempt.model.sql, sql, {}, {}, None, "the query reads files")
    return pin_query(attempt.spark, sql, attempt.last.tables if attempt.last else {})


def _unpinned_rule(attempt: Attempt, rules: Sequence[Rule]) -> str | None:
    for rule in rules:
        judged = pin_query(attempt.spark, f"SELECT {violation(rule)}", {})
        if judged.unpinned or judged.pins:
            return f"the rule {rule.name} may judge the same rows differently each time"
    return None


def _changed_definition(attempt: Attempt, pinned: PinnedQuery, columns: list[Column], definition: str) -> str | None:
    assert attempt.last is not None
    if attempt.last.definition != definition:
        through_views = essence(pinned.sql) != essence(attempt.model.sql)
        return f"its definition{', or that of a view beneath it,' if through_views else ''} changed"
    for name, pin in pinned.pins.items():
        before = attempt.last.tables.get(str(name))
        if before and before.table_id == pin.position.table_id and before.columns_hash != pin.position.columns_hash:
            return f"the columns of {name} changed"
    return "its columns changed" if columns != attempt.stored_columns else None


def _recompute(refresh: Refresh, reason: str, maintainable: bool) -> Outcome:
    attempt = refresh.attempt
    attempt.rebuild, attempt.sides = reason, {}
    query, progress = refresh.from_scratch(with_stages=maintainable)
    batch = evaluate(attempt, query, refresh.columns)
    rows = attempt.build(batch.kept, refresh.columns, counts=batch.counts, **progress)
    return Outcome("full", "complete_recompute", reason, rows, batch.counts)
