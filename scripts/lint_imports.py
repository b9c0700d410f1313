"""Run import-linter on the adapter.

It only takes a package whose parents are namespace packages. Ours are, but dbt's own wheels give them an __init__.py.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from importlinter.cli import lint_imports

for name in ("dbt", "dbt.adapters"):
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = [name.replace(".", "/")]
    sys.modules[name] = module_from_spec(spec)
sys.exit(lint_imports(no_logo=True))
