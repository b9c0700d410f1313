"""Find the Java that a local engine needs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from dbt.adapters.lakeflow.errors import EngineError

OLDEST_JAVA = 17
_REMEDY = (
    "Install one (`apt install openjdk-17-jre-headless`, `brew install openjdk@17` or "
    "`conda install -c conda-forge openjdk=17`), or point JAVA_HOME at it."
)


def require_java() -> str:
    """Check the Java that Spark's launcher will pick, and return what it says of its version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(str(Path(home, "bin", "java")) if home else "java")
    where = f"under JAVA_HOME ({home})" if home else "on the PATH"
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(?:1\.)?(\d+)', banner)
    if version is None or int(version[1]) < OLDEST_JAVA:
        found = f"Java {version[1]}" if version else "no Java"
        raise EngineError(f"A local Spark needs Java {OLDEST_JAVA} or newer, and there is {found} {where}.", _REMEDY)
    return banner
