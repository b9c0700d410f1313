"""What a stateful operator may ask of the update that runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from dbt.adapters.lakeflow.sql.names import Column

# In state: the watermark at which a row is no longer needed.
EXPIRY = "__lakeflow_expiry"
# In state: whether a row of a join has had a partner, and the number of a row that several windows have.
MATCHED = "__lakeflow_matched"
NUMBER = "__lakeflow_row"
# In state: whether a row takes part in a deduplication, and its key there.
COMPETES, KEY = "__lakeflow_competes", "__lakeflow_key"
BOOKKEEPING = (EXPIRY, MATCHED, NUMBER, COMPETES, KEY)
# In an update's work: whether a row came with this update, and whether it came too late.
IS_NEW = "__lakeflow_is_new"
IS_LATE = "__lakeflow_is_late"


@dataclass(frozen=True)
class Span:
    """The watermark before this update and after it, in milliseconds. None until every stream has had a row."""

    before: int | None
    after: int | None

    def behind(self, lag: int) -> "Span":
        """Return the span as seen above a join that delays rows by `lag` milliseconds."""
        return Span(*(None if watermark is None else watermark - lag for watermark in (self.before, self.after)))

    def had_passed(self, time: str) -> str:
        """Return a condition that the watermark had reached `time` before this update."""
        return _reached(time, self.before)

    def has_passed(self, time: str) -> str:
        """Return a condition that the watermark has reached `time` after this update."""
        return _reached(time, self.after)


class OperatorContext(Protocol):
    """One micro-batch of one flow."""

    @property
    def span(self) -> Span: ...

    def sql(self, text: str) -> str:
        """Return the text with the new rows of the plan's inputs and operators in place of their names."""

    def columns_of(self, query: str) -> Sequence[Column]: ...

    def resolves(self, query: str) -> bool:
        """Return whether Spark can resolve the query's names."""

    @property
    def is_edited(self) -> bool:
        """Whether a new column may come from an edit, rather than with new rows."""

    def gather(self, state: str, new: str, late: str, counted: str = "*", may_grow: bool = False) -> str:
        """Store the state's rows and the new ones together, with IS_NEW, and count those that are `late`.

        Returns a query for those that are not. With `may_grow`, the state's rows get NULL in a column that is new.
        """

    def keep(self, state: str, rows: str) -> None:
        """Store these rows as the state that the next update finds."""

    def remember(self, state: str, rows: str) -> str:
        """Add rows to a state that only grows, and return a query for those that it did not have."""

    def with_competitors(self, rows: str, key: str) -> str:
        """Add COMPETES, which is false where a rule will leave a row out, and KEY as the model will store it."""

    def count_duplicates(self, query: str) -> None:
        """Add a query's one number to the rows that were left out for their keys."""


class Operator(Protocol):
    @property
    def signature(self) -> tuple[str, object]:
        """A description for messages, and everything about the operator that its state depends on."""

    def output(self, step: OperatorContext) -> str:
        """Update the state, and return a query for the rows that this micro-batch emits."""


def _reached(time: str, watermark: int | None) -> str:
    return "false" if watermark is None else f"(({time}) <= timestamp_millis({watermark})) IS TRUE"
