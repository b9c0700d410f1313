"""The configs of `apply_changes`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.intervals import microseconds

_STORED = ("column_list", "except_column_list")
_TRACKED = ("track_history_column_list", "track_history_except_column_list")
_PARTIAL = ("ignore_null_updates_column_list", "ignore_null_updates_except_column_list")
_OF_FEEDS = ("apply_as_deletes", "apply_as_truncates", "history_retention", "ignore_null_updates", *_PARTIAL)
CHANGES_KEYS = (
    *("keys", "sequence_by", "stored_as_scd_type", "from_snapshot", "allow_empty_snapshot"),
    *(*_STORED, *_TRACKED, *_OF_FEEDS),
)
_LONGEST_RETENTION = timedelta(days=100_000)


@dataclass(frozen=True)
class ColumnChoice:
    """Either the columns to take or those to leave; neither means all."""

    keys: tuple[str, str]
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """The config that lists them."""
        return self.keys[not self.only]

    @property
    def listed(self) -> tuple[str, ...]:
        return self.only or self.without

    @property
    def essence(self) -> tuple[bool, list[str]]:
        return bool(self.only), sorted({name.lower() for name in self.listed})

    def takes(self, *path: str) -> bool:
        """A nested field goes with any struct that it is in."""
        spellings = {".".join(path[: depth + 1]).lower() for depth in range(len(path))}
        return bool(spellings & {name.lower() for name in self.listed}) == bool(self.only)


@dataclass(frozen=True)
class ChangesSpec:
    keys: tuple[str, ...]
    # Empty for snapshots that the run's time versions.
    sequence_by: tuple[str, ...]
    scd_type: int
    deletes: str | None
    truncates: str | None
    stored: ColumnChoice
    tracked: ColumnChoice
    # Those in which NULL means "as before". None if there are none.
    partial: ColumnChoice | None
    # A time, or a distance between sequence values.
    retention: timedelta | int | None
    from_snapshot: bool
    allows_empty_snapshot: bool

    def is_key(self, name: str) -> bool:
        return _is_among(name, self.keys)

    def stores(self, name: str) -> bool:
        return self.stored.takes(name) and not (self.from_snapshot and _is_among(name, self.sequence_by))

    @property
    def fixed_settings(self) -> dict[str, object]:
        """Those that the stored rows depend on, apart from `sequence_by`."""
        return {
            "keys": sorted(key.lower() for key in self.keys),
            "stored_as_scd_type": self.scd_type,
            "track_history_column_list": self.tracked.essence,
            "ignore_null_updates": self.partial and self.partial.essence,
            "from_snapshot": self.from_snapshot,
        }


def read_changes_spec(config: Config) -> ChangesSpec:
    spec = ChangesSpec(
        keys=values.column_names(config, "keys"),
        sequence_by=values.texts(config, "sequence_by"),
        scd_type=int(values.choice(config, "stored_as_scd_type", ("1", "2"), "1")),
        deletes=values.text(config, "apply_as_deletes"),
        truncates=values.text(config, "apply_as_truncates"),
        stored=_choice(config, _STORED),
        tracked=_choice(config, _TRACKED),
        partial=_partial(config),
        retention=_retention(config),
        from_snapshot=values.flag(config, "from_snapshot"),
        allows_empty_snapshot=values.flag(config, "allow_empty_snapshot"),
    )
    if not spec.keys:
        raise ConfigError("apply_changes needs `keys`.", "Name the columns that identify a row.")
    if not (spec.sequence_by or spec.from_snapshot):
        raise ConfigError("apply_changes needs `sequence_by`.", "Name the column that orders the events.")
    if spec.scd_type == 1 and spec.tracked.listed:
        raise ConfigError("The `track_history` lists need history.", "Set `stored_as_scd_type: 2`.")
    for key in spec.keys:
        if not spec.stores(key):
            raise ConfigError(f"The key `{key}` must be stored.", "Correct the list of columns, or `sequence_by`.")
    for key in _OF_FEEDS if spec.from_snapshot else ("allow_empty_snapshot",):
        if config.get(key):
            meaning = f"has no meaning {'with' if spec.from_snapshot else 'without'} `from_snapshot`"
            raise ConfigError(f"`{key}` {meaning}.", "Remove it.")
    return spec


def _is_among(name: str, names: Sequence[str]) -> bool:
    return name.lower() in (values.unquoted(other).lower() for other in names)


def _choice(config: Config, keys: tuple[str, str]) -> ColumnChoice:
    choice = ColumnChoice(keys, values.column_names(config, keys[0]), values.column_names(config, keys[1]))
    if choice.only and choice.without:
        raise ConfigError(f"`{keys[0]}` and `{keys[1]}` are both set.", "Keep one of them.")
    return choice


def _partial(config: Config) -> ColumnChoice | None:
    choice = _choice(config, _PARTIAL)
    ignores = values.flag(config, "ignore_null_updates", default=bool(choice.listed))
    if choice.listed and not ignores:
        raise ConfigError(f"`{choice.key}` is set, and `ignore_null_updates` is false.", "Remove one of them.")
    return choice if ignores else None


def _retention(config: Config) -> timedelta | int | None:
    value = config.get("history_retention")
    if value is None or str(value).isdecimal():
        return values.count(config, "history_retention", least=0)
    length = microseconds(str(value))
    # The horizon is worked out in whole seconds.
    if length is not None and length % 10**6 == 0 and 0 <= length / 1e6 <= _LONGEST_RETENTION.total_seconds():
        return timedelta(microseconds=length)
    raise ConfigError(
        f"`history_retention` cannot be '{value}'.",
        "Give a time in seconds, minutes, hours, days or weeks, such as '30 days', or a number of sequence steps.",
    )
