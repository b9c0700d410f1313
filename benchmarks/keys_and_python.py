"""What deduplication, `unique` and Python add to an append, and `status` against an idle run.

python -m benchmarks.keys_and_python [--rounds 7] [--part keys|status|python]
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import yaml
from dbt.cli.main import dbtRunner

from benchmarks.costs import medians
from benchmarks.harness import VIEW, WORK, require_equal, run_models, server, write_project
from benchmarks.idle_models import CHAIN, chains
from dbt.adapters.lakeflow.credentials import LakeflowCredentials

WARM_UP_ROUNDS = 4
ROWS, NEW_ROWS = 5_000_000, 5_000
STREAM = {"+materialized": "streaming_table"}
EVENTS = "SELECT id, id % 1000 AS customer, id % 97 AS amount, sha2(string(id), 256) AS note FROM range({}, {})"
CREATE = "CREATE TABLE feed.{} USING delta TBLPROPERTIES (delta.enableChangeDataFeed = true) AS {}"
TWINS = {
    "in_sql.sql": "select id, amount * 2 as amount, upper(note) as note from stream({{ source('feed', 'events') }}) "
    "where amount > 0",
    "in_python.py": """from pyspark.sql import functions as F
def model(dbt, session):
    dbt.config(materialized="streaming_table")
    events = dbt.stream(dbt.source("feed", "events")).where("amount > 0")
    return events.select("id", (events.amount * 2).alias("amount"), F.upper("note").alias("note"))
""",
}


def keys(rounds: int) -> None:
    """`repeating` has the same events, and sends 1% of each round's again."""
    rows = "select * from stream(feed.{})"
    deduplicated = "{{ config(deduplicate_by='id') }} "
    models = {
        "plain": rows.format("events"),
        "deduplicated": deduplicated + rows.format("events"),
        "with_repeats": deduplicated + rows.format("repeating"),
        "checked": rows.format("events"),
    }
    with server() as (spark, output):
        spark.execute("CREATE SCHEMA feed")
        for name in ("events", "repeating"):
            spark.execute(CREATE.format(name, EVENTS.format(0, ROWS)))
        write_project("keys", output, STREAM, models)
        column = {"name": "id", "data_tests": [{"unique": {"config": {"on_violation": "fail"}}}]}
        (WORK / "keys/models/schema.yml").write_text(
            yaml.safe_dump({"models": [{"name": "checked", "columns": [column]}]})
        )
        run_models("keys")
        results = []
        for number in range(WARM_UP_ROUNDS + rounds):
            first = ROWS + number * NEW_ROWS
            spark.execute(f"INSERT INTO feed.events {EVENTS.format(first, first + NEW_ROWS)}")
            spark.execute(f"INSERT INTO feed.repeating {EVENTS.format(first - NEW_ROWS // 100, first + NEW_ROWS)}")
            # Each in a run of its own, so that none gains from what another has learnt of the source.
            turns = sorted(models, reverse=bool(number % 2))
            results.append({name: run_models("keys", name, refresh="incremental")[name] for name in turns})
        for name in models:
            require_equal(spark, f"keys.{name}", "feed.events")
    costs = medians(results[WARM_UP_ROUNDS:])
    print(f"\n| Model | Time | Statements | Read | Written | Ratio |\n{'|---' * 6}|")
    for name in models:
        print(f"| {name} | {costs[name]} | {costs[name].seconds / costs['plain'].seconds:.2f} |")


def python(rounds: int) -> None:
    """On a local engine, as Thrift runs no Python."""
    shutil.rmtree(WORK, ignore_errors=True)
    output, folder = {"type": "lakeflow", "warehouse": str(WORK / "warehouse")}, WORK / "twins"
    write_project("twins", output, STREAM, {})
    for name, code in TWINS.items():
        (folder / "models" / name).write_text(code)
    (folder / "models/sources.yml").write_text(
        yaml.safe_dump({"sources": [{"name": "feed", "tables": [{"name": "events"}]}]})
    )
    spark = LakeflowCredentials.from_dict({**output, "schema": "twins"}).connect(folder, print)
    spark.execute("CREATE SCHEMA feed")
    spark.execute(CREATE.format("events", EVENTS.format(0, 1)))

    def seconds(name: str) -> float:
        outcome = dbtRunner().invoke(
            ["run", "-s", name, "--quiet", "--project-dir", str(folder), "--profiles-dir", str(folder)]
        )
        if not outcome.success or not outcome.result.results[0].adapter_response["rows_affected"]:
            sys.exit(f"{name} wrote nothing.")
        return outcome.result.results[0].execution_time

    print(f"\n| New rows | SQL | Python | Ratio |\n{'|---' * 4}|")
    for size in (NEW_ROWS, 1_000_000):
        times = []
        for number in range(WARM_UP_ROUNDS + rounds):
            spark.execute(f"INSERT INTO feed.events {EVENTS.format(number * size, (number + 1) * size)}")
            times.append({name: seconds(name) for name in sorted(("in_sql", "in_python"), reverse=bool(number % 2))})
        in_sql, in_python = (median(each[name] for each in times[WARM_UP_ROUNDS:]) for name in ("in_sql", "in_python"))
        print(f"| {size:,} | {in_sql:.2f} s | {in_python:.2f} s | {in_python / in_sql:.2f} |")
    require_equal(spark, "twins.in_sql", "twins.in_python")


def status(rounds: int) -> None:
    """From each command's start to its exit, with four threads."""
    models = 40
    with server() as (spark, output):
        spark.execute("CREATE SCHEMA sources")
        spark.execute("CREATE TABLE sources.names USING delta AS SELECT id, string(id) AS name FROM range(10)")
        for chain in range(models // len(CHAIN)):
            spark.execute(f"CREATE TABLE sources.rows_{chain} USING delta AS SELECT id, id AS amount FROM range(100)")
        write_project("idle", {**output, "threads": 4}, VIEW, chains(models))

        def seconds(program: str, *arguments: str) -> float:
            started = time.perf_counter()
            subprocess.run(
                [Path(sys.executable).with_name(program), *arguments],
                cwd=WORK / "idle",
                check=True,
                capture_output=True,
            )
            return time.perf_counter() - started

        times = [(seconds("dbt", "run"), seconds("dbt-lakeflow", "status")) for _ in range(2 + rounds)][2:]
    run, asked = map(median, zip(*times, strict=True))
    print(f"\n| Models | An idle run | `status` | Ratio |\n{'|---' * 4}|")
    print(f"| {models} | {run:.1f} s | {asked:.1f} s | {asked / run:.2f} |")


def main() -> None:
    parts = {"keys": keys, "status": status, "python": python}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
