"""Ten new files among many loaded ones, against a bare listing plus the same load into an empty ledger, in one run.

python -m benchmarks.many_files [--sizes 5000 50000] [--rounds 3]
"""

import argparse
import time
from statistics import median

from benchmarks.costs import peak_megabytes
from benchmarks.harness import WORK, run, server, write_project
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport

NEW_FILES = 10
WARM_UP_ROUNDS = 2


def land(folder: str, first: int, count: int) -> None:
    (WORK / folder).mkdir(exist_ok=True)
    for number in range(first, first + count):
        (WORK / folder / f"orders_{number:06}.csv").write_text(f"id,amount\n{number},{number % 97}\n")


def bare_listing(spark: ThriftTransport, folder: str) -> float:
    started = time.perf_counter()
    spark.execute(
        "SELECT count(path), sum(length), max(modificationTime) "
        f"FROM binaryFile.`{WORK / folder}` WITH (recursiveFileLookup = 'true')"
    )
    return time.perf_counter() - started


def measure(spark: ThriftTransport, size: int, rounds: int) -> str:
    crowded, timings = f"crowded_{size}", []
    land(crowded, 0, size)
    backlog = run("many", crowded, files_loaded=size)
    for number in range(rounds):
        fresh, first = f"fresh_{size}_{number}", size + number * NEW_FILES
        land(fresh, 0, 0)
        run("many", fresh, files_loaded=0)
        for folder in (crowded, fresh):
            land(folder, first, NEW_FILES)
        loads = [run("many", name, refresh="incremental", files_loaded=NEW_FILES) for name in (crowded, fresh)]
        timings.append((*loads, bare_listing(spark, crowded)))
        print(f"{size:,} files, round {number}:", *(f"{seconds:.1f} s" for seconds in timings[-1]), flush=True)
    ours, alone, listing = (median(side) for side in zip(*timings[WARM_UP_ROUNDS:], strict=True))
    cells = " | ".join(f"{seconds:.1f} s" for seconds in (backlog, ours, listing, alone))
    return f"| {size:,} | {cells} | {ours / (listing + alone):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rounds = WARM_UP_ROUNDS + arguments.rounds
    names = [f"crowded_{size}" for size in arguments.sizes]
    names += [f"fresh_{size}_{number}" for size in arguments.sizes for number in range(rounds)]
    sql = "select * from stream read_files('{}', format => 'csv', schema => 'id int, amount int')"
    with server() as (spark, output):
        write_project("many", output, {"+materialized": "streaming_table"}, {n: sql.format(WORK / n) for n in names})
        lines = [measure(spark, size, rounds) for size in arguments.sizes]
    print("\n| Loaded files | Their first load | 10 more | Bare listing | 10 into an empty ledger | Ratio |")
    print("|---|---|---|---|---|---|", *lines, sep="\n")
    print(f"\nThe client's peak memory: {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
