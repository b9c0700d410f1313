"""The progress record, which every commit on a model carries."""

from dataclasses import dataclass, field, replace
from typing import Any

from mashumaro import DataClassDictMixin
from mashumaro.config import BaseConfig

from dbt.adapters.lakeflow.errors import StateError

FORMAT = 1
RECORD_KEY = "lakeflow_record"
# The cause of a commit that writes the same rows in other types.
RETYPE = "retype"
# The fields of a record that say how far its streams have come.
POSITIONS = ("streams", "tables", "folders", "topics", "states", "backfills")


class _Stored(DataClassDictMixin):
    class Config(BaseConfig):
        omit_none = True


@dataclass(frozen=True)
class TablePosition(_Stored):
    """How far a Delta table has been read."""

    table_id: str
    version: int
    commit_time: str
    change_feed: bool
    columns_hash: str
    # For a stream whose start a rebuild cannot go back to: the version, and whether its rows were passed over.
    began_at: int | None = None
    began_empty: bool = False
    # Whether it has passed over commits that changed rows.
    skipped: bool = False
    # While the rows of `version` itself are loaded in steps, how many of its files are done.
    files_read: int | None = None
    # Of a change feed that was read from a commit, and not from the table's rows.
    first_version: int | None = None
    # The clock of the update that stored it, before which the commit was made. `read_record` fills it in.
    read_at: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class TopicPosition(_Stored):
    """By topic and partition: the next offset to read, and the first that was."""

    offsets: dict[str, dict[str, int]]
    first: dict[str, dict[str, int]]
    # How many records were read, and the offset and the time in milliseconds of the last of them.
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    last_offsets: dict[str, dict[str, int]] = field(default_factory=dict)
    last_times: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class FolderPosition(_Stored):
    """What is remembered of a folder. Which of its files were loaded is in the ledger."""

    format: str
    columns: list[tuple[str, str]]
    # The columns whose types came from the table rather than from inference, in lower case.
    typed_by_table: list[str] = field(default_factory=list)
    # The paths, in lower case, that have had no value yet, so that the first one may still give them another type.
    undecided: list[tuple[str, ...]] = field(default_factory=list)
    # Whether numbers with a decimal comma were seen while there was no `locale`.
    has_decimal_commas: bool = False


@dataclass(frozen=True)
class Stream(_Stored):
    """One flow's reading of one input."""

    input: str
    flow: str | None = None
    # Sets it apart from other streams of the same input. It stays when the flow gains or loses its name.
    tag: str = ""
    # Whether the query no longer has it.
    removed: bool = False
    # A hash of its flow's SQL.
    definition: str = field(default="", compare=False)
    # Of a table that has been renamed since.
    first_name: str | None = None

    @property
    def stem(self) -> str:
        return self.first_name or self.input

    @property
    def key(self) -> str:
        """What its position and its rows in the ledger are stored under."""
        return self.stem + self.tag


