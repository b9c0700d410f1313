"""What every kind of source offers: all its rows, its new ones, and what a rebuild could no longer read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from dbt.adapters.lakeflow.checkpoint.checkpoint import Checkpoint
from dbt.adapters.lakeflow.checkpoint.counts import Counts
from dbt.adapters.lakeflow.checkpoint.positions import Position
from dbt.adapters.lakeflow.checkpoint.state import Stream
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.rescues import Rescue
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.names import Column, TableName


@dataclass(frozen=True)
class ReadContext:
    """What a read needs to know of the statement or the model that it is for."""

    spark: Spark
    sql: str
    # None for SQL that belongs to no model, such as a hook's.
    model: ModelSpec | None = None
    # Of the model's table: its ledger, its columns, and whether others write to it too.
    ledger: TableName | None = None
    stored_columns: Sequence[Column] = ()
    is_shared: bool = False
    # Of a rebuild: the ledger that the table had, which knows the files that were unloaded.
    former_ledger: TableName | None = None


@dataclass(frozen=True)
class RebuildContext:
    """What a source needs in order to say what the rebuild of a table would lose."""

    spark: Spark
    resolver: PathResolver
    checkpoint: Checkpoint
    # What the table is to be rebuilt as, if that is a materialization of ours.
    model: ModelSpec | None


@dataclass(frozen=True, kw_only=True)
class Rows:
    """A query for rows of a source."""

    query: str
    warnings: Sequence[str] = ()
    # The parts of the query in which values did not fit their columns.
    rescues: Sequence[Rescue] = ()


@dataclass(frozen=True)
class Unread:
    """How much a rate limit has left for later steps."""

    files: int = 0
    bytes: int = 0
    records: int = 0


@dataclass(frozen=True)
class Waiting:
    """The input of one source that a model has yet to read."""

    input: str
    count: int
    # "file", "commit" or "record".
    unit: str
    # When the oldest arrived, in milliseconds since 1970.
    since: int


@dataclass(frozen=True, kw_only=True)
class NewInput(Rows):
    """What one stream has gained since its last position."""

    position: Position
    has_rows: bool
    # In words, as in "3 new files in landing".
    summary: str
    # The source as the run's next step must read it. It goes no further than what this step has found.
    remainder: "Source"
    unread: Unread | None = None
    counts: Counts = field(default_factory=Counts)
    # The size of the new input, or None if that is not known.
    bytes: int | None = None
    # Whether reading it twice costs less than storing its rows.
    is_cheap_to_reread: bool = False
    # What the user is told once the position is stored.
    remarks: Sequence[str] = ()
    # The parts of it in which a model upstream may have rescued values.
    upstream_rescues: Sequence[Rescue] = ()
    # Of input that is read again: what is missing from it, in words.
    lack: str | None = None

    def must_be_recorded(self, clock: int) -> bool:
        """Return whether its position needs a commit even if no stream has new rows."""
        return False

    def confirm(self, spark: Spark) -> None:
        """Raise Superseded if what was read has changed since. It is called just before the commit."""

    def explain_failure(self, spark: Spark, error: SparkError) -> None:
        """Raise a clearer error in place of Spark's, if this input is its cause."""


class Source(ABC):
    """One input of a query, with its options."""

    # How the SQL names such a source, and how a checkpoint stores its position.
    form_type: ClassVar[type]
    position_type: ClassVar[type]

    @classmethod
    @abstractmethod
    def of(
        cls, named: Any, written: Sequence[tuple[str, str]], resolver: PathResolver, model: ModelSpec | None
    ) -> "Source":
        """Validate what the SQL says. `named` is a `form_type`, and `written` has the options of its `with (...)`."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What checkpoints and messages call it."""

    @abstractmethod
    def read_all(self, context: ReadContext) -> Rows:
        """Read everything that it holds now, with no position."""

    @abstractmethod
    def read_new(self, context: ReadContext, stream: Stream, since: Any) -> NewInput:
        """Read what came after `since`, which is a `position_type`, or None for a new stream."""

    @abstractmethod
    def waiting_after(self, context: ReadContext, stream: Stream, position: Any) -> Waiting | None:
        """Count what came after a position, without reading its rows if that can be done. None if nothing did."""

    @abstractmethod
    def whole(self) -> "Source | None":
        """Return it with no rate limit, or None if its options say where a new stream begins."""

    @abstractmethod
    def read_again(self, context: ReadContext, stream: Stream, position: Any) -> NewInput:
        """Read what it still holds of all that a stream has read. The position stays as it is."""

    def read_none(self, context: ReadContext, stream: Stream, position: Any) -> NewInput:
        """Read no rows, in the columns that a stream would get."""
        query = f"SELECT * FROM ({self.read_all(context).query}) WHERE false"
        return NewInput(query=query, position=position, has_rows=False, summary=self.name, remainder=self)

    @classmethod
    @abstractmethod
    def losses(cls, context: RebuildContext, stream: Stream, position: Any, present: Sequence[Any]) -> Iterator[str]:
        """Say what a rebuild would lose of all that a stream has read, as in "would lose the rows of ...".

        `present` has the model's sources of this kind and name. There are none if its query has dropped the stream.
        """
