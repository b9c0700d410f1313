"""What a dry run lists, and what it lets its reads see."""

import pytest

from dbt.adapters.lakeflow.spark.dry_run import DryRun
from dbt.adapters.lakeflow.sql.names import TableName

OUTBOX = TableName.of("s", "outbox")


def test_a_write_comes_after_the_temporary_views_that_it_reads_each_once():
    views = {"view_a": "CREATE view_a", "view_b": "CREATE view_b AS view_a", "view_c": "CREATE view_c"}
    dry_run = DryRun()
    dry_run.hold_back("INSERT view_b", views)
    dry_run.hold_back("MERGE view_a", views)
    assert dry_run.statements == ["CREATE view_a", "CREATE view_b AS view_a", "INSERT view_b", "MERGE view_a"]


@pytest.mark.parametrize(
    ("start", "is_replaced"), [("SELECT * FROM", True), ("DESCRIBE QUERY TABLE", True), ("DESCRIBE HISTORY", False)]
)
def test_a_view_stands_in_for_a_tables_rows_and_not_for_its_metadata(start, is_replaced):
    sent = DryRun(stand_ins={OUTBOX: "view_a"}).with_stand_ins(f"{start} {OUTBOX.sql}")
    assert sent == f"{start} {'view_a' if is_replaced else OUTBOX.sql}"
