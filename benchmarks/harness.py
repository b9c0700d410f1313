"""A Thrift server, and timed dbt runs against it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from dbt.cli.main import dbtRunner

from benchmarks.costs import Cost, Meter
from dbt.adapters.lakeflow.errors import Unreachable
from dbt.adapters.lakeflow.spark.backends.thrift import ThriftTransport
from dbt.adapters.lakeflow.spark.backends.thrift_wires import ThriftServer
from scripts.thrift_server import free_port, thrift_server

WORK = Path(".bench").resolve()
COMMAND = "the whole command"
VIEW = {"+materialized": "materialized_view"}
TABLE = {"+materialized": "table", "+file_format": "delta"}


@contextmanager
def server(
    settings: Mapping[str, str] | None = None, is_plain: bool = False
) -> Iterator[tuple[ThriftTransport, dict[str, object]]]:
    """A connection to a new server, and a profile's entries for it."""
    os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"
    shutil.rmtree(WORK, ignore_errors=True)
    port = free_port()
    with thrift_server(WORK / "server", port, settings, is_plain):
        output = {"type": "lakeflow", "method": "thrift", "host": "127.0.0.1", "port": port}
        yield _first_connection(port), output


def _first_connection(port: int) -> ThriftTransport:
    for _ in range(20):
        with suppress(Unreachable):
            return ThriftTransport(ThriftServer("127.0.0.1", port), {})
        time.sleep(0.5)
    sys.exit("The Thrift server opens no session; see its log.")


def generate_tpch(format_: str, scale: float, tables: tuple[str, ...], *more: str) -> None:
    options = ["--scale-factor", str(scale), "--tables", ",".join(tables), "--output-dir", str(WORK / "tpch"), *more]
    subprocess.run([Path(sys.executable).with_name("tpchgen-cli"), format_, *options], check=True, capture_output=True)


def write_project(schema: str, output: dict[str, object], config: dict[str, str], models: Mapping[str, str]) -> None:
    folder = WORK / schema
    (folder / "models").mkdir(parents=True)
    profile = {"bench": {"target": "only", "outputs": {"only": {"threads": 1, **output, "schema": schema}}}}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profile))
    (folder / "dbt_project.yml").write_text(yaml.safe_dump({"name": schema, "profile": "bench", "models": config}))
    for name, sql in models.items():
        (folder / "models" / f"{name}.sql").write_text(sql)


def spark_peer(output: dict[str, object]) -> dict[str, object]:
    """dbt-spark's default would add up to five seconds of sleep to each statement."""
    return {**output, "type": "spark", "poll_interval": 0}


def run_models(
    schema: str, *models: str, command: str = "run", flags: Sequence[str] = (), **expected: object
) -> dict[str, Cost]:
    """Each model's cost in one command, and the command's own. `expected` holds fields of the adapter's responses."""
    costs, meters = {}, {COMMAND: Meter()}

    def follow(event: Any) -> None:
        if event.info.name == "NodeStart":
            meters[event.data.node_info.node_name] = Meter()
        elif event.info.name == "NodeFinished":
            costs[event.data.node_info.node_name] = meters.pop(event.data.node_info.node_name).read()
        elif event.info.name == "SQLQuery":
            for meter in meters.values():
                meter.statements += 1

    folders = ["--project-dir", str(WORK / schema), "--profiles-dir", str(WORK / schema)]
    selection = ["--select", *models] if models else []
    outcome = dbtRunner(callbacks=[follow]).invoke([command, *selection, *flags, "--quiet", *folders])
    if not outcome.success:
        sys.exit(f"{schema} failed. {outcome.exception or ''}")
    for result in outcome.result.results:
        if not expected.items() <= result.adapter_response.items():
            sys.exit(f"{schema}.{result.node.name}: expected {expected}, got {result.message}")
    print(f"{schema}:", ", ".join(f"{name} {cost.seconds:.1f} s" for name, cost in costs.items()), flush=True)
    return costs | {COMMAND: meters[COMMAND].read()}


def run(schema: str, model: str, command: str = "run", **expected: object) -> float:
    """The model's seconds."""
    return run_models(schema, model, command=command, **expected)[model].seconds


def responses(schema: str) -> dict[str, dict[str, Any]]:
    """The adapter's, by model, in the project's last run."""
    results = json.loads((WORK / schema / "target/run_results.json").read_text())["results"]
    return {result["unique_id"].rpartition(".")[2]: result["adapter_response"] for result in results}


def require_equal(spark: ThriftTransport, one: str, other: str) -> None:
    digest = "SELECT count(*), sum(CAST(xxhash64(*) AS decimal(38, 0))) FROM "
    if spark.execute(digest + one).rows != spark.execute(digest + other).rows:
        sys.exit(f"{one} differs from {other}.")
