"""The code of a Python model, and what can be told of it without running it."""

import ast
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distributions, packages_distributions
from importlib.util import find_spec
from pathlib import Path

from dbt.adapters.lakeflow.sql.tokens import fingerprint

_DBTS_PART = "# This part is user provided model code"
# Calls by which a function's result can change while its refs and sources do not.
_VOLATILE_CALLS = frozenset(
    """now utcnow today time time_ns current_date curdate current_timestamp localtimestamp current_user
    rand randn random randint randstr uniform shuffle sample uuid uuid1 uuid4 default_rng
    open getenv urlopen read_text read_bytes table sql load loadtxt genfromtxt fromfile""".split()  # noqa: SIM905
)
_VOLATILE_ATTRIBUTES = ("read", "environ")
# These only compute, apart from the calls above. Any other module may fetch data.
_PURE_MODULES = frozenset(
    """__future__ abc array base64 binascii bisect calendar cmath collections contextlib copy csv dataclasses datetime
    decimal difflib enum fractions functools hashlib heapq hmac html ipaddress itertools json logging math numbers
    operator re statistics string struct textwrap time types typing unicodedata uuid warnings zlib zoneinfo
    dateutil numpy pandas pyarrow pyspark pytz scipy sklearn""".split()  # noqa: SIM905
)
_VOLATILE_SQL = re.compile(
    r"\b(current_date|current_timestamp|localtimestamp|(?:now|curdate|randn?|uuid)(?=\s*\()|unix_timestamp(?=\(\))"
    r"|select(?=\s.*\sfrom\s)|(?:(?<=\A)|(?<='))(?:now|today|yesterday|tomorrow)(?=\Z|'))",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class PythonCode:
    # As dbt has compiled it, with the user's lines first.
    text: str
    file: str
    # The SQL for each of its refs and sources.
    relations: tuple[str, ...] = ()
    # The modules of which the user says that they fetch no data.
    pure_packages: tuple[str, ...] = ()

    @cached_property
    def hash(self) -> str:
        """It leaves out comments and layout."""
        return fingerprint(ast.unparse(ast.parse(self.text)))

    @property
    def hash_with_imports(self) -> str:
        """It also changes with the user's modules that the code reaches, and with the versions of packages."""
        return fingerprint(list(map(ast.unparse, self._trees)), _versions(self._foreign_modules))

    @property
    def volatile_part(self) -> str | None:
        """Name what may give another result from the same refs and sources. It goes by names, and errs towards that."""
        unknown = sorted(self._foreign_modules.difference(_PURE_MODULES, self.pure_packages))
        return next(filter(None, (*map(_volatile_part, self._trees), *unknown)), None)

    def is_users(self, line: int | None) -> bool:
        """Whether a line is one of the user's, and not of what dbt has added."""
        return line is not None and line <= self.text.partition(_DBTS_PART)[0].count("\n")

    @cached_property
    def _foreign_modules(self) -> set[str]:
        """Those that it reaches and are not the user's own."""
        return {name for name in set().union(*map(_imports, self._trees)) if not _own_files(name)}

    @cached_property
    def _trees(self) -> list[ast.Module]:
        """Its own, and those of the user's modules that it reaches."""
        trees, seen = [ast.parse(self.text)], set[str]()
        for tree in trees:
            for name in sorted(_imports(tree) - seen):
                seen.add(name)
                trees += [ast.parse(file.read_bytes()) for file in _own_files(name)]
        return trees


def _volatile_part(tree: ast.Module) -> str | None:
    nodes = list(ast.walk(tree))
    docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
    for node in nodes:
        called = _name(node.func) if isinstance(node, ast.Call) else ""
        is_bare_clock = isinstance(node, ast.Call) and called == "unix_timestamp" and not node.args
        if called in _VOLATILE_CALLS or called.startswith(("read_", "load_", "fetch_")) or is_bare_clock:
            return called
        if isinstance(node, ast.Attribute) and node.attr in _VOLATILE_ATTRIBUTES:
            return node.attr
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        if is_text and (found := _VOLATILE_SQL.search(str(getattr(node, "value", "")))):
            return found[1].lower()
    return None


def _versions(modules: set[str]) -> dict[str, str]:
    """Return those of the packages that have these modules. pyspark is left out, as it only describes the work."""
    installed = sorted(modules - {*sys.stdlib_module_names, "pyspark"})
    packages = packages_distributions() if installed else {}
    # Python 3.10 knows the modules of only some packages.
    names = [name for module in installed for name in packages.get(module, [module])]
    return {each.name: each.version for name in names for each in list(distributions(name=name))[:1]}


def _imports(tree: ast.Module) -> set[str]:
    nodes = list(ast.walk(tree))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in names}


def _name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _own_files(module: str) -> list[Path]:
    found = None if module in (*sys.stdlib_module_names, "pyspark") else find_spec(module)
    if found is None:
        return []
    places = [Path(place) for place in found.submodule_search_locations or [found.origin or ""]]
    own = [place for place in places if not {"site-packages", "dist-packages"} & set(place.parts)]
    files = (file for place in own for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place]))
    return [file for file in files if file.suffix == ".py"]
