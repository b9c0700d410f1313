"""Where a location in a model lies."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from dbt.adapters.lakeflow.sql.uris import URI_ROOT


@dataclass(frozen=True)
class PathResolver:
    """Turns the locations in a model into full paths, by the project's folder and the profile's `paths`."""

    project_folder: str
    # The profile's `paths`.
    prefixes: Mapping[str, str] = field(default_factory=dict)
    # Its `kafka_options`, by bootstrap servers.
    kafka: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)

    def resolve(self, location: str) -> str:
        """Return a location as a path that Spark can open."""
        return self.mapped(location) or self._absolute(location)

    def mapped(self, location: str) -> str | None:
        """Do as `resolve` does for a location that `paths` covers, and return None for any other."""
        written = _with_single_slashes(location)
        for prefix in sorted(self.prefixes, key=len, reverse=True):
            start = _with_single_slashes(prefix).rstrip("/")
            if (written + "/").startswith(start + "/"):
                return self._absolute(self.prefixes[prefix].rstrip("/") + written[len(start) :])
        return None

    def _absolute(self, location: str) -> str:
        if root := re.match(URI_ROOT + "(?=/|$)", location):
            return root[0] + posixpath.normpath(location[root.end() :] or "/").rstrip("/")
        return posixpath.normpath(posixpath.join(self.project_folder, location))


def _with_single_slashes(location: str) -> str:
    root = re.match(r"[a-zA-Z][\w+.-]*://", location)
    start = root.end() if root else 0
    return location[:start] + re.sub("//+", "/", location[start:])
