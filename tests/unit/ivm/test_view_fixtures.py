"""Each file in fixtures/views holds a query, and the statements that follow a change to all its tables.

The statements are run, and must give what the query gives. `RENEW_FIXTURES=1 pytest` writes them anew.
"""

import os
from random import Random

import pytest

from dbt.adapters.lakeflow.sql.formatting import indented
from tests.support.paths import FIXTURES
from tests.support.views.engines import DuckDB
from tests.support.views.maintenance import MaintainedView, Sources, check
from tests.support.views.random_queries import TABLES

CASES = sorted(FIXTURES.glob("views/*.sql"))
DIVIDER = "\n\n-- Its refresh:\n\n"


def readable(statement):
    return indented(statement.replace("__lakeflow_", "_").replace("`", "")) + ";\n"


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_change_sql_is_as_shown_and_right(path):
    query, _, shown = path.read_text().partition(DIVIDER)
    sql = "\n".join(line for line in query.splitlines() if not line.startswith("--"))
    engine, refreshes = DuckDB(), []
    for seed in range(8):
        sources = Sources(engine, Random(seed), [name for name in TABLES if name in sql])
        view = MaintainedView(engine, sql, sources.unchanged())
        view.refresh(sources.change(kinds=["mixed"]))
        check(view, sql, sources)
        refreshes.append(view.statements)
    # Where a stage comes out unchanged, the steps after it are left out.
    statements = "\n".join(map(readable, max(refreshes, key=lambda each: len("".join(each)))))
    if os.environ.get("RENEW_FIXTURES"):
        path.write_text(query.rstrip() + DIVIDER + statements)
    else:
        assert statements == shown
