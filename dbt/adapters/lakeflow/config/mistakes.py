"""Collect the mistakes in a config, so that the user hears of all of them at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dbt.adapters.lakeflow.errors import ConfigError


class Mistakes:
    def __init__(self) -> None:
        # By their text, as two checks may find the same one.
        self._errors: dict[str, ConfigError] = {}

    def add(self, cause: str, remedy: str = "") -> None:
        self._keep(ConfigError(cause, remedy))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep a ConfigError that ends the block, and go on after it."""
        try:
            yield
        except ConfigError as error:
            self._keep(error)

    def raise_if_any(self) -> None:
        errors = list(self._errors.values())
        if len(errors) > 1:
            raise _SeveralMistakes(errors)
        if errors:
            raise errors[0]

    def _keep(self, error: ConfigError) -> None:
        for each in error.errors if isinstance(error, _SeveralMistakes) else [error]:
            self._errors.setdefault(str(each), each)


class _SeveralMistakes(ConfigError):
    def __init__(self, errors: Sequence[ConfigError]) -> None:
        super().__init__(f"Its config has {len(errors)} mistakes:" + "".join(f"\n- {error}" for error in errors))
        self.errors = errors
