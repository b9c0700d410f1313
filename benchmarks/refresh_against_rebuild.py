"""An incremental refresh against dbt-spark's `table` rebuild, on TPC-H, on one Thrift server, in one run.

python -m benchmarks.refresh_against_rebuild [--scale 1] [--rounds 5]
"""

import argparse
from statistics import median

from benchmarks.harness import WORK, Timing, generate_tpch, require_equal, run, server, write_project
from dbt.adapters.lakeflow.transport.thrift import ThriftTransport

# A new JVM takes this long to compile the code that plans Delta's statements.
WARM_UP_ROUNDS = 5
SHARE_APPENDED = 0.001
VIEWS = {
    # TPC-H's first query.
    "grouped_aggregate": """
        select l_returnflag, l_linestatus, sum(l_quantity) as sum_qty, sum(l_extendedprice) as sum_base_price,
               sum(l_extendedprice * (1 - l_discount)) as sum_disc_price,
               sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as sum_charge,
               avg(l_quantity) as avg_qty, avg(l_extendedprice) as avg_price, avg(l_discount) as avg_disc,
               count(*) as count_order
        from tpch.lineitem
        where l_shipdate <= date '1998-09-02'
        group by l_returnflag, l_linestatus""",
    "wide_join": """
        select l.*, o_orderdate, o_orderstatus, o_orderpriority, o_totalprice, c_name, c_mktsegment, c_nationkey
        from tpch.lineitem l
        join tpch.orders on o_orderkey = l_orderkey
        join tpch.customer on c_custkey = o_custkey""",
}


def append(spark: ThriftTransport, low: int, high: int) -> None:
    for table, key in (("orders", "o_orderkey"), ("lineitem", "l_orderkey")):
        rows = f"SELECT * FROM parquet.`{WORK}/tpch/{table}.parquet` WHERE {key} > {low} AND {key} <= {high}"
        spark.execute(f"INSERT INTO tpch.{table} {rows}")


def load(spark: ThriftTransport, scale: float, rounds: int) -> list[int]:
    """Loads all but the newest orders, and returns the order keys that divide those into batches."""
    tables = ("customer", "orders", "lineitem")
    generate_tpch("parquet", scale, tables)
    spark.execute("CREATE SCHEMA tpch")
    for table in tables:
        spark.execute(
            f"CREATE TABLE tpch.{table} USING delta TBLPROPERTIES (delta.enableChangeDataFeed = true) "
            f"AS SELECT * FROM parquet.`{WORK}/tpch/{table}.parquet` WHERE {table == 'customer'}"
        )
    ((last,),) = spark.execute(f"SELECT max(o_orderkey) FROM parquet.`{WORK}/tpch/orders.parquet`").rows
    bounds = [round(last * (1 - SHARE_APPENDED * left)) for left in range(rounds, -1, -1)]
    append(spark, 0, bounds[0])
    return bounds


def measure(spark: ThriftTransport, bounds: list[int]) -> dict[str, list[tuple[Timing, Timing]]]:
    for view in VIEWS:
        run("refreshed", view, refresh="full")
    timings: dict[str, list[tuple[Timing, Timing]]] = {view: [] for view in VIEWS}
    for number in range(1, len(bounds)):
        append(spark, bounds[number - 1], bounds[number])
        for view in VIEWS:
            # The refresh goes first, so it is the one that pays for Delta's new snapshots of the sources.
            pair = run("refreshed", view, refresh="incremental"), run("rebuilt", view)
            print(f"round {number}, {view}: {pair[0].model:.2f} s against {pair[1].model:.2f} s", flush=True)
            timings[view].append(pair)
    for view in VIEWS:
        require_equal(spark, f"refreshed.{view}", f"rebuilt.{view}")
    return {view: pairs[WARM_UP_ROUNDS:] for view, pairs in timings.items()}


def report(timings: dict[str, list[tuple[Timing, Timing]]]) -> None:
    print("\n| View | Timed | Refresh | Rebuild | Ratio |\n|---|---|---|---|---|")
    for view, pairs in timings.items():
        for part in ("model", "command"):
            refresh, rebuild = (median(getattr(pair[side], part) for pair in pairs) for side in (0, 1))
            print(f"| {view} | {part} | {refresh:.1f} s | {rebuild:.1f} s | {rebuild / refresh:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with server() as (spark, output):
        write_project("refreshed", output, {"+materialized": "materialized_view"}, VIEWS)
        # dbt-spark's default would add up to five seconds of sleep to each rebuild.
        peer = {**output, "type": "spark", "poll_interval": 0}
        write_project("rebuilt", peer, {"+materialized": "table", "+file_format": "delta"}, VIEWS)
        report(measure(spark, load(spark, arguments.scale, WARM_UP_ROUNDS + arguments.rounds)))


if __name__ == "__main__":
    main()
