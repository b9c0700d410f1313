"""The adapter's errors. Each states a cause and, where one exists, a remedy; dbt adds the model's name."""

from collections.abc import Iterable
from difflib import get_close_matches

FULL_REFRESH = "Run it with --full-refresh to rebuild it from its inputs, which stops if that would lose rows."
_SEE_THE_OUTPUT = "The details may show rows, and are in the command's output."
_OF_THE_SQL = (
    *("UNRESOLVED_", "TABLE_OR_VIEW_", "SCHEMA_NOT_", "PARSE_", "DATATYPE_MISMATCH", "AMBIGUOUS_", "MISSING_"),
    *("WRONG_NUM_ARGS", "INVALID_SQL_", "PATH_NOT_FOUND", "FIELD_NOT_FOUND", "NUM_COLUMNS_MISMATCH"),
)


class LakeflowError(Exception):
    def __init__(self, cause: str, remedy: str = "") -> None:
        gap = "" if cause.endswith("\n") else " "
        super().__init__(f"{cause}{gap}{remedy}".strip())
        self.cause = cause
        self.remedy = remedy


class ConfigError(LakeflowError):
    """A profile, a config or the model's SQL asks for something that cannot be done."""


class NotBuilt(ConfigError):
    """A documented name that this version does not implement, refused rather than ignored."""

    def __init__(self, feature: str, remedy: str = "") -> None:
        super().__init__(f"{feature} is not supported by this version of dbt-lakeflow.", remedy)


class DataError(LakeflowError):
    """The input cannot be stored as it is. Its text may show values of rows, unlike its `summary`."""

    def __init__(self, cause: str, remedy: str = "", summary: str = "Its input cannot be stored as it is.") -> None:
        super().__init__(cause, remedy)
        self.summary = summary


class StateError(LakeflowError):
    """Going on could lose or repeat rows."""


class EngineError(LakeflowError):
    """Spark cannot be started or reached."""


class Unreachable(EngineError):
    """A server does not answer, which may pass."""


class Cancelled(LakeflowError):
    def __init__(self) -> None:
        super().__init__("The statement was cancelled.")


class SparkError(LakeflowError):
    """Spark refused a statement or failed while running it."""

    def __init__(self, cause: str, conditions: Iterable[str] = (), trace: str = "") -> None:
        super().__init__(cause)
        self.conditions = frozenset(conditions)
        # It may hold secrets, unlike the cause.
        self.trace = trace

    @property
    def summary(self) -> str:
        return self.cause.partition("\n")[0][:200]

    @property
    def is_of_the_sql(self) -> bool:
        """Whether Spark found it before it read a row."""
        return any(condition.startswith(_OF_THE_SQL) for condition in self.conditions)

    def is_any(self, *conditions: str) -> bool:
        """Whether Spark named one of these error conditions, anywhere in the chain of causes."""
        return not self.conditions.isdisjoint(conditions)


class Retryable(LakeflowError):
    """An update that meets one of these may start again from recovery."""


class ConnectionLost(Retryable):
    """The statement's outcome is unknown, so it must never simply be sent again."""


class Superseded(Retryable):
    """Another writer changed what this attempt was based on."""


def without_values(error: BaseException) -> str:
    """Return an error's text without values of rows, as the event log keeps it long after those may be erased."""
    if isinstance(error, DataError):
        return f"{error.summary} {_SEE_THE_OUTPUT}"
    if not isinstance(error, SparkError):
        return str(error)
    if error.is_of_the_sql:
        return error.summary
    named = f" ({', '.join(sorted(error.conditions))})" if error.conditions else ""
    return f"Spark failed{named}. {_SEE_THE_OUTPUT}"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def choose_from(word: str, known: Iterable[str]) -> str:
    """Return a remedy that lists the valid choices, with the likeliest one first."""
    choices = list(known)
    guess = nearest(word, choices)
    return (f"Did you mean '{guess}'? " if guess else "") + f"Valid choices: {', '.join(choices)}."
