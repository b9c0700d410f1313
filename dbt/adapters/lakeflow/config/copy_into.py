"""The configs of a `copy_into` model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dbt.adapters.lakeflow.config import values
from dbt.adapters.lakeflow.config.paths import Places
from dbt.adapters.lakeflow.config.values import Config
from dbt.adapters.lakeflow.errors import ConfigError, choose_from
from dbt.adapters.lakeflow.sources.files.spec import FilesSpec, Intake, read_files_spec
from dbt.adapters.lakeflow.sql.extensions.forms import FileCall

COPY_KEYS = ("pattern", "files", "format_options", "copy_options", "validate_rows", "adopt_existing")
_MOST_NAMED_FILES = 1000


@dataclass(frozen=True)
class Validation:
    # None for all.
    rows: int | None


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

    def files_spec(self, call: FileCall, places: Places) -> FilesSpec:
        spec = read_files_spec(call, places, self.format_options)
        if spec.selection.glob and (self.pattern or self.files):
            raise ConfigError(
                f"The location has the glob {spec.selection.glob}, so `pattern` and `files` cannot apply.",
                "Make the location a folder.",
            )
        selection = replace(spec.selection, glob=self.pattern or spec.selection.glob, only=self.files)
        # It has no limits, as a load is all or nothing.
        return replace(
            spec, selection=selection, intake=Intake(spec.intake.existing, spec.intake.overwritten, self.force)
        )


def read_copy_spec(config: Config) -> CopySpec:
    given = values.mapping(config, "copy_options")
    options = {name.lower(): value for name, value in given.items()}
    for name in given:
        if name.lower() not in ("mergeschema", "force"):
            raise ConfigError(f"`copy_options` has no `{name}`.", choose_from(name, ("mergeSchema", "force")))
    pattern, files = values.text(config, "pattern"), values.texts(config, "files")
    if pattern and files:
        raise ConfigError("`pattern` and `files` are both set.", "Keep one of them.")
    if config.get("files") == []:
        raise ConfigError("`files` is empty.", "Name the files, or remove it to load them all.")
    if len(files) > _MOST_NAMED_FILES:
        raise ConfigError(f"`files` has more than {_MOST_NAMED_FILES:,} names.", "Use `pattern`.")
    return CopySpec(
        pattern=pattern and pattern.lstrip("/"),
        files=files,
        format_options=values.mapping(config, "format_options"),
        merge_schema=values.flag(options, "mergeschema"),
        force=values.flag(options, "force"),
        adopt_existing=values.flag(config, "adopt_existing"),
        validation=read_validation(config, "validate_rows"),
    )


def read_validation(config: Config, key: str) -> Validation | None:
    value = values.setting(config.get(key)).lower()
    if value in ("none", "false", ""):
        return None
    if value in ("all", "true"):
        return Validation(None)
    if value.isdecimal() and int(value):
        return Validation(int(value))
    raise ConfigError(f"`{key}` cannot be '{config[key]}'.", "Use all, or a number of rows.")