@dataclass(frozen=True)
class Backfill(_Stored):
    """A flow that has had its one run."""

    name: str | None = None
    inputs: list[str] = field(default_factory=list)
    # A hash of its SQL, and the columns which that gave.
    definition: str = ""
    columns: list[tuple[str, str]] = field(default_factory=list)
    # How many files each location held.
    files: dict[str, int] = field(default_factory=dict)
    removed: bool = False
    # What shows whether its input is still there: each Delta table's version, and each location's bytes and latest
    # time. None if it read anything else, or ran before these were kept.
    tables: dict[str, TablePosition] | None = None
    listings: dict[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"`{self.name}`" if self.name else f"from {', '.join(self.inputs) or 'no input'}"


@dataclass(frozen=True)
class Outbox(_Stored):
    """Rows that a side table is owed: those of `table` (on `route`, if any), or else `rows`, typed by `fields`."""

    count: int
    table: tuple[str, ...] | None = None
    route: str | None = None
    omit: tuple[str, ...] = ()
    rows: list[dict[str, Any]] | None = None
    fields: str | None = None
    # In place of all but `omit`: columns of `table`, each with its name in the side table.
    columns: list[tuple[str, str]] | None = None
    # `rows` to add, a view's `change` with weights, or the `verdicts` of a replay.
    holds: str = "rows"


@dataclass(frozen=True)
class SideTable(_Stored):
    name: tuple[str, ...]
    identity: str
    # Of the last update that wrote to it.
    sequence: int
    outbox: Outbox | None = None
    # The sequence that the outbox is appended after. With None, the outbox replaces the table.
    after: int | None = None
    writes: int = 1


@dataclass(frozen=True)
class StageTable(_Stored):
    name: tuple[str, ...]
    rows: int


@dataclass(frozen=True)
class FlowState(_Stored):
    """What a flow with windows, a join of streams or DISTINCT carries from one update to the next."""

    # The keys of its streams.
    streams: list[str]
    # What the state depends on, each as words and a hash.
    signature: list[tuple[str, str]]
    # In milliseconds, for each of its watermarks.
    marks: list[int | None] = field(default_factory=list)
    tables: dict[str, StageTable] = field(default_factory=dict)


@dataclass(frozen=True)
class Counts(_Stored):
    evaluated: int | None = None
    dropped: int | None = None
    quarantined: int | None = None
    rescued: int | None = None
    files: int | None = None
    late: int | None = None
    # Kept, though they broke a rule.
    warned: int | None = None
    replayed: int | None = None
    # The commits that skipChangeCommits passed over, and the rows that they added, changed or deleted.
    skipped_commits: int | None = None
    skipped: int | None = None
    violations: dict[str, int] = field(default_factory=dict)

    def plus(self, other: "Counts") -> "Counts":
        pairs = {name: (own, getattr(other, name)) for name, own in vars(self).items() if name != "violations"}
        sums = {name: more if own is None else own + (more or 0) for name, (own, more) in pairs.items()}
        violations = {name: count + self.violations.get(name, 0) for name, count in other.violations.items()}
        return Counts(**sums, violations=violations)


@dataclass(frozen=True)
class EventsSeen(_Stored):
    """What `apply_changes` remembers of its events. Sequence values are JSON, as `cdc/sequences.py` writes it."""

    sequence_type: str
    scd_type: int
    highest: str | None = None
    truncates: bool = False
    # Rows in the journal, now and when it was last written whole.
    journaled: int = 0
    compacted: int = 0
    # Compaction has folded the events below this, so no other may come before it.
    folded_below: str | None = None
    # Clock readings, each with the highest value by then, for a retention that goes by arrival.
    marks: list[tuple[int, str]] = field(default_factory=list)
    # Of snapshots: how many rows the query last gave, a hash of its inputs, and whether versions came from several.
    snapshot_rows: int = 0
    snapshot_inputs: str | None = None
    holds_snapshot_history: bool = False
    # Under `history_retention`: the highest leading part of a sequence value, outliers aside.
    frontier: str | None = None


@dataclass(frozen=True)
class Record(_Stored):
    kind: str
    identity: str
    sequence: int
    attempt: str
    invocation: str
    clock: int
    definition: str
    fixed_settings: dict[str, str] = field(default_factory=dict)
    tables: dict[str, TablePosition] = field(default_factory=dict)
    folders: dict[str, FolderPosition] = field(default_factory=dict)
    topics: dict[str, TopicPosition] = field(default_factory=dict)
    states: list[FlowState] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    backfills: list[Backfill] = field(default_factory=list)
    events: EventsSeen | None = None
    # Why it was committed: new `input`, a `replay`, to `retype` columns, or only to move the `position`.
    cause: str = "input"
    # Of the last update that had input.
    counts: Counts = field(default_factory=Counts)
    sides: dict[str, SideTable] = field(default_factory=dict)
    stages: dict[str, StageTable] = field(default_factory=dict)
    # What a view took the clock to be, by hand.
    moment: dict[str, int] = field(default_factory=dict)
    # In bytes, of a view's sources. They only serve estimates.
    sizes: dict[str, int] = field(default_factory=dict)
    # What the commit started from, if known. With the commit's metrics, that gives the table's size.
    rows_before: int | None = None
    bytes_before: int = 0
    # Since the table was built, this one included. It times compaction.
    writes: int = 1
    # Whether others have written to the table too.
    shared: bool = False
    # The flag, --empty or --sample, under which the table was built from part of its input.
    trial: str | None = None
    # Of a full refresh: whether its guard found that all the input was still there.
    loses_nothing: bool = False
    # Whether its update left a backlog, and the violations of that backlog's earlier steps.
    has_backlog: bool = False
    earlier_violations: dict[str, int] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def violations(self) -> dict[str, int]:
        """By rule, of the last update that had input, in all its steps."""
        return {name: n + self.earlier_violations.get(name, 0) for name, n in self.counts.violations.items()}


def read_record(stored: dict[str, Any]) -> Record:
    if stored["format"] > FORMAT:
        raise StateError(
            f"Its progress is stored in format {stored['format']}, and this version reads format {FORMAT}.",
            "Upgrade dbt-lakeflow.",
        )
    record = Record.from_dict(stored)

    def dated(tables: dict[str, TablePosition]) -> dict[str, TablePosition]:
        return {key: replace(at, read_at=at.read_at or record.clock) for key, at in tables.items()}

    backfills = [replace(each, tables=each.tables and dated(each.tables)) for each in record.backfills]
    return replace(record, tables=dated(record.tables), backfills=backfills)
