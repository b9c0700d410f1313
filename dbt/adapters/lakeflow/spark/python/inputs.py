"""What a model's function gets as `dbt`: dbt's own object, with `stream`, `read_files` and `read_kafka`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from dbt.adapters.lakeflow.errors import ConfigError
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall, find_forms
from dbt.adapters.lakeflow.sql.quoting import identifier, literal


class Unread:
    """Files or a topic. They are read whole only if they are used as a DataFrame, and not if they are streamed."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    @cached_property
    def frame(self) -> Any:
        return self._read()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.frame, name)

    def __getitem__(self, item: Any) -> Any:
        return self.frame[item]


class Inputs:
    """`read` gives the DataFrame for the SQL of a relation, and `stream` that for the SQL of a stream and its flow."""

    def __init__(self, dbt_class: Any, read: Callable[[str], Any], stream: Callable[[str, str | None], Any]) -> None:
        self._read, self._stream = read, stream
        self._relations: list[tuple[Any, str]] = []
        self.dbt = dbt_class(self._load)
        self.dbt.stream, self.dbt.read_files, self.dbt.read_kafka = self.stream, self.read_files, self.read_kafka

    def read_files(self, path: str, **options: object) -> Any:
        return self._load(FileCall(path, _texts(options)).sql)

    def read_kafka(self, **options: object) -> Any:
        return self._load(f"read_kafka({_listed(options, '=>')})")

    def stream(self, relation: Any, flow: str | None = None, **options: object) -> Any:
        sql = next((sql for loaded, sql in self._relations if loaded is relation), None)
        if sql is None:
            raise ConfigError(
                "dbt.stream() takes what dbt.ref(), dbt.source(), dbt.read_files() or dbt.read_kafka() returns.",
                "Call other methods on the stream, as in dbt.stream(dbt.ref('orders')).where(...).",
            )
        if flow is not None and ("*/" in flow or "/*" in flow or not flow.strip()):
            raise ConfigError(f"A flow cannot be named '{flow}'.", "Use letters, digits and underscores.")
        return self._stream(f"stream({sql})" + (f" WITH ({_listed(options, '=')})" if options else ""), flow)

    def _load(self, relation: str) -> Any:
        is_table = not find_forms(f"SELECT * FROM {relation}")
        loaded = self._read(relation) if is_table else Unread(lambda: self._read(relation))
        self._relations.append((loaded, relation))
        return loaded


def _texts(options: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name, str(value).lower() if isinstance(value, bool) else str(value)) for name, value in options.items()
    )


def _listed(options: Mapping[str, object], sign: str) -> str:
    return ", ".join(f"{identifier(name)} {sign} {literal(value)}" for name, value in _texts(options))
