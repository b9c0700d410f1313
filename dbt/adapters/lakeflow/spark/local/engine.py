"""The local engine: one JVM for this process, and one such process for a warehouse."""

import atexit
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from dbt.adapters.lakeflow.errors import EngineError
from dbt.adapters.lakeflow.spark.local.class_archive import ClassArchive
from dbt.adapters.lakeflow.spark.local.daemon_client import DaemonClient
from dbt.adapters.lakeflow.spark.local.jars import delta_jars, spark_submit
from dbt.adapters.lakeflow.spark.local.java import require_java
from dbt.adapters.lakeflow.spark.local.jvm_failures import JVM_FAILURES, last_words, trace_of, why_not_started
from dbt.adapters.lakeflow.spark.local.warehouse import EngineConfig, spark_settings, try_lock
from dbt.adapters.lakeflow.spark.local.workload import Workload
from dbt.adapters.lakeflow.spark.transport import CONNECT_MODE

# These must be known when the JVM starts. The rest may hold secrets, so they stay off its command line.
_LAUNCH_SETTINGS = ("spark.buffer.", "spark.driver.", "spark.jars", "spark.master")
_CONNECT_SERVICE = "org.apache.spark.sql.connect.service.SparkConnectService$"
_DIST_CLASS_PATH = os.environ.get("SPARK_DIST_CLASSPATH")


class Engine:
    def __init__(self, config: EngineConfig, notify: Callable[[str], None]) -> None:
        self.config = config
        # A development engine's process inherits it, and pyspark would refuse to start.
        os.environ.pop(CONNECT_MODE, None)
        java = require_java()
        settings = spark_settings(config, delta_jars(config.jars_dir, config.maven_repository, notify))
        config.create_folders()
        self._lock = _lock_warehouse(config, notify)
        self._gateway: Any = None
        self._java: tuple[str, str] | None = None
        installed = spark_submit(), spark_submit().stat().st_mtime
        self._classes = ClassArchive(config.warehouse, java, installed, settings["spark.driver.extraClassPath"])
        self._workload, self._started = Workload(config.warehouse), time.monotonic()
        self._is_up = False
        try:
            self._launch(settings)
            self.session = SparkSession(SparkContext(conf=_conf(settings), gateway=self._gateway))
            threading.Thread(target=_warm_up, args=[self.session.newSession()], daemon=True).start()
            # The metastore is created here, before several threads can race to do it.
            self.session.sql("SHOW SCHEMAS").collect()
            self._is_up = True
        except (PySparkException, Py4JError) as error:
            cause = why_not_started(trace_of(error) if self._gateway else last_words(config.log))
            self.stop()
            raise EngineError(
                f"The local Spark engine did not start ({cause}).",
                f"Check `server_side_parameters`, and see {config.log}.",
            ) from None

    @property
    def alive(self) -> bool:
        return self._gateway.proc.poll() is None

    def serve_connect(self) -> int:
        """Start Spark Connect, and return its port. The settings say where to listen, and for which token."""
        service = getattr(getattr(self._gateway.jvm, _CONNECT_SERVICE), "MODULE$")
        service.start(self.session._jsc.sc())
        return int(service.localPort())

    def stop(self) -> None:
        with suppress(*JVM_FAILURES):
            if self._is_up and self.alive:
                driver = self.session._jsc.sc().statusStore().executorSummary("driver")
                self._workload.note(time.monotonic() - self._started, driver.totalInputBytes())
        if self._gateway is not None:
            self._gateway.shutdown()
            # The JVM shuts Spark down and exits when its input closes.
            self._gateway.proc.stdin.close()
            try:
                self._gateway.proc.wait(30)
            except subprocess.TimeoutExpired:
                self._gateway.proc.kill()
            SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
            SparkSession._instantiatedSession = SparkSession._activeSession = None
        with suppress(OSError):
            if self._java is not None:
                self._classes.build_in_background(*self._java)
        self._lock.close()

    def _launch(self, settings: Mapping[str, str]) -> None:
        early = {key: value for key, value in settings.items() if key.startswith(_LAUNCH_SETTINGS)}
        # Java takes the last value of an option, so the user's wins.
        options = self._workload.java_option, early["spark.driver.extraJavaOptions"], self._classes.java_option
        early["spark.driver.extraJavaOptions"] = " ".join(options).strip()
        # Spark puts this last on the class path, and only there can a folder follow archived classes.
        last = os.pathsep.join(filter(None, [_DIST_CLASS_PATH, str(self.config.kafka_classes)]))
        os.environ["SPARK_DIST_CLASSPATH"] = last
        # For the functions of Python models, which need this environment's packages.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        with self.config.log.open("w") as output:
            # The JVM inherits the lock, so it is held until that is gone too, even if dbt is killed.
            process = {"stdout": output, "stderr": output, "pass_fds": [self._lock.fileno()]}
            self._gateway = launch_gateway(_conf(early), {**process, "cwd": self.config.warehouse})
        home, entries = map(self._gateway.jvm.java.lang.System.getProperty, ("java.home", "java.class.path"))
        self._java = home, entries.rpartition(os.pathsep)[0]


_running: Engine | None = None
_starting = threading.Lock()


def running_engine(config: EngineConfig, notify: Callable[[str], None]) -> Engine:
    """Return this process's engine, started first if there is none, or it died, or it has other settings."""
    global _running
    with _starting:
        # An engine that is already running must not be taken for a Connect server either.
        os.environ.pop(CONNECT_MODE, None)
        if _running is None or _running.config != config or not _running.alive:
            stop_engine()
            _running = Engine(config, notify)
        return _running


@atexit.register
def stop_engine() -> None:
    global _running
    engine, _running = _running, None
    if engine is not None:
        engine.stop()


def _warm_up(session: SparkSession) -> None:
    """Load on another core what the first statements would wait for. The first `upper` alone takes two seconds."""
    with suppress(*JVM_FAILURES):
        session.range(0, 2, 1, 1).groupBy("id").count().collect()
        session.sql("SELECT upper('a')").collect()


def _conf(settings: Mapping[str, str]) -> SparkConf:
    return SparkConf(loadDefaults=False).setAll(list(settings.items()))


def _lock_warehouse(config: EngineConfig, notify: Callable[[str], None]) -> IO[str]:
    """Lock the warehouse, waiting for it if need be.

    Neither Derby nor Delta's commits on a local disk are safe between two JVMs.
    """
    deadline, announced = time.monotonic() + config.lock_timeout, False
    while (lock := try_lock(config.warehouse / "lock")) is None:
        if DaemonClient(config).stop_if_unused():
            notify("Stopped the development engine, which was holding the warehouse.")
            continue
        if time.monotonic() >= deadline:
            raise EngineError(
                f"Another process is using the warehouse {config.warehouse}.",
                "Wait for it to finish, or raise `lock_timeout` in the profile.",
            )
        if not announced:
            notify(f"Waiting for another process that is using the warehouse {config.warehouse}.")
            announced = True
        time.sleep(0.2)
    return lock
