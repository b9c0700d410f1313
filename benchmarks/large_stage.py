"""A view with a group for each order, refreshed after a change of a fixed size, at two scales on one server.

python -m benchmarks.large_stage [--rounds 3]
"""

import argparse
from collections import defaultdict
from statistics import median

from benchmarks.harness import VIEW, WORK, generate_tpch, require_equal, run, server, write_project
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport

SCALES = (1, 5)
WARM_UP_ROUNDS = 3
# TPC-H uses a quarter of its order keys, so these are 1,500 orders: 0.1% of scale 1.
KEYS = 6000
COLUMNS = "l_orderkey, l_quantity, l_extendedprice"
TOTALS = "select l_orderkey, count(*) as items, sum(l_extendedprice) as total from scale_{}.lineitem group by 1"
NEW, AMENDED = "1,500 new orders", "The latest 1,500 orders are repriced"


def change(spark: ThriftTransport, kind: str, scale: int, number: int) -> None:
    table, before = f"scale_{scale}.lineitem", 6_000_000 * scale + number * KEYS
    if kind == NEW:
        first_orders = f"FROM {table} WHERE l_orderkey <= {KEYS}"
        spark.execute(f"INSERT INTO {table} SELECT l_orderkey + {before}, * EXCEPT (l_orderkey) {first_orders}")
    else:
        spark.execute(f"UPDATE {table} SET l_extendedprice = l_extendedprice + 1 WHERE l_orderkey > {before}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, seconds = parser.parse_args().rounds, defaultdict(list)
    with server() as (spark, output):
        for scale in SCALES:
            generate_tpch("parquet", scale, ("lineitem",))
            generated = (WORK / "tpch/lineitem.parquet").rename(WORK / f"tpch/scale_{scale}.parquet")
            spark.execute(f"CREATE SCHEMA scale_{scale}")
            spark.execute(
                f"CREATE TABLE scale_{scale}.lineitem USING delta TBLPROPERTIES (delta.enableChangeDataFeed = true) "
                f"AS SELECT {COLUMNS} FROM parquet.`{generated}`"
            )
            write_project(f"view_{scale}", output, VIEW, {"per_order": TOTALS.format(scale)})
            run(f"view_{scale}", "per_order")
        for kind in (NEW, AMENDED):
            for number in range(WARM_UP_ROUNDS + rounds):
                for scale in sorted(SCALES, reverse=bool(number % 2)):
                    change(spark, kind, scale, number if kind == NEW else WARM_UP_ROUNDS + rounds - 1)
                    seconds[kind, scale].append(run(f"view_{scale}", "per_order", refresh="incremental"))
        for scale in SCALES:
            require_equal(spark, f"view_{scale}.per_order", f"({TOTALS.format(scale)})")
    print(f"\n| Change | Scale {SCALES[1]} | Scale {SCALES[0]} | Ratio |\n{'|---' * 4}|")
    for kind in (NEW, AMENDED):
        small, large = (median(seconds[kind, scale][WARM_UP_ROUNDS:]) for scale in SCALES)
        print(f"| {kind} | {large:.1f} s | {small:.1f} s | {large / small:.2f} |")


if __name__ == "__main__":
    main()
