"""What the package imports."""

import ast
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import ROOT

SOURCE = ROOT / "dbt/adapters/lakeflow"


def imported_packages():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_imported_package_is_a_declared_dependency():
    declared = {canonicalize_name(Requirement(each).name) for each in requires("dbt-lakeflow") if "'dev'" not in each}
    owners = packages_distributions()
    packages = set(imported_packages()) - sys.stdlib_module_names
    assert {name for name in packages if declared.isdisjoint(map(canonicalize_name, owners[name]))} == set()


def test_every_package_says_what_it_is_for():
    assert [path for path in SOURCE.rglob("__init__.py") if not ast.get_docstring(ast.parse(path.read_text()))] == []


def test_the_help_of_the_command_loads_no_pyspark():
    program = """
import sys
from dbt.adapters.lakeflow.cli.main import main
main(["--help"], standalone_mode=False)
sys.exit("pyspark" in sys.modules)
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (finished.returncode, "explain" in finished.stdout) == (0, True), finished.stderr
