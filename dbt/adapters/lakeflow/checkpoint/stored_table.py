"""Find a table's last progress record, and judge whether it can still be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from dbt.adapters.lakeflow.checkpoint.checkpoint import RECORD_KEY, Record, read_record
from dbt.adapters.lakeflow.checkpoint.naming import named_after
from dbt.adapters.lakeflow.delta.history import Commit, history
from dbt.adapters.lakeflow.delta.table import IDENTITY, KIND, Description, describe
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import TableName

# Given a table's identity: the event log's copy of its record, and the version at which that was checked.
FindCopy = Callable[[str], tuple[Record, int] | None]


@dataclass(frozen=True)
class Progress:
    description: Description | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    version: int = -1
    record: Record | None = None
    # None when only the event log's copy of the record is left.
    record_commit: Commit | None = None
    # The last record in the history, trusted or not.
    last_seen: Record | None = None
    # Why the progress of a table of ours cannot be proved.
    doubt: str | None = None
    # Whether log clean-up has taken the record, and no copy can stand in for it.
    has_expired: bool = False
    # Someone else's write since the record, or since a RESTORE or REPLACE that followed it.
    foreign_write: Commit | None = None
    # Whether users have changed its quarantine since our last write to that. Recovery finds this out.
    is_quarantine_edited: bool = False

    @property
    def sequence(self) -> int | None:
        """Delta remembers it through any REPLACE or RESTORE."""
        return self.last_seen.sequence if self.last_seen else None

    @property
    def is_trial(self) -> bool:
        return self.record is not None and self.record.trial is not None

    @property
    def kind(self) -> str | None:
        """The materialization that built the table, if it is one of ours."""
        return self.record.kind if self.record else self.properties.get(KIND)


def read_progress(spark: Spark, table: TableName, find_copy: FindCopy | None = None) -> Progress:
    description = describe(spark, table)
    if description is None or not description.is_delta:
        return Progress(description)
    if description.is_catalog_managed:
        raise ConfigError(
            f"{table} is a catalog-managed Delta table, in which the adapter cannot keep its progress.",
            "Build the model in a catalog, or at a `location_root`, where Delta keeps its own log.",
        )
    later: list[Commit] = []
    record, record_commit = None, None
    for commit in history(spark, table.sql):
        if stored := commit.note(RECORD_KEY):
            record, record_commit = read_record(stored), commit
            break
        later.append(commit)
    version = later[0].version if later else record_commit.version if record_commit else -1
    progress = Progress(description, description.plain_properties, version)
    identity = progress.properties.get(IDENTITY)

    # Log clean-up may have taken the record. Its copy serves if no commit since is missing.
    is_cleaned = bool(later) and later[-1].version > 0
    if record is None and identity and find_copy and is_cleaned:
        copy = find_copy(identity)
        if copy and later[-1].version <= copy[1] + 1:
            record = copy[0]
            later = [commit for commit in later if commit.version > copy[1]]
    if record is None:
        doubt = "its history holds no progress record"
        return replace(progress, doubt=doubt, has_expired=is_cleaned) if identity else progress

    record = named_after(record, table)
    lasting = takewhile(lambda commit: not commit.starts_over, later)
    foreign = next((commit for commit in lasting if commit.may_change_rows), None)
    progress = replace(progress, last_seen=record, foreign_write=foreign)
    if restart := next((commit for commit in later if commit.starts_over), None):
        return replace(progress, doubt=f"its history shows {restart}, after its last update")
    return replace(progress, record=record, record_commit=record_commit)
