"""The code of a Python model, and what can be told of it without running it."""

import ast
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from dbt.adapters.lakeflow.sql.tokens import fingerprint

_DBTS_PART = "# This part is user provided model code"
# Calls by which a function's result can change while its refs and sources do not.
_VOLATILE_CALLS = frozenset(
    """now utcnow today time time_ns current_date curdate current_timestamp localtimestamp current_user
    rand randn random randint randstr uniform shuffle sample uuid uuid1 uuid4 default_rng
    open getenv urlopen read_text read_bytes table sql read_files read_kafka""".split()  # noqa: SIM905
)
_VOLATILE_ATTRIBUTES = ("read", "environ")
_VOLATILE_MODULES = ("random", "secrets", "requests", "httpx", "urllib", "http", "socket", "subprocess", "boto3")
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

    @property
    def hash(self) -> str:
        """It leaves out comments and layout."""
        return fingerprint(ast.unparse(self._tree))

    @property
    def hash_with_imports(self) -> str:
        """It also changes with the modules that the code imports, however indirectly, unless they are installed."""
        return fingerprint(list(map(ast.unparse, self._trees)))

    @property
    def volatile_part(self) -> str | None:
        """Name what may give another result from the same refs and sources. It goes by names, and errs towards that."""
        return next(filter(None, map(_volatile_part, self._trees)), None)

    def is_users(self, line: int | None) -> bool:
        """Whether a line is one of the user's, and not of what dbt has added."""
        return line is not None and line <= self.text.partition(_DBTS_PART)[0].count("\n")

    @property
    def _tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def _trees(self) -> list[ast.Module]:
        """Its own, and those of the user's modules that it reaches."""
        trees, seen = [self._tree], set[str]()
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
        if called in _VOLATILE_CALLS or called.startswith("read_") or is_bare_clock:
            return called
        if isinstance(node, ast.Attribute) and node.attr in _VOLATILE_ATTRIBUTES:
            return node.attr
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        if is_text and (found := _VOLATILE_SQL.search(str(getattr(node, "value", "")))):
            return found[1].lower()
    return min(_imports(tree).intersection(_VOLATILE_MODULES), default=None)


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
