"""The kinds of source that there are."""

from collections.abc import Sequence

from dbt.adapters.lakeflow.checkpoint.positions import Position
from dbt.adapters.lakeflow.config.model import ModelSpec
from dbt.adapters.lakeflow.config.profile.paths import PathResolver
from dbt.adapters.lakeflow.sources.base import Source
from dbt.adapters.lakeflow.sources.delta.source import TableSource
from dbt.adapters.lakeflow.sources.files.source import FolderSource
from dbt.adapters.lakeflow.sources.kafka.source import KafkaSource

SOURCES: tuple[type[Source], ...] = (TableSource, FolderSource, KafkaSource)


def source_of(
    named: object, resolver: PathResolver, written: Sequence[tuple[str, str]] = (), model: ModelSpec | None = None
) -> Source:
    """Return the source for a table's name or a call in SQL. `written` has the options of its `with (...)`."""
    kind = next(kind for kind in SOURCES if isinstance(named, kind.form_type))
    return kind.of(named, written, resolver, model)


def kind_of(position: Position) -> type[Source]:
    """Return the kind of source that a position belongs to."""
    return next(kind for kind in SOURCES if isinstance(position, kind.position_type))
