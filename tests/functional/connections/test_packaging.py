"""The package as users install it, run from a folder outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

import dbt.adapters
from tests.support.paths import ROOT
from tests.support.project import DBT
from tests.support.tutorial import follow_tutorial


def run(*command, cwd, answers=(), **environment):
    finished = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        input="".join(f"{answer}\n" for answer in answers),
        env={**os.environ, "PYTHONPATH": "", **environment},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


# One process runs them all, as they share a fixture that is slow to set up.
pytestmark = pytest.mark.xdist_group("packaging")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    "method", ["thrift", *(pytest.param(m, marks=pytest.mark.long) for m in ("session", "connect"))]
)
def test_dbt_init_writes_a_profile_that_runs_the_starter_project(wheel, outputs, tmp_path, method):
    # dbt init looks for adapters only beside the first dbt/adapters/__init__.py, so it cannot see an editable one.
    site = tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    for package in (dbt, dbt.adapters):
        own_file = site.joinpath(*package.__name__.split("."), "__init__.py")
        assert not own_file.exists(), "dbt's own wheels own this file"
        shutil.copy(package.__file__, own_file)

    where = {
        "session": [1],
        "thrift": [2, "127.0.0.1", outputs["thrift"]["port"]],
        "connect": [3, outputs["connect"]["remote"]],
    }[method]
    profiles = ("--profiles-dir", tmp_path)
    answers = (1, *where, "starter", "")
    output = run(DBT, "init", "starter", *profiles, cwd=tmp_path, answers=answers, PYTHONPATH=str(site))
    assert "[1] lakeflow" in output
    for command, expected in (("debug", "All checks passed"), ("run", "PASS=2")):
        assert expected in run(DBT, command, *profiles, cwd=tmp_path / "starter", PYTHONPATH=str(site))


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_runs_the_tutorial_as_written(wheel, tmp_path, source):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    # As the README advises for a machine that reaches only a package index.
    offline = ("--only-binary", "dbt-core-experimental-parser")
    run("venv/bin/pip", "install", *offline, wheel if source == "wheel" else f"git+{ROOT.as_uri()}", cwd=tmp_path)
    folder = tmp_path / "project"

    def write(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

    def installed(program, *arguments):
        return run(tmp_path / "venv/bin" / program, *arguments, cwd=folder, DBT_USE_COLORS="false")

    try:
        follow_tutorial(write, installed)
    finally:
        installed("dbt-lakeflow", "server", "stop")
