"""`dbt` and `dbt-lakeflow` as real processes, forked from one that has imported them."""

import json
import multiprocessing
import os
import sys
import uuid
from pathlib import Path

from dbt.cli.main import cli

from dbt.adapters.lakeflow.checkpoint import commit
from dbt.adapters.lakeflow.cli.main import main

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["dbt.cli.main", "dbt.task.run", "dbt.adapters.lakeflow.cli.main", "dbt.adapters.lakeflow.spark.backends.thrift"]
)


class Command:
    def __init__(self, folder, words, build, client):
        self._target = folder / "clients" / client
        self._target.mkdir(parents=True, exist_ok=True)
        (self._target / "run_results.json").unlink(missing_ok=True)
        self.process = _forks.Process(target=_main, args=(folder, self._target, words, build), daemon=True)
        self.process.start()

    def wait(self):
        self.process.join(900)
        assert self.process.exitcode is not None, f"It hangs.\n{self.output}"
        assert "\tat " not in self.output and "Traceback" not in self.output, self.output
        return self

    @property
    def succeeded(self):
        return self.process.exitcode == 0

    @property
    def output(self):
        return (self._target / "output").read_text()

    @property
    def results(self):
        written = self._target / "run_results.json"
        results = json.loads(written.read_text())["results"] if written.exists() else []
        return {result["unique_id"].rpartition(".")[2]: result for result in results}


def this_build(words):
    {"dbt": cli, "dbt-lakeflow": main}[words[0]](words[1:])


def build_without_guard(words):
    # Delta compares sequence numbers only within one application.
    commit.APPLICATION_ID = uuid.uuid4().hex
    this_build(words)


def build_in(source, words):
    program = Path(sys.executable).with_name(words[0])
    # The compiled files show that it was this source which ran.
    environment = {**os.environ, "PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    os.execve(program, [program, *words[1:]], environment)


def _main(folder, target, words, build):
    os.chdir(folder)
    os.environ.update(DBT_TARGET_PATH=str(target), DBT_LOG_PATH=str(target), DBT_USE_COLORS="false")
    with (target / "output").open("w") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    build(words)
