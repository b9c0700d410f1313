"""Four views of TPC-H, refreshed after 0.1% was appended: against a rebuild, and against what users write by hand.

python -m benchmarks.refresh_against_rebuild [--scale 1] [--rounds 3] [--first-builds 3] [--plain-server]
"""

import argparse
from collections.abc import Mapping
from statistics import geometric_mean

from benchmarks.costs import COLUMNS, Cost, Meter, medians, peak_megabytes
from benchmarks.harness import COMMAND, TABLE, VIEW, require_equal, run_models, server, spark_peer, write_project
from benchmarks.tpch import VIEWS, Tpch
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport

# A new JVM takes this long to compile the code that plans Delta's statements. The rebuilds' code is warm by then.
WARM_UP_ROUNDS = 5
SHARE_APPENDED = 0.001
# The keys and the sums of each aggregate. By hand, Q1's averages are left out.
TOTALS = {
    "grouped_aggregate": (
        ["l_returnflag", "l_linestatus"],
        ["sum_qty", "sum_base_price", "sum_disc_price", "sum_charge", "count_order"],
    ),
    "joined_aggregate": (["c_nationkey", "o_orderdate"], ["items", "revenue"]),
}
APPENDED = [name for name in VIEWS if name not in TOTALS]


def kept_by_hand(name: str) -> str:
    return ", ".join(column for part in TOTALS.get(name, [["*"]]) for column in part)


def refresh_by_hand(spark: ThriftTransport, name: str, last_key: int) -> Cost:
    """The floor: one statement that knows which rows are new, and that nothing else has changed."""
    new = VIEWS[name].replace("tpch.lineitem", f"(select * from tpch.lineitem where l_orderkey > {last_key})")
    meter = Meter(statements=1)
    if name in TOTALS:
        keys, sums = TOTALS[name]
        both = f"select * from by_hand.{name} union all select {kept_by_hand(name)} from ({new})"
        totals = ", ".join([*keys, *(f"sum({column})" for column in sums)])
        spark.execute(f"insert overwrite by_hand.{name} select {totals} from ({both}) group by all")
    else:
        spark.execute(f"insert into by_hand.{name} {new}")
    return meter.read()


def write_projects(output: dict[str, object]) -> None:
    write_project("refreshed", output, VIEW, VIEWS)
    write_project("rebuilt", spark_peer(output), TABLE, VIEWS)
    newer = "{% if is_incremental() %} where l_orderkey > (select max(l_orderkey) from {{ this }}) {% endif %}"
    config = {**TABLE, "+materialized": "incremental", "+incremental_strategy": "append"}
    write_project("appended", spark_peer(output), config, {name: VIEWS[name] + newer for name in APPENDED})


def first_builds(spark: ThriftTransport, rounds: int) -> dict[str, dict[str, Cost]]:
    costs: dict[str, list[dict[str, Cost]]] = {"refreshed": [], "rebuilt": []}
    for number in range(rounds):
        for schema in sorted(costs, reverse=number % 2 == 1):
            for name in (schema, f"{schema}__lakeflow"):
                spark.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE")
            costs[schema].append(run_models(schema))
    return {schema: medians(each) for schema, each in costs.items()}


def refreshes(tpch: Tpch, rounds: int) -> dict[str, dict[str, Cost]]:
    spark = tpch.spark
    for schema in ("by_hand", "appended"):
        spark.execute(f"CREATE SCHEMA {schema}")
    for schema, name in (*(("by_hand", name) for name in VIEWS), *(("appended", name) for name in APPENDED)):
        rows = f"SELECT {kept_by_hand(name)} FROM rebuilt.{name}"
        start = f"USING delta AS {rows}" if name in TOTALS else f"SHALLOW CLONE refreshed.{name}"
        spark.execute(f"CREATE TABLE {schema}.{name} {start}")
    costs: dict[str, list[dict[str, Cost]]] = {"refreshed": [], "rebuilt": [], "appended": [], "by_hand": []}
    for number in range(-WARM_UP_ROUNDS, rounds):
        last_key = tpch.last
        tpch.append(SHARE_APPENDED)
        # The refresh goes first, so it is the one that pays for Delta's new snapshots of the sources.
        costs["refreshed"].append(run_models("refreshed", refresh="incremental"))
        costs["by_hand"].append({name: refresh_by_hand(spark, name, last_key) for name in VIEWS})
        for schema in ("appended", "rebuilt") if number >= 0 else ():
            costs[schema].append(run_models(schema))
    for name in VIEWS:
        require_equal(spark, f"refreshed.{name}", f"rebuilt.{name}")
        require_equal(spark, f"by_hand.{name}", f"(SELECT {kept_by_hand(name)} FROM rebuilt.{name})")
    for name in APPENDED:
        require_equal(spark, f"appended.{name}", f"rebuilt.{name}")
    return {schema: medians(each[-rounds:]) for schema, each in costs.items()}


def report(costs: Mapping[str, Mapping[str, Cost]]) -> None:
    print(f"\n| View | Way | {COLUMNS} | Time ÷ that of the rebuild |\n{'|---' * 7}|")
    for name in (*VIEWS, COMMAND):
        for way in (way for way in costs if name in costs[way]):
            ratio = costs[way][name].seconds / costs["rebuilt"][name].seconds
            print(f"| {name} | {way} | {costs[way][name]} | {ratio:.2f} |")
    mean = geometric_mean(costs["rebuilt"][name].seconds / costs["refreshed"][name].seconds for name in VIEWS)
    print(f"\nGeometric mean of the four: {mean:.2f}. The client's peak: {peak_megabytes():.0f} MB.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--first-builds", type=int, default=3)
    parser.add_argument("--plain-server", action="store_true")
    arguments = parser.parse_args()
    with server(is_plain=arguments.plain_server) as (spark, output):
        tpch = Tpch.load(spark, arguments.scale)
        write_projects(output)
        report(first_builds(spark, arguments.first_builds))
        report(refreshes(tpch, arguments.rounds))


if __name__ == "__main__":
    main()
