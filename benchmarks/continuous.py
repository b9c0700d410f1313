"""How soon `watch` brings a new file to a view two models on, against one warm update by Spark Declarative Pipelines.

python -m benchmarks.continuous [--rounds 5] [--idle-rounds 500]
"""

import argparse
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.harness import WORK, require_equal, server
from benchmarks.pipeline import ON_DELTA, land, write_models, write_peer
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport
from scripts.thrift_server import free_port

WARM_UP = 4
INTERVAL = 1
WATCH = [Path(sys.executable).with_name("dbt-lakeflow"), "watch"]


def timed(folder: str, rounds: int, update: Callable[[], None]) -> list[float]:
    seconds, random = [], Random(0)
    for number in range(1, WARM_UP + rounds + 1):
        # A file comes at any point of a round.
        time.sleep(3 + random.random() * INTERVAL)
        land(folder, number)
        started = time.perf_counter()
        update()
        seconds.append(time.perf_counter() - started)
        print(f"{folder} {number}: {seconds[-1]:.1f} s", flush=True)
    return seconds[WARM_UP:]


def declarative_pipeline(port: int, rounds: int) -> list[float]:
    os.environ["SPARK_REMOTE"] = f"sc://127.0.0.1:{port}"
    from pyspark.pipelines.cli import run

    spec = write_peer("peer", "theirs")

    def update() -> None:
        with redirect_stdout(io.StringIO()):
            run(spec, [], False, [], False)

    land("theirs", 0)
    update()
    return timed("theirs", rounds, update)


def watched(rounds: int) -> list[float]:
    land("ours", 0)
    command = [*WATCH, "--interval", str(INTERVAL)]
    with subprocess.Popen(command, cwd=WORK / "ours_project", stdout=subprocess.PIPE, text=True) as watch:

        def wait_for(text: str) -> None:
            line = next((line for line in watch.stdout or () if text in line or "failed" in line), "")
            if text not in line:
                sys.exit(f"watch ended or failed. {line}")

        try:
            wait_for("totals: full")
            return timed("ours", rounds, lambda: wait_for("totals: incremental"))
        finally:
            watch.terminate()


def idle_memory(spark: ThriftTransport, rounds: int) -> list[float]:
    """In megabytes, each second."""

    def versions() -> list[object]:
        return [
            spark.execute(f"DESCRIBE HISTORY ours_project.{name} LIMIT 1").rows[0][0]
            for name in ("raw", "clean", "totals")
        ]

    before, sizes = versions(), []
    with subprocess.Popen([*WATCH, "--interval", "0", "--rounds", str(rounds)], cwd=WORK / "ours_project") as watch:
        while watch.poll() is None:
            size = subprocess.run(["ps", "-o", "rss=", "-p", str(watch.pid)], capture_output=True, text=True).stdout
            sizes.append(int(size or 0) / 1024)
            time.sleep(1)
    if watch.returncode or versions() != before:
        sys.exit("The idle watch failed, or made a commit.")
    return sizes[:-2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--idle-rounds", type=int, default=500)
    arguments, port = parser.parse_args(), free_port()
    connect = {"spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin"}
    connect |= {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": str(port)}
    with server(connect | ON_DELTA) as (spark, output):
        spark.execute("CREATE SCHEMA peer")
        write_models("ours_project", output, "ours")
        theirs = median(declarative_pipeline(port, arguments.rounds))
        # This fails unless the peer wrote Delta too.
        spark.execute("DESCRIBE HISTORY peer.totals")
        ours = median(watched(arguments.rounds))
        require_equal(spark, "ours_project.totals", "peer.totals")
        print("\n| watch | Declarative Pipelines | Ratio |\n|---|---|---|")
        print(f"| {ours:.1f} s | {theirs:.1f} s | {ours / theirs:.2f} |")
        sizes = idle_memory(spark, arguments.idle_rounds)
    early, late = sizes[len(sizes) // 10], sizes[-1]
    print(f"\n{arguments.idle_rounds} idle rounds took {len(sizes)} s.")
    print(f"Memory: {early:.0f} MB a tenth in, {late:.0f} MB at the end.")


if __name__ == "__main__":
    main()
