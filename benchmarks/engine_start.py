"""A small pipeline, from the command's start to its exit: cold, warm, and cold in Spark Declarative Pipelines.

python -m benchmarks.engine_start [--rounds 3]
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.harness import WORK
from benchmarks.pipeline import ON_DELTA, land, write_models, write_peer
from dbt.adapters.lakeflow.spark.local.jars import delta_jars, spark_submit
from dbt.adapters.lakeflow.spark.local.warehouse import EngineConfig, spark_settings

WARM_UP = 2
# What dbt says of each model in each kind of run.
RUNS = {"One new file": "OK incremental", "Idle": "OK no_op"}


def command(folder: str, program: str, *arguments: str, **environment: str) -> str:
    called = [Path(sys.executable).with_name(program), *arguments]
    finished = subprocess.run(called, cwd=WORK / folder, capture_output=True, text=True, env=os.environ | environment)
    if finished.returncode:
        sys.exit(finished.stdout + finished.stderr)
    return finished.stdout


def dbt_run(project: str, expected: str) -> None:
    if command(project, "dbt", "run").count(expected) != 3:
        sys.exit(f"Expected three models with {expected}.")


def peer_run(_: str) -> None:
    """With the settings of our own engine."""
    config = EngineConfig(WORK / "peer", {**ON_DELTA, "spark.connect.grpc.binding.address": "127.0.0.1"})
    settings = spark_settings(config, delta_jars(None, None, print))
    # Its launcher makes a Spark Connect server, and refuses a master.
    del settings["spark.master"]
    # Of many --conf options, it passes only a few on to the server.
    (WORK / "peer/spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    spark = {"SPARK_HOME": str(spark_submit().parents[1]), "SPARK_CONF_DIR": str(WORK / "peer")}
    command("peer", "spark-pipelines", "run", **spark, PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")


def timed(name: str, run: Callable[[str], None], numbers: range) -> dict[str, float]:
    seconds: dict[str, list[float]] = {kind: [] for kind in RUNS}
    for number in numbers:
        land(f"{name}_files", number)
        for kind, expected in RUNS.items():
            started = time.perf_counter()
            run(expected)
            seconds[kind].append(time.perf_counter() - started)
            print(f"{name}, {kind.lower()}: {seconds[kind][-1]:.1f} s", flush=True)
    return {kind: median(each) for kind, each in seconds.items()}


def totals(folder: str) -> list[tuple[object, ...]]:
    """Read without an engine: the files that the table's log has added and not removed."""
    (log,) = (WORK / folder).rglob("tables/**/totals/_delta_log")
    actions = f"read_json('{log}/*.json', columns = {{add: 'struct(path text)', remove: 'struct(path text)'}})"
    live = duckdb.sql(f"select a.add.path from {actions} a except select a.remove.path from {actions} a").fetchall()
    return sorted(duckdb.read_parquet([f"{log.parent}/{path}" for (path,) in live if path]).fetchall())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    numbers = range(WARM_UP + 1, WARM_UP + 1 + parser.parse_args().rounds)
    os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
    shutil.rmtree(WORK, ignore_errors=True)
    # As pip does for an installed adapter.
    compileall.compile_dir("dbt", quiet=1)
    write_peer("default", "peer_files")
    for mode in ("production", "development"):
        write_models(mode, {"type": "lakeflow", "mode": mode}, f"{mode}_files")
    for number in range(numbers.start):
        land("peer_files", number)
        land("production_files", number)

    peer_run("")
    peer = timed("peer", peer_run, numbers)
    # A first engine leaves a job behind that archives its classes.
    dbt_run("production", "OK full")
    while subprocess.run(["pgrep", "-f", "Xshare:dump"], capture_output=True).stdout:
        time.sleep(1)
    cold = timed("production", partial(dbt_run, "production"), numbers)
    try:
        land("development_files", 0)
        dbt_run("development", "OK full")
        timed("development", partial(dbt_run, "development"), range(1, numbers.start))
        warm = timed("development", partial(dbt_run, "development"), numbers)
    finally:
        command("development", "dbt-lakeflow", "server", "stop")
    if not totals("peer") == totals("production") == totals("development"):
        sys.exit("The totals differ.")
    print(f"\n| Run | Declarative Pipelines | Cold | Ratio | Warm | Ratio | Warm to cold |\n{'|---' * 7}|")
    for kind in RUNS:
        ours = " | ".join(f"{each[kind]:.1f} s | {each[kind] / peer[kind]:.2f}" for each in (cold, warm))
        print(f"| {kind} | {peer[kind]:.1f} s | {ours} | {warm[kind] / cold[kind]:.2f} |")


if __name__ == "__main__":
    main()
