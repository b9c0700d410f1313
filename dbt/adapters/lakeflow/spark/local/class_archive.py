"""Java's class-data sharing: one engine lists the classes that it loads, and later ones map them ready-made.

The JVM checks an archive against itself and its jars, and starts without one that does not fit.
"""

import os
import shlex
import subprocess
import time
from pathlib import Path

from platformdirs import user_cache_path

from dbt.adapters.lakeflow.sql.tokens import fingerprint

# A class list without this class comes from a command that wrote nothing, and lacks most of what a run needs.
_SIGN_OF_A_WRITE = "org/apache/spark/sql/delta/files/DelayedCommitProtocol"
# Each has about 300 MB.
_ARCHIVES_KEPT = 2
_SECONDS_BETWEEN_TRIES = 3600
# The rename keeps an engine from seeing half an archive.
_DUMP = (
    'nice "$1/bin/java" -Xshare:dump -cp "$2" -XX:SharedClassListFile="$3" -XX:SharedArchiveFile="$3.part"'
    ' && mv -f "$3.part" "$4" && rm -f "$3"'
)


class ClassArchive:
    def __init__(self, warehouse: Path, *made_for: object) -> None:
        self._archive = user_cache_path("dbt-lakeflow") / "classes" / f"{fingerprint(*made_for)}.jsa"
        self._list = warehouse / "classes" / "loaded"
        self._list.unlink(missing_ok=True)

    @property
    def java_option(self) -> str:
        """The JVM option that uses the archive, or that lists the loaded classes if there is no archive yet."""
        if self._archive.exists():
            return shlex.quote(f"-XX:SharedArchiveFile={self._archive}")
        return shlex.quote(f"-XX:DumpLoadedClassList={self._list}")

    def build_in_background(self, java_home: str, class_path: str) -> None:
        """Start building the archive, once the JVM has ended. It takes longer than a start, so nobody waits for it."""
        classes = self._list.read_bytes() if self._list.exists() else b""
        listed = self._archive.with_suffix(".list")
        # The list is there while another engine's job runs, and after one that failed.
        was_tried = listed.exists() and time.time() - listed.stat().st_mtime < _SECONDS_BETWEEN_TRIES
        if _SIGN_OF_A_WRITE.encode() not in classes or was_tried or self._archive.exists():
            return
        folder = self._archive.parent
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.glob("*.jsa"), key=os.path.getmtime, reverse=True)[_ARCHIVES_KEPT - 1 :]:
            old.unlink(missing_ok=True)
        # A JVM that was killed leaves half a line.
        listed.write_bytes(classes[: classes.rfind(b"\n") + 1])
        subprocess.Popen(
            ["sh", "-c", _DUMP, "sh", java_home, class_path, listed, self._archive],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
