"""Flows that read no stream, and so run once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from dbt.adapters.lakeflow.checkpoint.state import Backfill, FlowsState, Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import FULL_REFRESH, ConfigError, DataError, StateError
from dbt.adapters.lakeflow.sources.batch import batch_sql
from dbt.adapters.lakeflow.sources.files.listing import list_files
from dbt.adapters.lakeflow.sources.files.spec import read_files_spec
from dbt.adapters.lakeflow.sources.query.snapshot import snapshot_of_query
from dbt.adapters.lakeflow.sources.registry import source_of
from dbt.adapters.lakeflow.sources.rescues import Rescue
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.flows import NAME_IT, Flow, inputs_of
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms, replace_forms
from dbt.adapters.lakeflow.sql.names import nulls_query
from dbt.adapters.lakeflow.sql.parsing import table_name
from dbt.adapters.lakeflow.sql.quoting import subquery
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens


@dataclass
class Backfills:
    """The backfills of one update: their queries, and which of them are due."""

    # The query of a backfill that has run gives no rows.
    queries: dict[Flow, str] = field(default_factory=dict)
    # Those that the query no longer has are kept, so that putting one back repeats nothing.
    known: list[Backfill] = field(default_factory=list)
    due: list[Backfill] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rescues: list[Rescue] = field(default_factory=list)


def resolve_backfills(
    spark: Spark,
    model: ModelSpec,
    flows: Sequence[Flow],
    streamed: Collection[str],
    resolver: PathResolver,
    last: FlowsState | None,
) -> Backfills:
    """Find the backfills that have yet to run. `streamed` names the inputs of the model's other flows."""
    found = [
        Backfill(flow.name, _inputs(flow.sql, resolver), fingerprint(normalized_tokens(flow.sql))) for flow in flows
    ]
    done = last.backfills if last else []
    before = recognise(found, done)
    dropped = [backfill for backfill in done if backfill not in before]
    result = Backfills(known=[replace(backfill, removed=True) for backfill in dropped])
    result.due = [now for now, old in zip(found, before, strict=True) if old is None]
    if last is not None:
        refuse_repeats(set(streamed), last.streams, result.due, dropped)
    for flow, now, old in zip(flows, found, before, strict=True):
        if old and old.definition == now.definition:
            # Its inputs may be long gone.
            now = replace(old, name=now.name, removed=False)
            rows = nulls_query(now.columns)
        else:
            if old:
                now = replace(now, files=old.files, tables=old.tables, listings=old.listings)
            else:
                now = _with_evidence(spark, now, flow.sql, resolver)
            rows = batch_sql(spark, flow.sql, resolver, result.warnings, model, rescues=result.rescues)
            now = replace(now, columns=[(c.name, str(c.tree)) for c in spark.columns_of(rows)])
        result.queries[flow] = f"SELECT * FROM {subquery(rows)} WHERE false" if old else rows
        result.known.append(now)
    result.known.sort(key=lambda backfill: backfill.label)
    return result


def _inputs(sql: str, resolver: PathResolver) -> list[str]:
    return sorted({source_of(each, resolver).name for each in inputs_of(sql)})


def _with_evidence(spark: Spark, backfill: Backfill, sql: str, resolver: PathResolver) -> Backfill:
    """Add to a backfill what will tell a full refresh whether its input is still there."""
    forms = find_forms(sql)
    locations = [form.source.location for form in forms if isinstance(form.source, FileCall)]
    listed = {each: list_files(spark, read_files_spec(FileCall(each, ()), resolver)).new for each in locations}
    if empty := [location for location, files in listed.items() if not files]:
        raise DataError(f"A backfill runs only once, and {empty[0]} has no files.", "Check the path.")
    query = snapshot_of_query(spark, replace_forms(sql, dict.fromkeys(forms, "SELECT 1")), {})
    is_known = query.query is not None and all(table_name(table) in query.snapshots for table in query.query.tables())
    tables = {str(name): snapshot.position for name, snapshot in query.snapshots.items()}
    return replace(
        backfill,
        files={location: len(files) for location, files in listed.items()},
        tables=tables if is_known and len(locations) == len(forms) else None,
        listings={at: (sum(f.size for f in files), max(f.modified for f in files)) for at, files in listed.items()},
    )


def recognise(current: Sequence[Backfill], done: Sequence[Backfill]) -> list[Backfill | None]:
    """Return, for each backfill, what it was when it ran, or None.

    One that gains or loses its name is known by its SQL.
    """
    keys = [backfill.label for backfill in current]
    for key in keys:
        if keys.count(key) > 1:
            raise ConfigError(f"Two backfills cannot be told apart: {key}.", f"Begin each with its own {NAME_IT}.")
    unclaimed = {backfill.label: backfill for backfill in done}
    matches = [unclaimed.pop(key, None) for key in keys]
    for index, backfill in enumerate(current):
        for key, old in list(unclaimed.items()):
            if matches[index] is None and old.definition == backfill.definition and not (old.name and backfill.name):
                matches[index] = unclaimed.pop(key)
    return matches


def refuse_repeats(
    streamed: set[str], streams: Sequence[Stream], due: Sequence[Backfill], dropped: Sequence[Backfill]
) -> None:
    """Refuse an edit that would pass for a new flow, whose rows would then be there twice.

    `streams` are the checkpoint's.
    """
    backfilled = {name for backfill in dropped for name in backfill.inputs}
    if again := (streamed - {stream.input for stream in streams}) & backfilled:
        raise StateError(
            f"It has loaded {min(again)} as a backfill, and would now stream it from its start.", FULL_REFRESH
        )
    for backfill in due:
        # A name marks it as new, unless the same edit removes the other.
        rivals = [old for old in dropped if not (old.removed and backfill.name)]
        read = {name for old in rivals for name in old.inputs}
        read |= {stream.input for stream in streams if not (stream.removed and backfill.name)} - streamed
        if read & set(backfill.inputs) or any(old.definition == backfill.definition for old in rivals):
            raise StateError(
                f"The backfill {backfill.label} reads what a flow that is now gone has read, so it may repeat rows.",
                f"If it is new, remove the old flow in a run of its own, and begin the new one with {NAME_IT}. "
                "If it is an edit, undo that: a backfill must have its name before its inputs change, and keep it.",
            )
