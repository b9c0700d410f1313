"""apply_changes against a hand-written MERGE, dbt-spark's snapshot, and itself with ten times the history, in one run.

python -m benchmarks.applied_changes [--keys 5000000] [--rounds 3]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.harness import WORK, require_equal, run, server, spark_peer, write_project
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport

WARM_UP_ROUNDS = 3
ONE_IN = 1000
HISTORY = 10
COLUMNS = "id, name, city, balance, updated_at"
FEATURES = "delta.enableChangeDataFeed = true, delta.enableDeletionVectors = true"
SNAPSHOT = """{% snapshot snapshotted %}
{{ config(unique_key='id', strategy='timestamp', updated_at='updated_at', file_format='delta') }}
select * from cdc.merged
{% endsnapshot %}"""
MODELS = {"scd1_short": (1, "short"), "scd2_short": (2, "short"), "scd2_long": (2, "long")}
COMPARISONS = [
    ("SCD 1", "scd1_short", "A hand-written MERGE", "merged"),
    ("SCD 1", "scd1_short", "The same, with deletion vectors and a change feed", "merged_alike"),
    ("SCD 2", "scd2_short", "dbt-spark's snapshot", "snapshotted"),
    ("SCD 2, ten versions a key", "scd2_long", "One version a key", "scd2_short"),
]


def events(ids: str, day: int) -> str:
    return f"""SELECT id, concat('customer ', id) AS name, concat('city ', pmod(hash(id, {day}), 1000)) AS city,
        CAST(pmod(hash({day}, id), 1000000) / 100 AS decimal(12, 2)) AS balance,
        timestamp '2024-01-01' + make_interval(0, 0, 0, {day}, 0, 0, pmod(id, 86400)) AS updated_at FROM {ids}"""


def load(spark: ThriftTransport, output: dict[str, object], keys: int) -> None:
    spark.execute("CREATE SCHEMA cdc")
    for table, features in (("short", FEATURES), ("long", FEATURES), ("merged", ""), ("merged_alike", FEATURES)):
        properties = features and f"TBLPROPERTIES ({features})"
        spark.execute(f"CREATE TABLE cdc.{table} USING delta {properties} AS {events(f'range({keys})', HISTORY)}")
    for day in range(1, HISTORY):
        spark.execute(f"INSERT INTO cdc.long {events(f'range({keys})', day)}")
    models = {
        name: f"{{{{ config(stored_as_scd_type={type_}) }}}} select * from stream(cdc.{feed})"
        for name, (type_, feed) in MODELS.items()
    }
    write_project(
        "cdc", output, {"+materialized": "apply_changes", "+keys": "id", "+sequence_by": "updated_at"}, models
    )
    write_project("peer", spark_peer(output), {}, {})
    (WORK / "peer" / "snapshots").mkdir()
    (WORK / "peer" / "snapshots" / "snapshotted.sql").write_text(SNAPSHOT)
    for name in models:
        print(f"first build of {name}: {run('cdc', name):.0f} s", flush=True)
    run("peer", "snapshotted", "snapshot")


def change(spark: ThriftTransport, keys: int, number: int) -> None:
    """Nine in ten changes are to keys from all over the table, and the rest add keys."""
    count = keys // ONE_IN
    updated = f"SELECT id * {keys // (count * 9 // 10)} + {number} AS id FROM range({count * 9 // 10})"
    added = f"SELECT id + {keys + number * count} FROM range({count // 10})"
    batch = events(f"({updated} UNION ALL {added})", HISTORY + 1 + number)
    spark.execute(f"CREATE TABLE cdc.batch_{number} USING delta AS SELECT /*+ COALESCE(1) */ * FROM ({batch})")
    for feed in ("short", "long"):
        spark.execute(f"INSERT INTO cdc.{feed} SELECT * FROM cdc.batch_{number}")


def merge(spark: ThriftTransport, table: str, number: int) -> float:
    started = time.perf_counter()
    spark.execute(
        f"MERGE INTO cdc.{table} AS target USING cdc.batch_{number} AS source ON target.id = source.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    return time.perf_counter() - started


def one_round(spark: ThriftTransport, keys: int, number: int) -> dict[str, float]:
    def apply(name: str) -> float:
        return run("cdc", name, refresh="incremental", reason="new events")

    change(spark, keys, number)
    sides: dict[str, Callable[[], float]] = {
        **{name: partial(apply, name) for name in MODELS},
        **{name: partial(merge, spark, name, number) for name in ("merged", "merged_alike")},
        "snapshotted": lambda: run("peer", "snapshotted", "snapshot"),
    }
    timings = {name: side() for name, side in sides.items()}
    print(f"round {number}:", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in timings.items()), flush=True)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with server() as (spark, output):
        load(spark, output, arguments.keys)
        rounds = [one_round(spark, arguments.keys, number) for number in range(WARM_UP_ROUNDS + arguments.rounds)]
        open_versions = f"(SELECT {COLUMNS} FROM cdc.scd2_long WHERE __END_AT IS NULL)"
        for ours in ("cdc.scd1_short", open_versions):
            require_equal(spark, ours, "cdc.merged")
        require_equal(
            spark, "cdc.scd2_short", f"(SELECT {COLUMNS}, dbt_valid_from, dbt_valid_to FROM peer.snapshotted)"
        )
    print("\n| apply_changes | Time | Against | Time | Ratio |\n|---|---|---|---|---|")
    for label, ours, peer_label, peer in COMPARISONS:
        own, other = (median(timings[name] for timings in rounds[WARM_UP_ROUNDS:]) for name in (ours, peer))
        print(f"| {label} | {own:.1f} s | {peer_label} | {other:.1f} s | {own / other:.2f} |")


if __name__ == "__main__":
    main()
