"""The simulated project: each materialization, over two folders and two tables."""

from tests.simulation.world import WINDOW_SECONDS
from tests.support.project import expect, model, view

MODELS = ("orders", "history", "totals", "clicks", "minutes", "mirror", "visits")
COLUMNS = {
    "orders": "id, customer, lsn, op, amount, edition",
    "quarantine": "id, customer, lsn, op, amount, edition",
    "history": "customer, amount, __START_AT, __END_AT",
    "totals": "region, total, highest",
    "clicks": "id, unix_seconds(at)",
    "minutes": "unix_seconds(start), clicks",
    "mirror": "customer, region",
    "visits": "id",
}


def write_models(project, world, names, former_names):
    ref = {role: f"{{{{ ref('{name}') }}}}" for role, name in names.items()}
    renamed = {role: {"renamed_from": former_names[role]} if role in former_names else {} for role in MODELS}
    models = {
        "orders": model(
            "streaming_table",
            f"""
            select id, customer, lsn, op, amount, {world.edition} as edition
            from stream read_files('orders', format => 'csv',
                                   schema => 'id int, customer int, lsn int, op string, amount int')""",
            **renamed["orders"],
        ),
        "history": model(
            "apply_changes",
            f"select customer, lsn, op, amount from stream({ref['orders']})",
            keys="customer",
            sequence_by="lsn",
            stored_as_scd_type=2,
            apply_as_deletes="op = 'D'",
            except_column_list=["op", "lsn"],
            **renamed["history"],
        ),
        "totals": view(
            f"""
            select region, sum(amount) * {world.factor} as total, max(amount) as highest
            from {ref["orders"]} join $s.customers using (customer) group by region""",
            refresh_policy="incremental",
            **renamed["totals"],
        ),
        "clicks": model(
            "copy_into",
            """
            select id, timestamp_seconds(second) as at
            from read_files('clicks', format => 'csv', schema => 'id int, second int')""",
            **renamed["clicks"],
        ),
        "minutes": model(
            "streaming_table",
            f"""
            select window.start, count(*) as clicks
            from stream({ref["clicks"]}) watermark at delay of interval 0 seconds
            group by window(at, '{WINDOW_SECONDS} seconds')""",
            **renamed["minutes"],
        ),
        "mirror": model(
            "apply_changes",
            "select * from stream($s.customers) with (readChangeFeed = true)",
            keys="customer",
            column_list=["customer", "region"],
            sequence_by=["_commit_version", "_change_type in ('insert', 'update_postimage')"],
            apply_as_deletes="_change_type in ('delete', 'update_preimage')",
            **renamed["mirror"],
        ),
        "visits": model(
            "streaming_table", "select id from stream($s.events) with (skipChangeCommits = true)", **renamed["visits"]
        ),
    }
    for former in former_names.values():
        project.remove(f"models/{former}.sql")
    project.models(**{names[role]: sql for role, sql in models.items()})
    project.rules(**{names["orders"]: [expect("large_enough", f"amount >= {world.least_amount}", "quarantine")]})
