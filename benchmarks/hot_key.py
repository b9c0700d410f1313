"""A join in which one key has nine rows in ten, written plainly and with `salt`.

python -m benchmarks.hot_key [--rows 20000000] [--rounds 3]
"""

import argparse

from benchmarks.costs import medians
from benchmarks.harness import require_equal, run_models, server, write_project

# The hint stands in for a second table that is too large to broadcast.
JOIN = """
select /*+ MERGE(c) */ c.segment, max(sha2(concat(o.id, c.name), 512)) as digest, count(*) as orders
from source.orders o join {customers} c on c.id = o.customer_id {more}
group by c.segment
"""
SALTED = {
    "customers": "(select *, {{ salts(8) }} as salt from source.customers)",
    "more": "and c.salt = {{ salt('o.id', 8) }}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with server({"spark.sql.shuffle.partitions": "16"}) as (spark, output):
        spark.execute("CREATE SCHEMA source")
        for name, query in {
            "orders": f"SELECT id, if(id % 10 > 0, 0, id % 99991) AS customer_id FROM range({arguments.rows})",
            "customers": "SELECT id, string(id) AS name, id % 5 AS segment FROM range(100000)",
        }.items():
            spark.execute(f"CREATE TABLE source.{name} USING delta AS {query}")
        models = {"plain": JOIN.format(customers="source.customers", more=""), "salted": JOIN.format(**SALTED)}
        write_project("joins", output, {"+materialized": "table"}, models)
        # A plain run would leave the tables alone, as their input is unchanged.
        costs = medians([run_models("joins", flags=["--full-refresh"]) for _ in range(1 + arguments.rounds)][1:])
        require_equal(spark, "joins.plain", "joins.salted")
    plain, salted = costs["plain"].seconds, costs["salted"].seconds
    print(f"\n| Plain | Salted | Ratio |\n|---|---|---|\n| {plain:.1f} s | {salted:.1f} s | {salted / plain:.2f} |")


if __name__ == "__main__":
    main()
