"""What the models of one command share, and how its event log is completed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from itertools import islice, takewhile

from dbt.adapters.lakeflow.checkpoint.checkpoint import RECORD_KEY, RETYPE, Counts, Record, read_record
from dbt.adapters.lakeflow.checkpoint.stored_table import Progress
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.delta.history import Commit, history
from dbt.adapters.lakeflow.event_log.event import Event, id_of
from dbt.adapters.lakeflow.event_log.log import EventLog
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.update.outcome import Outcome, RowChanges
from dbt.adapters.lakeflow.update.reporting import count_stored, progress_event

_COMMITS_CHECKED_AT_ONCE = 16
_UNREPORTED = "its run ended before it could report"


@dataclass(frozen=True)
class Run:
    log: EventLog
    places: Places
    # Whether an update with nothing to do gets events.
    logs_idle: bool = True
    # The last commit of each model as its updates found it, and the commits that they have reported.
    found: list[tuple[ModelSpec, Record]] = field(default_factory=list)
    reported: list[Record] = field(default_factory=list)

    def progress_of(self, spark: Spark, model: ModelSpec) -> Progress:
        # If the model is idle, that is all that its readers need to know of it.
        with spark.recalling(anew=True):
            return self.log.progress_of(spark, model.table)

    def recover_events(self, spark: Spark) -> set[str]:
        """Log the commits of runs that were killed. Gives the ids of this run's events that another has so logged."""
        records = [*self.reported, *(record for _, record in self.found)]
        logged = self.log.logged(spark, records) if records else set()
        known = logged | set(map(id_of, self.reported))
        for model, record in self.found:
            if id_of(record) not in known:
                for commit, unlogged in reversed([*self._unlogged(spark, model, record, known)]):
                    known.add(id_of(unlogged))
                    self.log.add(_recovered(spark, model, commit, unlogged))
        return logged

    def _unlogged(
        self, spark: Spark, model: ModelSpec, last: Record, known: set[str]
    ) -> Iterator[tuple[Commit, Record]]:
        noted = ((commit, commit.note(RECORD_KEY)) for commit in history(spark, model.table.sql))
        commits = ((c, read_record(note)) for c, note in noted if note and note["sequence"] <= last.sequence)
        while page := list(islice(commits, _COMMITS_CHECKED_AT_ONCE)):
            logged = known | self.log.logged(spark, [record for _, record in page])
            missing = list(takewhile(lambda pair: id_of(pair[1]) not in logged, page))  # noqa: B023
            yield from missing
            if len(missing) < len(page):
                return


def _recovered(spark: Spark, model: ModelSpec, commit: Commit, record: Record) -> Event:
    counts = record.counts if record.cause == "input" else Counts()
    if record.cause == "input" and model.rules and not model.judging_rules and not counts.violations:
        counts = count_stored(spark, model, commit.version)
    refresh = "no_op" if record.cause in ("position", RETYPE) else "full" if commit.starts_over else "incremental"
    rows = RowChanges() if refresh == "no_op" else RowChanges.of(commit)
    outcome = Outcome(refresh, "recovered", _UNREPORTED, rows, counts)
    event = progress_event(model, record, outcome, None, {"num_output_bytes": commit.bytes_added})
    began = datetime.fromtimestamp(record.clock / 1000, timezone.utc)
    return replace(event, id=id_of(record), time=began, invocation=record.invocation)
