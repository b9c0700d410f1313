"""Sizes past which Spark would plan for very long, or fail obscurely, so that they are refused first."""

from collections.abc import Iterable
from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.types import Nested, Type


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str

    def check(self, count: int, whose: str, remedy: str) -> None:
        if count > self.most:
            raise ConfigError(f"{whose} has {count:,} {self.unit}, and the limit is {self.most:,}.", remedy)


COLUMNS = Limit(1_000, "columns")
NESTED_FIELDS = Limit(2_000, "nested fields")
NESTING = Limit(50, "levels of nesting")
RULES = Limit(500, "rules")
FLOWS = Limit(200, "flows")
FILES = Limit(200_000, "files to read at once")
CTE_READS = Limit(500, "reads of CTEs once they are written out")
CTE_CHAIN = Limit(100, "CTEs that read one another in a chain")


def check_columns(columns: Iterable[tuple[str, Type]], whose: str, remedy: str) -> None:
    """Refuse too many columns, nested fields or levels of nesting. `whose` is the subject of the message."""
    types, fields = dict(columns), 0
    COLUMNS.check(len(types), whose, remedy)
    for name, type_ in types.items():
        level, depth = [type_], 0
        while level := [part for each in level if isinstance(each, Nested) for _, part in each.parts]:
            fields, depth = fields + len(level), depth + 1
        NESTING.check(depth, f"The column `{name}`", remedy)
        NESTED_FIELDS.check(fields, f"{whose}, up to the column `{name}`,", remedy)
