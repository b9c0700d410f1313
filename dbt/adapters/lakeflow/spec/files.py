"""The options of `read_files`."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.errors import ConfigError, NotBuilt, choose_from
from dbt.adapters.lakeflow.spec import values
from dbt.adapters.lakeflow.sql.forms import FileCall

FORMATS = ("csv", "json", "parquet")
_FORMATS_NOT_BUILT = ("orc", "avro", "xml", "text", "binaryfile")
# Spark's CSV reader gets these as they are.
_CSV_OPTIONS = ("quote", "escape", "nullValue", "ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace")
_OWN_OPTIONS = (
    *("format", "header", "sep", "encoding", "multiLine", "schema", "inferColumnTypes"),
    "rescuedDataColumn",
)
_ALIASES = {"delimiter": "sep", "charset": "encoding", "inferschema": "inferColumnTypes"}
_OPTIONS_NOT_BUILT = (
    *("schemaHints", "partitionColumns", "fileNamePattern", "modifiedAfter", "modifiedBefore", "mode"),
    *("ignoreCorruptFiles", "comment", "schemaEvolutionMode", "includeExistingFiles"),
    *("allowOverwrites", "maxFilesPerTrigger", "maxBytesPerTrigger", "dateFormat", "timestampFormat"),
)
_URI_ROOT = r"^[a-zA-Z][a-zA-Z0-9+.-]*:(//[^/]*)?"


@dataclass(frozen=True)
class Places:
    """How a location in a model becomes one that Spark can open."""

    project_folder: str
    prefixes: Mapping[str, str] = field(default_factory=dict)

    def resolve(self, location: str) -> str:
        for prefix in sorted(self.prefixes, key=len, reverse=True):
            if (location + "/").startswith(prefix.rstrip("/") + "/"):
                location = self.prefixes[prefix].rstrip("/") + location[len(prefix.rstrip("/")) :]
                break
        if root := re.match(_URI_ROOT + "(?=/|$)", location):
            return root[0] + posixpath.normpath(location[root.end() :] or "/").rstrip("/")
        return posixpath.normpath(posixpath.join(self.project_folder, location))


@dataclass(frozen=True)
class FilesSpec:
    # The location as the model declares it, up to any glob. It names the input wherever the project is moved.
    declared: str
    folder: str
    glob: str
    format: str | None
    header: bool | None
    separator: str | None
    encoding: str
    multi_line: bool
    schema: str | None
    infer_types: bool
    rescued_column: str | None
    csv_options: Mapping[str, str]

    @property
    def folder_path(self) -> str:
        return re.sub(_URI_ROOT, "", self.folder)

    def shown(self, name: str) -> str:
        return f"{self.declared}/{name}" if name else self.declared


def path_of_uri(expression: str) -> str:
    """SQL that takes scheme and authority off a URI. Spark spells them in more than one way."""
    return f"regexp_replace({expression}, '{_URI_ROOT}', '')"


def read_files_spec(call: FileCall, places: Places, overrides: Mapping[str, str] | None = None) -> FilesSpec:
    options = {_option_name(name): value for name, value in (*call.options, *(overrides or {}).items())}
    if options.get("format", "").lower() in _FORMATS_NOT_BUILT:
        raise NotBuilt(f"The format '{options['format']}'", f"The formats are {', '.join(FORMATS)}.")
    segments = call.location.rstrip("/").split("/")
    plain = next((i for i, segment in enumerate(segments) if re.search(r"[*?\[{]", segment)), len(segments))
    declared = "/".join(segments[:plain]).removeprefix("./") or "."
    return FilesSpec(
        declared=declared,
        folder=places.resolve(declared),
        glob="/".join(segments[plain:]),
        format=values.choice(options, "format", FORMATS, "") or None,
        header=values.flag(options, "header") if "header" in options else None,
        separator=options["sep"].replace("\\t", "\t") if options.get("sep") else None,
        encoding=options.get("encoding", "UTF-8"),
        multi_line=values.flag(options, "multiLine", default=True),
        schema=options.get("schema"),
        infer_types=values.flag(options, "inferColumnTypes", default=True),
        rescued_column=options.get("rescuedDataColumn"),
        csv_options={name: options[name] for name in _CSV_OPTIONS if name in options},
    )


def _option_name(written: str) -> str:
    known = (*_OWN_OPTIONS, *_CSV_OPTIONS)
    name = ({option.lower(): option for option in known} | _ALIASES).get(written.lower())
    if name is not None:
        return name
    if written.lower() in {option.lower() for option in _OPTIONS_NOT_BUILT}:
        raise NotBuilt(f"The read_files option `{written}`")
    raise ConfigError(f"read_files has no option `{written}`.", choose_from(written, known))
