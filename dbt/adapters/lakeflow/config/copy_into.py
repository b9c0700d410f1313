"""The configs of a `copy_into` model."""

from collections.abc import Mapping
from dataclasses import dataclass

from dbt.adapters.lakeflow.config import options, values
from dbt.adapters.lakeflow.config.mistakes import Mistakes
from dbt.adapters.lakeflow.config.option_types import Validation
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import choose_from

_MOST_NAMED_FILES = 1000


@dataclass(frozen=True)
class CopySpec:
    pattern: str | None
    files: tuple[str, ...]
    format_options: Mapping[str, str]
    merge_schema: bool
    force: bool
    adopt_existing: bool
    validation: Validation | None
    is_operation: bool = False


def read_copy_spec(config: Config) -> CopySpec:
    mistakes, given = Mistakes(), options.COPY_OPTIONS.read(config)
    switches = {name.lower(): value for name, value in given.items()}
    for name in given:
        if name.lower() not in ("mergeschema", "force"):
            mistakes.add(f"`copy_options` has no `{name}`.", choose_from(name, ("mergeSchema", "force")))
    pattern, files = options.PATTERN.read(config), options.FILES.read(config)
    if pattern and files:
        mistakes.add("`pattern` and `files` are both set.", "Keep one of them.")
    if config.get("files") == []:
        mistakes.add("`files` is empty.", "Name the files, or remove it to load them all.")
    if len(files) > _MOST_NAMED_FILES:
        mistakes.add(f"`files` has more than {_MOST_NAMED_FILES:,} names.", "Use `pattern`.")
    mistakes.raise_if_any()
    return CopySpec(
        pattern=pattern and pattern.lstrip("/"),
        files=files,
        format_options=options.FORMAT_OPTIONS.read(config),
        merge_schema=values.flag(switches, "mergeschema"),
        force=values.flag(switches, "force"),
        adopt_existing=options.ADOPT_EXISTING.read(config),
        validation=options.VALIDATE_ROWS.read(config),
    )
