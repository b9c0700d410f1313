"""The columns of a table of groups."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Key:
    sql: str


@dataclass(frozen=True)
class Count:
    """A count of rows, or of those where `argument` is not NULL."""

    argument: str | None = None

    @property
    def sql(self) -> str:
        return f"count({self.argument or '*'})"


@dataclass(frozen=True)
class Sum:
    """An exact sum, from which values can be subtracted."""

    argument: str
    type: str

    @property
    def sql(self) -> str:
        return f"sum({self.argument})"


@dataclass(frozen=True)
class Extreme:
    """A min or max, to which rows can be added, but from which none can be subtracted."""

    function: str
    argument: str

    @property
    def sql(self) -> str:
        return f"{self.function}({self.argument})"

    def of(self, first: str, second: str) -> str:
        """Return SQL for the more extreme of two values."""
        return f"{'least' if self.function == 'min' else 'greatest'}({first}, {second})"


@dataclass(frozen=True)
class Opaque:
    """Any other aggregate. It can only be computed from all the rows of its group."""

    sql: str


Part = Key | Count | Sum | Extreme | Opaque
