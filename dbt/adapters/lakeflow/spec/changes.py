"""The configs of `apply_changes`."""

from dataclasses import dataclass

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.spec import values
from dbt.adapters.lakeflow.spec.values import Config


@dataclass(frozen=True)
class ColumnChoice:
    """Either the columns to take or those to leave; neither means all."""

    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    def takes(self, name: str) -> bool:
        listed = name.lower() in {column.lower() for column in self.only or self.without}
        return listed if self.only else not listed


@dataclass(frozen=True)
class ChangesSpec:
    keys: tuple[str, ...]
    sequence_by: tuple[str, ...]
    scd_type: int
    deletes: str | None
    stored: ColumnChoice
    tracked: ColumnChoice


def read_changes_spec(config: Config) -> ChangesSpec:
    spec = ChangesSpec(
        keys=values.column_names(config, "keys"),
        sequence_by=values.texts(config, "sequence_by"),
        scd_type=int(values.choice(config, "stored_as_scd_type", ("1", "2"), "1")),
        deletes=values.text(config, "apply_as_deletes"),
        stored=_choice(config, "column_list", "except_column_list"),
        tracked=_choice(config, "track_history_column_list", "track_history_except_column_list"),
    )
    if not spec.keys:
        raise ConfigError("apply_changes needs `keys`.", "Name the columns that identify a row.")
    if not spec.sequence_by:
        raise ConfigError("apply_changes needs `sequence_by`.", "Name the column that orders the events.")
    if spec.scd_type == 1 and spec.tracked != ColumnChoice():
        raise ConfigError("The `track_history` lists need history.", "Set `stored_as_scd_type: 2`.")
    for key in spec.keys:
        if not spec.stored.takes(key):
            raise ConfigError(f"The key `{key}` must be stored.", "Correct the list of columns.")
    return spec


def _choice(config: Config, only: str, without: str) -> ColumnChoice:
    choice = ColumnChoice(values.column_names(config, only), values.column_names(config, without))
    if choice.only and choice.without:
        raise ConfigError(f"`{only}` and `{without}` are both set.", "Keep one of them.")
    return choice
