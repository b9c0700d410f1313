"""dbt as a program of its own."""

import subprocess
import sys
import time
from pathlib import Path

from tests.support.project import DBT

# A job in the background ignores Ctrl-C, and so do its children. `preexec_fn` is not safe in a process with threads.
_RESET = "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
_HEEDING_CTRL_C = (sys.executable, "-c", _RESET)


def start_dbt(folder, *arguments, program="dbt", heeds_ctrl_c=False, **options):
    command = [*(_HEEDING_CTRL_C if heeds_ctrl_c else ()), Path(DBT).with_name(program), *arguments]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finished(process, exits=0):
    output = process.communicate(timeout=900)[0]
    assert process.returncode == exits, output
    return output


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)
