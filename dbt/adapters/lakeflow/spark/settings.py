"""The settings that a statement is to run under, and which of them its session must first be sent."""

from collections.abc import Iterable, Mapping

from dbt.adapters.lakeflow.config.layout import OF_THE_COMMIT_PROTOCOL
from dbt.adapters.lakeflow.spark.sizing import CODEGEN, NO_CODEGEN, SIZING_KEYS
from dbt.adapters.lakeflow.sql.quoting import identifier


class Settings:
    """Those of one connection. A setting is sent, or taken back, only once a statement would notice it."""

    def __init__(self, users_own: Iterable[str]) -> None:
        # No sizing overrides these.
        self.users_own = set(users_own)
        # Those that hold for as long as the connection lasts.
        self.lasting: dict[str, str] = {}
        # Those of the open blocks, innermost last.
        self.passing: list[Mapping[str, str]] = []
        # These only make statements faster.
        self.sizing: Mapping[str, str] = {}
        self._sent: dict[str, str] = {}

    def changes(self, *, may_commit: bool, runs_jobs: bool, no_codegen: bool = False) -> dict[str, str | None]:
        """Return what the session must be sent before a statement of this kind. None takes a setting back."""
        sizing = {**self.sizing, **({CODEGEN: NO_CODEGEN} if no_codegen else {})}
        wanted = {key: value for key, value in sizing.items() if key not in self.users_own}
        if not runs_jobs:
            wanted = {key: value for key, value in self._sent.items() if key in SIZING_KEYS}
        for settings in self.passing:
            wanted |= settings
        # A write's guard and note bear only on Delta's commits, so they may stay until the next one.
        harmless = () if may_commit else OF_THE_COMMIT_PROTOCOL
        stale = (key for key in self._sent if key not in wanted and not key.startswith(harmless))
        return dict.fromkeys(stale) | {key: value for key, value in wanted.items() if self._sent.get(key) != value}

    def statement(self, key: str, value: str | None) -> str:
        value = self.lasting.get(key) if value is None else value
        return f"RESET {identifier(key)}" if value is None else f"SET {identifier(key)}={identifier(value)}"

    def note_sent(self, key: str, value: str | None) -> None:
        if value is None:
            del self._sent[key]
        else:
            self._sent[key] = value

    def note_new_session(self) -> None:
        self._sent = {}
