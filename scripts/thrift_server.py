"""Spark's stock Thrift server on loopback, for the tests, the benchmarks and the sample project's prod target.

python -m scripts.thrift_server FOLDER [PORT]
"""

import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dbt.adapters.lakeflow.spark.local.jars import delta_jars, spark_submit
from dbt.adapters.lakeflow.spark.local.warehouse import EngineConfig, spark_settings
from dbt.adapters.lakeflow.spark.transport import SESSION_SETTINGS

# An embedded metastore is set up anew for each thread, and by default nearly every statement gets a new one.
LASTING_THREADS = {
    "spark.hadoop.hive.server2.async.exec.threads": "16",
    "spark.hadoop.hive.server2.async.exec.keepalive.time": "1d",
}
_TUNING = (
    *("spark.buffer.", "spark.sql.ui.", "spark.sql.artifact.", "spark.databricks.delta.allFilesInCrc."),
    *("spark.hadoop.hive.", "spark.hadoop.datanucleus."),
)


@contextmanager
def thrift_server(
    folder: Path, port: int, extra: Mapping[str, str] | None = None, is_plain: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """Tuned like the local engine, but without the settings that the adapter must bring to any server.

    One that `is_plain` has none of that tuning but the two numbers of partitions.
    """
    folder.mkdir(parents=True, exist_ok=True)
    settings = spark_settings(
        EngineConfig(folder.resolve(), {**LASTING_THREADS, **(extra or {})}), delta_jars(None, None, print)
    )
    if is_plain:
        settings = {key: value for key, value in settings.items() if not key.startswith(_TUNING)}
        settings["spark.driver.extraJavaOptions"] = "-Duser.timezone=UTC"
    command = [str(spark_submit()), "--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"]
    for key in settings.keys() - SESSION_SETTINGS.keys():
        command += ["--conf", f"{key}={settings[key]}"]
    command += ["spark-internal", "--hiveconf", "hive.server2.thrift.bind.host=127.0.0.1"]
    command += ["--hiveconf", f"hive.server2.thrift.port={port}"]
    environment = {**os.environ, "SPARK_HOME": str(spark_submit().parents[1]), "SPARK_LOCAL_IP": "127.0.0.1"}
    with (folder / "server.log").open("a") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_for_port(port, server)
        yield server
    finally:
        server.terminate()
        server.wait()


def free_port() -> int:
    """Return a port below those that the system hands out, so that no other socket takes it before the server does."""
    while True:
        port = random.SystemRandom().randrange(20_000, 30_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def wait_for_port(port: int, server: subprocess.Popen[bytes] | None = None) -> None:
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and (server is None or server.poll() is None):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise RuntimeError("The Thrift server did not start; see its log.")


if __name__ == "__main__":
    listen_on = int(sys.argv[2]) if len(sys.argv) > 2 else 10000
    with thrift_server(Path(sys.argv[1]), listen_on), suppress(KeyboardInterrupt):
        print(f"Listening on 127.0.0.1:{listen_on}. Ctrl-C stops it.")
        time.sleep(10**9)
