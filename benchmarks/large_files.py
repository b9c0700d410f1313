"""copy_into against a plain `insert ... select` of the same CSV files, both given the schema, in one run.

python -m benchmarks.large_files [--scale 1.31] [--rounds 3]
"""

import argparse
import time
from statistics import median

from benchmarks.harness import WORK, generate_tpch, require_equal, run, server, write_project
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport

FILES = 8
FOLDER = WORK / "tpch" / "lineitem"
SCHEMA = (
    "l_orderkey bigint, l_partkey bigint, l_suppkey bigint, l_linenumber int, l_quantity decimal(15,2), "
    "l_extendedprice decimal(15,2), l_discount decimal(15,2), l_tax decimal(15,2), l_returnflag string, "
    "l_linestatus string, l_shipdate date, l_commitdate date, l_receiptdate date, l_shipinstruct string, "
    "l_shipmode string, l_comment string"
)


def empty_tables(spark: ThriftTransport) -> None:
    for name in ("copied", "inserted"):
        spark.execute(f"DROP TABLE IF EXISTS large.{name}")
        spark.execute(f"CREATE TABLE large.{name} ({SCHEMA}) USING delta")


def plain_insert(spark: ThriftTransport) -> float:
    started = time.perf_counter()
    spark.execute(f"CREATE OR REPLACE TEMPORARY VIEW files ({SCHEMA}) USING csv OPTIONS (path '{FOLDER}', header true)")
    spark.execute("INSERT INTO large.inserted SELECT * FROM files")
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.31)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with server() as (spark, output):
        generate_tpch("csv", arguments.scale, ("lineitem",), "--parts", str(FILES))
        model = f"select * from read_files('{FOLDER}', format => 'csv', schema => '{SCHEMA}')"
        write_project("large", output, {"+materialized": "copy_into"}, {"copied": model})
        spark.execute("CREATE SCHEMA large")
        pairs = []
        for number in range(arguments.rounds + 1):
            empty_tables(spark)
            pairs.append((run("large", "copied", files_loaded=FILES), plain_insert(spark)))
            print(f"round {number}: {pairs[-1][0]:.1f} s against {pairs[-1][1]:.1f} s", flush=True)
        require_equal(spark, "large.copied", "large.inserted")
    # The first round warms the JVM up.
    ours, plain = (median(side) for side in zip(*pairs[1:], strict=True))
    size = sum(file.stat().st_size for file in FOLDER.iterdir()) / 1e9
    print("\n| CSV | copy_into | Plain insert | Ratio |\n|---|---|---|---|")
    print(f"| {size:.2f} GB | {ours:.1f} s | {plain:.1f} s | {ours / plain:.2f} |")


if __name__ == "__main__":
    main()
