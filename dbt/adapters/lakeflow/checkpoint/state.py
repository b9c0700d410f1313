"""What a materialization carries from one update to the next: a part for each kind of model."""

from dataclasses import dataclass, field

from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.positions import Position, TablePosition
from dbt.adapters.lakeflow.checkpoint.serialization import Serializable


@dataclass(frozen=True)
class Stream(Serializable):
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
class Backfill(Serializable):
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
class Patch(Serializable):
    """A hidden Parquet table, whose rows take the place of those with the same keys in a large stage."""

    name: tuple[str, ...]
    keys: list[str]
    # In its table, whatever their weight.
    stored_rows: int
    # The same, summed over this patch and those before it on the same base.
    rows_written: int


@dataclass(frozen=True)
class StageTable(Serializable):
    """A hidden Parquet table, which an update writes whole and never alters."""

    name: tuple[str, ...]
    # Those that count, with the patch applied.
    rows: int
    # Of a view's stage: those in its table, whatever their weight.
    stored_rows: int | None = None
    patch: Patch | None = None

    @property
    def names(self) -> list[tuple[str, ...]]:
        return [self.name, self.patch.name] if self.patch else [self.name]


@dataclass(frozen=True)
class FlowState(Serializable):
    """What a flow with windows, a join of streams or DISTINCT carries from one update to the next."""

    # The keys of its streams.
    streams: list[str]
    # What the state depends on, each as words and a hash.
    signature: list[tuple[str, str]]
    # In milliseconds, for each of its watermarks.
    watermarks: list[int | None] = field(default_factory=list)
    tables: dict[str, StageTable] = field(default_factory=dict)


@dataclass(frozen=True)
class ChangesState(Serializable):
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
    arrivals: list[tuple[int, str]] = field(default_factory=list)
    # Of snapshots: how many rows the query last gave, a hash of its inputs, and whether versions came from several.
    snapshot_rows: int = 0
    snapshot_inputs: str | None = None
    holds_snapshot_history: bool = False
    # Under `history_retention`: the highest leading part of a sequence value, outliers aside.
    frontier: str | None = None


@dataclass(frozen=True)
class FlowsState(Serializable):
    """The flows of a model that reads streams. Those that its query no longer has are kept, marked as removed."""

    streams: list[Stream] = field(default_factory=list)
    backfills: list[Backfill] = field(default_factory=list)
    stateful: list[FlowState] = field(default_factory=list)


@dataclass(frozen=True)
class ViewState(Serializable):
    """What a materialized view remembers of its last refresh."""

    stages: dict[str, StageTable] = field(default_factory=dict)
    # The value of each time function that its query calls.
    evaluation_time: dict[str, int] = field(default_factory=dict)
    # Of its sources, in bytes. They only serve estimates.
    sizes: dict[str, int] = field(default_factory=dict)
    # The version of the compiler that planned it. Format 1 did not say.
    compiler: int | None = None
    # Its `frozen_where`, with the clock as it stood.
    frozen: str | None = None
    # Of a Python view: a hash of its definition that can be had without calling its function.
    python: str | None = None


@dataclass(frozen=True)
class ModelState(Serializable):
    """The part of a checkpoint that a materialization fills in."""

    # A hash of all that decides the model's rows.
    definition: str
    # Of the last update that had input.
    counts: Counts = field(default_factory=Counts)
    # By the key of a stream, or by the name of a table that a view reads.
    positions: dict[str, Position] = field(default_factory=dict)
    flows: FlowsState = field(default_factory=FlowsState)
    changes: ChangesState | None = None
    view: ViewState = field(default_factory=ViewState)

    @property
    def streamed_inputs(self) -> dict[str, str]:
        """By the key of each stream that the model has now, the name of its input."""
        return {stream.key: stream.input for stream in self.flows.streams if not stream.removed}

    @property
    def table_positions(self) -> dict[str, TablePosition]:
        return {key: position for key, position in self.positions.items() if isinstance(position, TablePosition)}

    @property
    def stage_tables(self) -> list[StageTable]:
        """The hidden tables that hold a view's stages and the state of flows."""
        return [*self.view.stages.values(), *(table for flow in self.flows.stateful for table in flow.tables.values())]
