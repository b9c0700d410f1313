"""Spark standalone on loopback: a master, two workers, and a Hive metastore on PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from dbt.adapters.lakeflow.spark.local.jars import cached_jars, delta_jars, spark_submit
from scripts.thrift_server import free_port, wait_for_port

_QUICK_START = "-XX:TieredStopAtLevel=1"


@dataclass
class Cluster:
    # For a server that is to use it.
    settings: dict
    workers: list


def kill_tree(process):
    for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


@contextmanager
def running(command, log, port, **options):
    with log.open("a") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        wait_for_port(port, process)
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process)


@contextmanager
def postgres(log):
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    # It refuses to run as root.
    user, port = "nobody" if os.getuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        create = [programs / "initdb", "-D", folder, "-U", "hive", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, user=user, cwd=folder)
        serve = [programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", folder]
        with running(serve, log, port, user=user, cwd=folder):
            yield port


@contextmanager
def cluster(folder):
    home, port = spark_submit().parents[1], free_port()
    environment = {**os.environ, "SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_DAEMON_MEMORY": "256m"}
    environment |= {"SPARK_SCALA_VERSION": "2.13", "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    master = f"spark://127.0.0.1:{port}"

    def daemon(role, port, *arguments):
        address = ["--host", "127.0.0.1", "--port", port, "--webui-port", free_port()]
        command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", *address, *arguments]
        return stack.enter_context(running(command, folder / f"{port}.log", port, env=environment))

    with ExitStack() as stack:
        database = stack.enter_context(postgres(folder / "postgres.log"))
        daemon("master.Master", port)
        sizes = "--cores", 1, "--memory", "2g"
        workers = [daemon("worker.Worker", free_port(), *sizes, "--work-dir", folder / n, master) for n in "ab"]
        driver = cached_jars("org.postgresql:postgresql:42.7.7", ("org.postgresql",), None, lambda: None)
        metastore = {
            "ConnectionURL": f"jdbc:postgresql://127.0.0.1:{database}/postgres",
            "ConnectionDriverName": "org.postgresql.Driver",
            "ConnectionUserName": "hive",
        }
        settings = {
            "spark.master": master,
            "spark.driver.extraClassPath": f"{driver}/*",
            "spark.executor.extraClassPath": f"{delta_jars(None, None, print)}/*",
            **dict.fromkeys(("spark.driver.extraJavaOptions", "spark.executor.extraJavaOptions"), _QUICK_START),
            **{f"spark.hadoop.javax.jdo.option.{key}": value for key, value in metastore.items()},
            # Hive makes its tables as it needs them here. Foreign keys or direct SQL would then wait for its own locks.
            "spark.hadoop.datanucleus.schema.autoCreateAll": "false",
            **{f"spark.hadoop.datanucleus.schema.autoCreate{what}": "true" for what in ("Tables", "Columns")},
            "spark.hadoop.hive.metastore.schema.verification": "false",
            "spark.hadoop.hive.metastore.try.direct.sql": "false",
        }
        yield Cluster(settings, workers)
